"""PPO's trainable parameters with their optimizers."""

import numpy as np

from workers.arrays import StateDict, flatten_state, get_substate
from workers.environments.interface import Description
from workers.learners.distributions import build_distribution, compute_box_transform
from workers.learners.ppo.hyperparameters import PPOHyperparameters
from workers.networks.backends import build_network
from workers.networks.compiled.network import build_adam_state
from workers.networks.interface import (
    Network,
    count_layers,
    initialize_orthogonal_weights,
    initialize_weights,
)
from workers.seeds import derive_seed

# The initial policy is nearly uniform.
_ACTOR_OUTPUT_GAIN = 0.01
# The initial values are zero, so that the policy does not follow their noise before the first reward.
_CRITIC_OUTPUT_GAIN = 0.0


class ActorCritic:
    def __init__(self, settings: PPOHyperparameters, description: Description, seed: int) -> None:
        self.action_spec = spec = description.action_spec
        self.observation_size = description.observation_size
        sizes = (description.observation_size, *settings.hidden)
        self.actor = _build_mlp(
            settings, (*sizes, spec.output_size), _ACTOR_OUTPUT_GAIN, derive_seed(seed, "actor")
        )
        self.critic = _build_mlp(settings, (*sizes, 1), _CRITIC_OUTPUT_GAIN, derive_seed(seed, "critic"))
        self.distribution = build_distribution(
            spec, settings.log_std_init, sde_latent_count=settings.count_sde_latents(description)
        )
        self.latent_count = self.distribution.log_std.shape[1]
        self.actor_optimizer, self.critic_optimizer = (
            self.actor.build_optimizer(),
            self.critic.build_optimizer(),
        )
        log_std = self.distribution.log_std.ravel()
        self.log_std_adam = build_adam_state(log_std, np.zeros_like(log_std))

    def is_finite(self) -> bool:
        is_log_std_finite = bool(np.isfinite(self.distribution.log_std).all())
        return is_log_std_finite and self.actor.is_finite() and self.critic.is_finite()

    def get_policy_weights(self) -> StateDict:
        """Return the actor's weights. For a box, the output layer is rescaled to the environment's units."""
        weights = self.actor.get_weights()
        if self.action_spec.kind == "box":
            center, scale = compute_box_transform(self.action_spec)
            index = count_layers(weights) - 1
            weights[f"{index}.weight"] *= scale[:, None]
            weights[f"{index}.bias"] = center + scale * weights[f"{index}.bias"]
        return weights

    def get_state(self) -> StateDict:
        return flatten_state(
            actor=self.actor.get_weights(),
            critic=self.critic.get_weights(),
            actor_optimizer=self.actor_optimizer.get_state(),
            critic_optimizer=self.critic_optimizer.get_state(),
            log_std={name: array.copy() for name, array in self._get_log_std_arrays().items()},
        )

    def set_state(self, state: StateDict) -> None:
        self.actor.set_weights(get_substate(state, "actor"))
        self.critic.set_weights(get_substate(state, "critic"))
        self.actor_optimizer.set_state(get_substate(state, "actor_optimizer"))
        self.critic_optimizer.set_state(get_substate(state, "critic_optimizer"))
        for name, array in self._get_log_std_arrays().items():
            array[:] = state[f"log_std.{name}"]

    def _get_log_std_arrays(self) -> StateDict:
        adam = self.log_std_adam
        return {
            "value": adam.parameters,
            "mean": adam.exp_avg,
            "square": adam.exp_avg_sq,
            "updates": adam.step_count,
        }


def _build_mlp(
    settings: PPOHyperparameters, sizes: tuple[int, ...], output_gain: float, seed: int
) -> Network:
    if settings.ortho_init:
        weights = initialize_orthogonal_weights(sizes, seed, output_gain=output_gain)
    else:
        weights = initialize_weights(sizes, seed, output_gain=1)
    return build_network(settings.network, weights, settings.device, settings.activation_fn)
