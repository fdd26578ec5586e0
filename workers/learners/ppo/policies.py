"""PPO's policies: the stochastic one that collects rollouts, and the deterministic one that is evaluated."""

import numpy as np

from workers.arrays import Floats, StateDict
from workers.environments.actions import Actions, ActionSpec
from workers.learners.distributions import (
    build_distribution,
    get_mask_rows,
    sample_actions,
    select_modes,
)
from workers.learners.interface import DivergedError
from workers.learners.normalization import (
    ObservationNormalizer,
    get_normalization,
    normalize_observations,
)
from workers.learners.ppo.actor_critic import ActorCritic
from workers.learners.ppo.hyperparameters import PPOHyperparameters
from workers.networks.alignment import aligned_zeros
from workers.networks.interface import Network
from workers.seeds import derive_seed


class SamplingPolicy:
    """Samples actions, and records what the update needs of each step of a rollout.

    Its random numbers depend only on the seed, the env slot and `step`, the index of the vector step.
    """

    def __init__(
        self, settings: PPOHyperparameters, model: ActorCritic, normalizer: ObservationNormalizer, seed: int
    ) -> None:
        spec, rollout_length, num_envs = model.action_spec, settings.n_steps, settings.seats
        self.step = 0
        self.octave_count = 1
        """Of the noise of Box actions."""
        self.observations = aligned_zeros(rollout_length, len(normalizer.moments), num_envs)
        """Normalised."""
        self.outputs = aligned_zeros(rollout_length, spec.output_size, num_envs)
        self.latents = np.ones((rollout_length, model.latent_count, num_envs), np.float32)
        self.actions = aligned_zeros(rollout_length, spec.dimension_count, num_envs)
        """As sampled: a Box action is neither rescaled nor clipped."""
        self._step_views = list(zip(self.observations, self.outputs, self.latents, self.actions, strict=True))
        self._env_actions = aligned_zeros(spec.dimension_count, num_envs)
        self._actor, self._distribution, self._normalizer = model.actor, tuple(model.distribution), normalizer
        self._uses_sde, self._noise_period = settings.use_sde, settings.get_noise_period()
        self._mask_rows = get_mask_rows(spec)
        self._seed = derive_seed(seed, "actions")

    def __call__(self, observations: Floats, env_actions: Actions) -> None:
        index = self.step % len(self._step_views)
        normalized, outputs, latents, actions = self._step_views[index]
        if not self._normalizer.update_and_normalize(observations, normalized):
            raise DivergedError(f"An observation is not finite at step {self.step * actions.shape[1]:,}.")
        self._actor.forward(normalized, outputs)
        if self._uses_sde:
            self._actor.compute_latents(normalized, latents)
        masks, noise_step = observations[self._mask_rows], self.step - index % self._noise_period
        noise = (self._seed, noise_step, self.octave_count)
        sample_actions(self._distribution, outputs, latents, masks, *noise, actions, self._env_actions)
        env_actions[...] = self._env_actions
        self.step += 1


class ModePolicy:
    """Selects the distribution's mode or, with probability `epsilon`, a uniformly random allowed action."""

    def __init__(
        self,
        actor: Network,
        weights: StateDict,
        spec: ActionSpec,
        *,
        num_envs: int,
        epsilon: float,
        seed: int,
    ) -> None:
        self._normalization = get_normalization(weights)
        self._normalized = aligned_zeros(len(weights["observation_mean"]), num_envs)
        self._outputs = aligned_zeros(spec.output_size, num_envs)
        self._env_actions = aligned_zeros(spec.dimension_count, num_envs)
        self._actor, self._distribution = actor, tuple(build_distribution(spec))
        self._mask_rows = get_mask_rows(spec)
        self._epsilon, self._seed, self._step = float(epsilon), derive_seed(seed, "actions"), 0

    def __call__(self, observations: Floats, env_actions: Actions) -> None:
        observations, outputs = np.ascontiguousarray(observations, np.float32), self._outputs
        if observations.shape != self._normalized.shape:
            raise ValueError(
                f"observations has shape {observations.shape}, expected {self._normalized.shape}."
            )
        normalize_observations(*self._normalization, observations, self._normalized)
        self._actor.forward(self._normalized, outputs)
        masks = observations[self._mask_rows]
        select_modes(
            self._distribution, outputs, masks, self._epsilon, self._seed, self._step, self._env_actions
        )
        env_actions[...] = self._env_actions
        self._step += 1
