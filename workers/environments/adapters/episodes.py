"""Tracks the timestep, return and end of the episode in each env slot."""

import reprlib
from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from workers.arrays import Floats, Ints
from workers.compilation import kernel
from workers.environments.interface import CONTINUES, RESTARTED, TERMINATED, TRUNCATED

# The rows of `BUILT_IN_FEATURES`.
REWARD_ROW, TERMINATED_ROW, TRUNCATED_ROW, ACTION_ROW, TIMESTEP_ROW = range(5)


class EpisodeTracker:
    def __init__(self, num_envs: int, max_episode_steps: int) -> None:
        self.timesteps = np.zeros(num_envs, np.int64)
        self.returns = np.zeros(num_envs, np.float32)
        self.dones = np.zeros(num_envs, np.bool_)
        """Whether the next step resets the env."""
        self._max_episode_steps = max_episode_steps
        self._false_flags = np.zeros(num_envs, np.bool_)

    def record_step(
        self,
        rewards: Sequence[Any],
        terminations: Sequence[Any],
        truncations: Sequence[Any],
        features: Floats,
        step_types: Ints,
    ) -> None:
        """Fill `step_types` and the built-in rows of `features`, except that of the action."""
        _record_step(
            sum_rewards(rewards),
            self._convert_flags(terminations),
            self._convert_flags(truncations),
            self._max_episode_steps,
            self.timesteps,
            self.returns,
            self.dones,
            features,
            step_types,
        )

    def _convert_flags(self, flags: Sequence[Any]) -> NDArray[np.bool_]:
        # In most steps no episode ends, and `any` is much faster than creating an array.
        return np.fromiter(flags, np.bool_) if any(flags) else self._false_flags


def sum_rewards(rewards: Sequence[Any]) -> Floats:
    """Return each env slot's reward, which is the sum of its components if it is an array."""
    try:
        return np.fromiter(rewards, np.float32)
    except (TypeError, ValueError):
        return np.array([flatten_reward(reward).sum() for reward in rewards], np.float32)


def flatten_reward(reward: Any) -> NDArray[np.float64]:
    try:
        return np.asarray(reward, np.float64).ravel()
    except (TypeError, ValueError):
        message = f"a reward is {reprlib.repr(reward)}, and must be a number or an array of numbers."
        raise ValueError(message) from None


@kernel
def _record_step(
    rewards: Floats,
    terminations: NDArray[np.bool_],
    truncations: NDArray[np.bool_],
    max_episode_steps: int,
    timesteps: NDArray[np.int64],
    returns: Floats,
    dones: NDArray[np.bool_],
    features: Floats,
    step_types: Ints,
) -> None:
    for slot in range(len(rewards)):
        if dones[slot]:
            step_type, timesteps[slot], returns[slot] = RESTARTED, 0, 0
        else:
            timesteps[slot] += 1
            returns[slot] += rewards[slot]
            is_truncated = truncations[slot] or timesteps[slot] == max_episode_steps
            step_type = TERMINATED if terminations[slot] else TRUNCATED if is_truncated else CONTINUES
        step_types[slot], dones[slot] = step_type, step_type in (TERMINATED, TRUNCATED)
        features[REWARD_ROW, slot], features[TIMESTEP_ROW, slot] = rewards[slot], timesteps[slot]
        features[TERMINATED_ROW, slot] = step_type == TERMINATED
        features[TRUNCATED_ROW, slot] = step_type == TRUNCATED
