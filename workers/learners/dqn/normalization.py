"""Normalization of replayed samples. The replay buffer holds raw values, as the statistics keep changing."""

from workers.arrays import Floats, Ints, StateDict
from workers.learners.dqn.hyperparameters import DQNHyperparameters
from workers.learners.dqn.replay import Samples
from workers.learners.normalization import (
    ObservationNormalizer,
    RewardNormalizer,
    get_normalization,
    normalize_observations,
)


class ReplayNormalizer:
    """Applies `norm_obs` and `norm_reward`. One that is false adds nothing to the weights or the state."""

    def __init__(self, settings: DQNHyperparameters, observation_size: int) -> None:
        self.observations = ObservationNormalizer(observation_size, is_enabled=settings.norm_obs)
        self.rewards = RewardNormalizer(settings.seats, settings.discount)
        self._settings = settings
        self._arrays: StateDict = {}
        if settings.norm_obs:
            self._arrays |= {"observation_moments": self.observations.moments}
        if settings.norm_reward:
            self._arrays |= {"return_moments": self.rewards.moments, "returns": self.rewards.returns}

    def add_rewards(self, rewards: Floats, step_types: Ints) -> None:
        """Add `rewards` [steps, num_envs] to the statistics, without changing them."""
        if self._settings.norm_reward:
            self.rewards.update_and_normalize(rewards.copy(), step_types)

    def normalize_samples(self, samples: Samples) -> None:
        """Normalize `samples` in place, with the latest statistics."""
        if self._settings.norm_obs:
            normalization = get_normalization(self.get_weights())
            for observations in (samples.observations, samples.next_observations):
                normalize_observations(*normalization, observations, observations)
        if self._settings.norm_reward:
            samples.rewards[:] *= self.rewards.get_scale()

    def get_weights(self) -> StateDict:
        return self.observations.get_weights() if self._settings.norm_obs else {}

    def get_state(self) -> StateDict:
        return {name: array.copy() for name, array in self._arrays.items()}

    def set_state(self, state: StateDict) -> None:
        for name, array in self._arrays.items():
            array[...] = state[name]
