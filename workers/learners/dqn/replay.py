"""The replay buffer: a ring buffer of n-step transitions, in which each observation is stored once.

A row holds one vector step. A flat index is `row * num_envs + env_index`.
"""

from collections.abc import Callable
from typing import Any, NamedTuple, Protocol

import numpy as np
from numpy.typing import NDArray

from workers.arrays import Floats, Ints, StateDict
from workers.compilation import inline_kernel, kernel
from workers.environments.interface import CONTINUES, RESTARTED, TERMINATED
from workers.learners.dqn.prefetching import prefetch
from workers.learners.rollout import Rollout, allocate_observations
from workers.networks.alignment import aligned_zeros
from workers.rng import generate_bits, sample_integer
from workers.seeds import derive_seed

TRANSITION = np.dtype(
    [
        ("reward", np.float32),  # The discounted sum over `step_count` steps.
        ("discount", np.float32),  # Multiplies the value `step_count` steps later. 0 after termination.
        ("action", np.uint16),
        ("step_count", np.uint8),  # 0 for a RESTARTED step, which is not a transition.
        ("is_last", np.bool_),  # Whether n-step returns stop at this step.
    ]
)
Transitions = NDArray[Any]
Indices = NDArray[np.uint32]

# At most every other step is RESTARTED, so this many attempts fail only if the environment is faulty.
_MAX_SAMPLING_ATTEMPTS = 200

# Samples gathered together. Their observations stay in the L1 cache while each component is copied.
_GATHER_TILE_SIZE = 16
_PREFETCH_DISTANCE = 64  # In samples.


class Samples(NamedTuple):
    """N-step transitions. Observations are [observation_size, samples], and the other arrays [samples]."""

    observations: Floats
    actions: Ints
    rewards: Floats
    discounts: Floats
    next_observations: Floats

    @classmethod
    def allocate_arrays(cls, observation_size: int, sample_count: int, *, stacked: bool = False) -> "Samples":
        observations, next_observations = allocate_observations(
            2, observation_size, sample_count, stacked=stacked
        )
        rewards, discounts = np.zeros((2, sample_count), np.float32)
        return cls(observations, np.zeros(sample_count, np.int32), rewards, discounts, next_observations)

    def create_view(self, sample_count: int) -> "Samples":
        """Return contiguous arrays for `sample_count` samples, in the same memory and memory order."""

        def shrink_array(array: Any) -> Any:
            order: Any = "C" if array.flags.c_contiguous else "F"
            return np.ndarray((*array.shape[:-1], sample_count), array.dtype, array.ravel(order), order=order)

        return Samples(*map(shrink_array, self))


class ObservationStore(Protocol):
    """A ring buffer that holds the observations of vector step `step` in row `step % row_count`."""

    row_count: int

    def add_observations(self, first_step: int, rollout: Rollout) -> None: ...

    def gather_observations(self, indices: Indices, observations: Floats) -> None:
        """Fill `observations` [observation_size, samples] from the flat `indices` [samples]."""

    def get_state(self, row_count: int) -> StateDict:
        """Return a copy of the first `row_count` rows."""

    def set_state(self, state: StateDict, row_count: int) -> None: ...


class DenseStore:
    """An `ObservationStore` of float32 vectors."""

    def __init__(self, observation_size: int, *, row_count: int, num_envs: int) -> None:
        self.row_count = row_count
        self._buffer = aligned_zeros(row_count, num_envs, observation_size)
        self._flat_buffer = self._buffer.reshape(-1, observation_size)

    def add_observations(self, first_step: int, rollout: Rollout) -> None:
        _store_observations(self._buffer, first_step, rollout.observations)

    def gather_observations(self, indices: Indices, observations: Floats) -> None:
        _gather_observations(self._flat_buffer, indices, observations)

    def get_state(self, row_count: int) -> StateDict:
        return {"observations": self._buffer[:row_count].copy()}

    def set_state(self, state: StateDict, row_count: int) -> None:
        self._buffer[:row_count] = state["observations"]


class ReplayBuffer:
    """Holds the latest `length` vector steps whose n-step returns are complete, and all later steps."""

    def __init__(
        self,
        observation_size: int,
        *,
        length: int,
        num_envs: int,
        n_steps: int,
        gamma: float,
        seed: int,
        build_store: Callable[..., ObservationStore] = DenseStore,
    ) -> None:
        self._observations = build_store(observation_size, row_count=length + n_steps, num_envs=num_envs)
        self._transitions = np.zeros((self._observations.row_count, num_envs), TRANSITION)
        self._length = length
        self._n_steps = n_steps
        self._gamma = float(gamma)
        self._key = derive_seed(seed, "replay")
        self._step_count = 0

    def add_rollout(self, rollout: Rollout, rewards: Floats) -> None:
        self._observations.add_observations(self._step_count, rollout)
        self._step_count += len(rewards)
        self.relabel_rewards(rollout.actions, rewards, rollout.step_types)

    def relabel_rewards(self, actions: Ints, rewards: Floats, step_types: Ints) -> None:
        """Compute the n-step returns of the latest `len(rewards)` steps: the new ones, or all stored ones."""
        first_step = self._step_count - len(rewards)
        _store_transitions(
            self._transitions, first_step, actions, rewards, step_types, self._n_steps, self._gamma
        )

    def get_returns(self) -> Floats:
        """Return a copy of the n-step returns, [rows, num_envs]."""
        return self._transitions["reward"].copy()

    def is_ready(self) -> bool:
        """Return whether there are transitions to sample. A single vector step may be all restarts."""
        return self._count_complete_steps() >= 2

    def sample_transitions(self, samples: Samples, first_counter: int) -> None:
        """Fill `samples` uniformly, with replacement. Sample i uses the RNG counter `first_counter + i`."""
        row_count, num_envs = self._transitions.shape
        complete_steps = self._count_complete_steps()
        valid_row_count = min(complete_steps, self._length)
        oldest_row = (complete_steps - valid_row_count) % row_count
        indices, next_indices = np.empty((2, len(samples.actions)), np.uint32)
        transitions = self._transitions.reshape(-1)
        _sample_indices(
            transitions, oldest_row * num_envs, valid_row_count * num_envs, self._key, first_counter, indices
        )
        _gather_transitions(
            transitions, num_envs, indices, next_indices, samples.actions, samples.rewards, samples.discounts
        )
        self._observations.gather_observations(indices, samples.observations)
        self._observations.gather_observations(next_indices, samples.next_observations)

    def get_state(self) -> StateDict:
        """Return the state, without the rows that have never been written."""
        row_count = self._step_count + 1
        return {
            "added": np.array([self._step_count]),
            **self._observations.get_state(row_count),
            "transitions": self._transitions[:row_count].view(np.uint8).copy(),
        }

    def set_state(self, state: StateDict) -> None:
        self._step_count = state["added"].item()
        row_count = self._step_count + 1
        self._observations.set_state(state, row_count)
        self._transitions.view(np.uint8)[:row_count] = state["transitions"]
        self._transitions[row_count:] = 0

    def _count_complete_steps(self) -> int:
        return self._step_count - self._n_steps + 1


@kernel
def _store_observations(buffer: Floats, first_step: int, observations: Floats) -> None:
    step_count, observation_size, num_envs = observations.shape
    for step in range(step_count):
        row = np.uint64((first_step + step) % len(buffer))
        for component in range(observation_size):
            for env_index in range(num_envs):
                buffer[row, env_index, component] = observations[step, component, env_index]


@kernel
def _store_transitions(
    buffer: Transitions,
    first_step: int,
    actions: Ints,
    rewards: Floats,
    step_types: Ints,
    n_steps: int,
    gamma: float,
) -> None:
    """Start a transition at each step, and add its reward to the episode's latest `n_steps` transitions."""
    step_count, num_envs = actions.shape
    for step in range(step_count):
        row = (first_step + step) % len(buffer)
        lookback = min(n_steps, first_step + step + 1)
        for env_index in range(num_envs):
            newest, step_type = buffer[row, env_index], step_types[step, env_index]
            newest.reward, newest.discount, newest.step_count = 0, 1, 0
            newest.action, newest.is_last = actions[step, env_index], step_type != CONTINUES
            if step_type == RESTARTED:
                continue
            reward, discount = rewards[step, env_index], np.float32(0 if step_type == TERMINATED else gamma)
            for age in range(lookback):
                # A negative row indexes from the end, which wraps around the ring buffer.
                transition = buffer[row - age, env_index]
                if age > 0 and transition.is_last:
                    break
                transition.reward += transition.discount * reward
                transition.discount *= discount
                transition.step_count = age + 1


@kernel
def _sample_indices(
    buffer: Transitions, first_index: int, index_count: int, key: int, first_counter: int, indices: Indices
) -> None:
    """Sample from the `index_count` flat indices that start at `first_index`, rejecting RESTARTED steps."""
    for sample in range(len(indices)):
        bits = generate_bits(key, first_counter + sample)
        indices[sample] = _wrap_index(first_index + sample_integer(bits, index_count), len(buffer))
    for sample in range(len(indices)):
        prefetch(buffer, indices[np.uint64(min(sample + _PREFETCH_DISTANCE, len(indices) - 1))])
        attempt = 0
        while buffer[indices[sample]].step_count == 0:
            bits = generate_bits(generate_bits(key, first_counter + sample), attempt)
            indices[sample] = _wrap_index(first_index + sample_integer(bits, index_count), len(buffer))
            attempt += 1
            if attempt == _MAX_SAMPLING_ATTEMPTS:
                raise ValueError("The environment reports only RESTARTED steps.")


@kernel
def _gather_transitions(
    buffer: Transitions,
    num_envs: int,
    indices: Indices,
    next_indices: Indices,
    actions: Ints,
    rewards: Floats,
    discounts: Floats,
) -> None:
    for sample in range(len(indices)):
        transition = buffer[indices[sample]]
        actions[sample] = transition.action
        rewards[sample] = transition.reward
        discounts[sample] = transition.discount
        next_indices[sample] = _wrap_index(indices[sample] + transition.step_count * num_envs, len(buffer))


@kernel
def _gather_observations(buffer: Floats, indices: Indices, observations: Floats) -> None:
    sample_count = len(indices)
    for start in range(0, sample_count, _GATHER_TILE_SIZE):
        prefetch_start = start + _PREFETCH_DISTANCE
        for upcoming in range(prefetch_start, min(prefetch_start + _GATHER_TILE_SIZE, sample_count)):
            prefetch(buffer, indices[np.uint64(upcoming)])
        for component in range(len(observations)):
            # Unsigned indices let Numba omit its check for negative ones.
            for sample in range(np.uint64(start), np.uint64(min(start + _GATHER_TILE_SIZE, sample_count))):
                observations[component, sample] = buffer[indices[sample], component]


@inline_kernel
def _wrap_index(index: int | np.int64, length: int) -> int | np.int64:
    """Return `index % length` for an `index` below `2 * length`, without a division."""
    return index - length if index >= length else index
