"""A compiled vector environment for small control problems, so that a training takes a tenth of a second."""

from collections.abc import Callable

import numpy as np
from numba import njit

from workers.arrays import Floats, Ints, StateDict
from workers.environments.interface import CONTINUES, RESTARTED, TERMINATED, TRUNCATED, Description
from workers.rng import generate_bits, sample_uniform

EPISODE_DTYPE = np.dtype(
    [("key", np.uint64), ("index", np.int64), ("steps", np.int64), ("is_over", np.int64)]
)


@njit
def sample_between(key, position, low, high):
    return low + (high - low) * sample_uniform(generate_bits(key, position))


@njit
def write_values(column, values):
    for index, value in enumerate(values):
        column[index] = value


def build_step_kernel(reset_state: Callable, advance_state: Callable, observe_state: Callable) -> Callable:
    """Return a kernel that steps every env, from the compiled functions of one env.

    `reset_state(state, key)` starts an episode. `advance_state(state, action)` returns the features, as a
    tuple of floats, and whether the episode terminated. `observe_state(state)` returns a tuple of floats.
    """

    @njit
    def step_envs(states, episodes, time_limit, actions, observations, features, step_types):
        for index in range(len(states)):
            state, episode = states[index], episodes[index]
            if episode.is_over:
                reset_state(state, generate_bits(episode.key, episode.index))
                episode.index += 1
                episode.steps = episode.is_over = 0
                features[:, index] = 0
                step_types[index] = RESTARTED
            else:
                values, terminated = advance_state(state, actions[index])
                write_values(features[:, index], values)
                episode.steps += 1
                episode.is_over = terminated or episode.steps == time_limit
                step_types[index] = TERMINATED if terminated else TRUNCATED if episode.is_over else CONTINUES
            write_values(observations[:, index], observe_state(state))

    return step_envs


class ControlVectorEnv:
    def __init__(
        self, step_kernel: Callable, dtype: np.dtype, description: Description, num_envs: int, seed: int
    ) -> None:
        self._step_kernel, self._time_limit = step_kernel, description.time_limit
        self._states, self._episodes = np.zeros(num_envs, dtype), np.zeros(num_envs, EPISODE_DTYPE)
        self._episodes["key"] = [generate_bits(seed, index) for index in range(num_envs)]
        self._episodes["is_over"] = True
        self.observations = np.empty((description.observation_size, num_envs), np.float32)
        # A step after the end of an episode resets the env.
        features = np.empty((len(description.features), num_envs), np.float32)
        self.step(np.zeros(num_envs, np.int32), features, np.empty(num_envs, np.int32))

    def step(self, actions: Ints, features: Floats, step_types: Ints) -> None:
        self._step_kernel(
            self._states, self._episodes, self._time_limit, actions, self.observations, features, step_types
        )

    def state(self) -> StateDict:
        return {name: array.copy() for name, array in self._get_buffers().items()}

    def restore(self, state: StateDict) -> None:
        for name, array in self._get_buffers().items():
            array[:] = state[name]

    def _get_buffers(self) -> StateDict:
        return {
            "states": self._states.view(np.uint8),
            "episodes": self._episodes.view(np.uint8),
            "observations": self.observations,
        }
