"""The features of the steps in the replay buffer, from which a warm start recomputes their rewards."""

import numpy as np

from workers.arrays import Floats, Ints, StateDict
from workers.learners.rollout import Rollout


class FeatureHistory:
    """A ring buffer of the actions, features and step types of the latest `length` vector steps."""

    def __init__(self, length: int, feature_count: int, num_envs: int) -> None:
        self._length = length
        self._step_count = 0
        self._buffers: StateDict = {
            "actions": np.zeros((length, num_envs), np.int32),
            "features": np.zeros((length, feature_count, num_envs), np.float32),
            "ends": np.zeros((length, num_envs), np.int32),
        }

    def add_rollout(self, rollout: Rollout) -> None:
        self._step_count += len(rollout.actions)
        rows = self._get_latest_rows(len(rollout.actions))
        arrays = rollout.actions, rollout.features, rollout.step_types
        for buffer, array in zip(self._buffers.values(), arrays, strict=True):
            buffer[rows] = array[-len(rows) :]

    def read_steps(self) -> tuple[Ints, Floats, Ints]:
        """Return the actions, features and step types, oldest first."""
        rows = self._get_latest_rows(self._step_count)
        actions, features, step_types = (buffer[rows] for buffer in self._buffers.values())
        return actions, features, step_types

    def get_state(self) -> StateDict:
        written = {name: buffer[: self._step_count].copy() for name, buffer in self._buffers.items()}
        return {"added": np.array([self._step_count]), **written}

    def set_state(self, state: StateDict) -> None:
        self._step_count = state["added"].item()
        for name, buffer in self._buffers.items():
            buffer[: self._step_count] = state[name]

    def _get_latest_rows(self, row_count: int) -> Ints:
        first_step = self._step_count - min(row_count, self._length)
        return (np.arange(first_step, self._step_count) % self._length).astype(np.int32)
