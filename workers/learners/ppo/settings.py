"""The `ppo` algorithm: validation, size estimates, and construction of its learner and policy."""

from importlib import import_module
from typing import Literal, Self

from pydantic import model_validator

from workers.arrays import StateDict
from workers.devices import Device
from workers.environments.interface import Description, VectorEnv
from workers.learners.interface import STATE_COPIES, Learner, Policy, Reward, compute_mlp_bytes
from workers.learners.ppo.hyperparameters import PPOHyperparameters
from workers.networks.backends import (
    build_network,
    estimate_library_bytes,
    get_network_class,
    validate_device,
)
from workers.settings import SettingError

_FLOAT_BYTES = 4
_WEIGHT_COPIES = 6  # The weights and Adam's two moments, for the actor and the critic.
_ROLLOUT_COPIES = 5  # Raw, normalised, and up to three while the training samples are assembled.
_INDEX_BYTES = 16  # A sample's index in one epoch's order, before and after shuffling.


class PPO(PPOHyperparameters):
    """An actor and a critic, trained on the clipped surrogate objective with generalised advantages."""

    name: Literal["ppo"] = "ppo"

    @model_validator(mode="after")
    def _validate_device(self) -> Self:
        validate_device(self.network, self.device)
        return self

    def get_requested_device(self) -> Device:
        return "cpu" if self.network == "compiled" else self.device

    def seat_count(self) -> int:
        return self.seats

    def preload(self) -> None:
        import_module("workers.learners.ppo.learner")
        get_network_class(self.network)

    def check_game(self, description: Description) -> None:
        if description.stack:
            raise SettingError(
                "ppo does not learn from stacked frames. Set environment.pixels: false, "
                "or use name: dqn with network: nature.",
                "name",
            )
        if self.use_sde and (kind := description.action_spec.kind) != "box":
            raise SettingError(
                f"needs Box actions, but this environment has {kind} actions. Set it to false.", "use_sde"
            )

    def weight_bytes(self, description: Description) -> int:
        sizes = (description.observation_size, *self.hidden, description.action_spec.output_size)
        return compute_mlp_bytes(sizes) + 2 * description.observation_size * _FLOAT_BYTES

    def state_bytes(self, description: Description) -> int:
        rollout_floats = self.seats * self.n_steps * (len(description.features) + 1)
        return _WEIGHT_COPIES * self.weight_bytes(description) + rollout_floats * _FLOAT_BYTES

    def memory_bytes(self, description: Description) -> int:
        sample_floats = description.observation_size + description.action_spec.output_size
        sample_bytes = _ROLLOUT_COPIES * sample_floats * _FLOAT_BYTES + self.n_epochs * _INDEX_BYTES
        sample_bytes += self.count_sde_latents(description) * _FLOAT_BYTES
        array_bytes = STATE_COPIES * self.state_bytes(description) + self.seats * self.n_steps * sample_bytes
        return array_bytes + estimate_library_bytes(self.network)

    def start(
        self, description: Description, env: VectorEnv, reward: Reward, /, *, horizon: int, seed: int
    ) -> Learner:
        from workers.learners.ppo.learner import PPOLearner

        self.check_game(description)
        return PPOLearner(self, description, env, reward, total_timesteps=horizon, seed=seed)

    def policy(
        self, description: Description, weights: StateDict, *, seats: int, randomness: float, seed: int
    ) -> Policy:
        from workers.learners.ppo.policies import ModePolicy

        # A policy that was trained on a GPU must also run on a node without one.
        actor = build_network(
            self.network, weights, "cpu" if self.device == "cpu" else "auto", self.activation_fn
        )
        return ModePolicy(
            actor, weights, description.action_spec, num_envs=seats, epsilon=randomness, seed=seed
        )
