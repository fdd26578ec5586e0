"""Replay storage for frame stacks. Each frame is stored once, as uint8, and restacked when it is sampled."""

import gzip
import io

import numpy as np
from numpy.typing import NDArray

from workers.arrays import Floats, StateDict
from workers.compilation import kernel
from workers.environments.interface import RESTARTED, STACK_DEPTH, Stack
from workers.environments.wrappers.frame_stack import Bytes, denormalize_pixels, normalize_pixels
from workers.learners.dqn.replay import Indices
from workers.learners.rollout import Rollout

_MAX_FRAME_AGE = STACK_DEPTH - 1


class FrameStore:
    """An `ObservationStore`. Observation values after the stack, such as the timestep, stay float32."""

    def __init__(self, stack: Stack, observation_size: int, *, row_count: int, num_envs: int) -> None:
        # The oldest stack that can be sampled includes this many older frames.
        self.row_count = row_count = row_count + _MAX_FRAME_AGE
        self._stack_size = stack.entries
        self._frames = np.zeros((row_count, num_envs, stack.size**2), np.uint8)
        self._ages = np.zeros((row_count, num_envs), np.uint8)
        """The number of earlier frames in the same episode, up to `_MAX_FRAME_AGE`."""
        self._extras = np.zeros((row_count, num_envs, observation_size - stack.entries), np.float32)

    def add_observations(self, first_step: int, rollout: Rollout) -> None:
        for step, observations in enumerate(rollout.observations):
            row = (first_step + step) % self.row_count
            newest_frames = observations[STACK_DEPTH - 1 : self._stack_size : STACK_DEPTH]
            self._frames[row] = denormalize_pixels(newest_frames.T)
            self._extras[row] = observations[self._stack_size :].T
            # The first observation is the last one of the previous rollout, so its age is already set.
            if step:
                ages = np.minimum(self._ages[row - 1] + 1, _MAX_FRAME_AGE)
                self._ages[row] = np.where(rollout.step_types[step - 1] == RESTARTED, 0, ages)

    def gather_observations(self, indices: Indices, observations: Floats) -> None:
        rows, env_indices = np.divmod(indices.astype(np.int64), self._frames.shape[1])
        row_offsets = np.minimum(np.arange(_MAX_FRAME_AGE, -1, -1), self._ages[rows, env_indices, None])
        stacks = np.empty((len(indices), self._stack_size), np.uint8)
        # A negative row indexes from the end, which wraps around the ring buffer.
        _interleave_frames(self._frames, rows[:, None] - row_offsets, env_indices, stacks)
        normalize_pixels(stacks, observations[: self._stack_size].T)
        observations[self._stack_size :] = self._extras[rows, env_indices].T

    def get_state(self, row_count: int) -> StateDict:
        # Compressed, because a checkpoint crosses the network twice and is stored on the driver's disk.
        compressed = gzip.compress(self._frames[:row_count].reshape(-1).data, compresslevel=1, mtime=0)
        return {
            "frames": np.frombuffer(compressed, np.uint8),
            "ages": self._ages[:row_count].copy(),
            "extras": self._extras[:row_count].copy(),
        }

    def set_state(self, state: StateDict, row_count: int) -> None:
        self._ages[:row_count], self._extras[:row_count] = state["ages"], state["extras"]
        # Decompress row by row, so that the buffer is never in memory twice.
        with gzip.open(io.BytesIO(state["frames"].data)) as stream:
            for row in self._frames[:row_count]:
                stream.readinto(row.reshape(-1).data)


@kernel
def _interleave_frames(
    frames: Bytes, rows: NDArray[np.int64], env_indices: NDArray[np.int64], stacks: Bytes
) -> None:
    for sample in range(len(stacks)):
        env_index, stack = env_indices[sample], stacks[sample]
        # Unrolled over STACK_DEPTH, so that LLVM vectorizes the pixel loop.
        first, second, third, fourth = (
            frames[rows[sample, 0], env_index],
            frames[rows[sample, 1], env_index],
            frames[rows[sample, 2], env_index],
            frames[rows[sample, 3], env_index],
        )
        for pixel in range(len(first)):
            stack[STACK_DEPTH * pixel] = first[pixel]
            stack[STACK_DEPTH * pixel + 1] = second[pixel]
            stack[STACK_DEPTH * pixel + 2] = third[pixel]
            stack[STACK_DEPTH * pixel + 3] = fourth[pixel]
