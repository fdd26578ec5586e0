"""A learner's transition history, indexed by timestep, and its replay buffer of feedback."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from workers.arrays import Floats, StateDict
from workers.feedback.delays import Milliseconds, to_milliseconds
from workers.feedback.interface import FeedbackStep, TimedFeedback

Timesteps = NDArray[np.int64]
_INITIAL_CAPACITY = 64


class History:
    """Columns with one row per timestep. A step's next observation is stored in the following row."""

    def __init__(self, trials: int, observation_size: int) -> None:
        self.step_count = 0
        self.end_time = 0
        """The time at which the latest step left the screen, in milliseconds."""
        self._first_timestep = 0
        """The timestep stored in row 0."""
        self._oldest_needed = 0
        """The oldest timestep that may still be read. Older rows are dropped on reallocation."""
        self._trial_indices = np.arange(trials)
        self._columns: StateDict = {
            "observations": np.zeros((_INITIAL_CAPACITY, trials, observation_size), np.float32),
            **{
                name: np.zeros((_INITIAL_CAPACITY, trials), np.float32)
                for name in ("probabilities", "feedback")
            },
            **{name: np.zeros((_INITIAL_CAPACITY, trials), np.int32) for name in ("actions", "ends")},
            "began": np.zeros(_INITIAL_CAPACITY, np.int64),
        }

    def append(self, step: FeedbackStep) -> None:
        """Store `step` without its feedback, which the learner assigns to timesteps itself."""
        if self.step_count + 1 - self._first_timestep >= len(self._columns["began"]):
            self._reallocate_columns(self._copy_needed_rows())
        columns, row = self._columns, self.step_count - self._first_timestep
        columns["observations"][row : row + 2] = step.observations, step.next_observations
        columns["probabilities"][row] = step.probabilities[self._trial_indices, step.actions]
        columns["actions"][row], columns["ends"][row] = step.actions, step.step_types
        columns["began"][row + 1] = self.end_time = self.end_time + max(to_milliseconds(step.seconds), 1)
        self.step_count += 1

    def get_event_time(self, event: TimedFeedback) -> int:
        """Return the time of an `event` of the latest step, in milliseconds."""
        start_time = int(self.row("began", self.step_count - 1))
        return min(start_time + max(to_milliseconds(event.offset_seconds), 0), self.end_time - 1)

    def row(self, column: str, timestep: int) -> Any:
        """Return a writable view of every trial's value in `column` at `timestep`."""
        return self._columns[column][timestep - self._first_timestep]

    def read(self, column: str, timesteps: Timesteps) -> NDArray[Any]:
        """Return each trial's values at its own `timesteps` [trials, batch, steps]."""
        rows, entries = timesteps - self._first_timestep, self._columns[column]
        values: NDArray[Any] = (
            entries[rows] if entries.ndim == 1 else entries[rows, self._trial_indices[:, None, None]]
        )
        return values

    def find_displayed_timesteps(self, times: Milliseconds | int) -> Timesteps:
        """Return the timesteps on screen at `times`. Times before the oldest row map to that row."""
        start_times = self._columns["began"][1 : self.step_count + 1 - self._first_timestep]
        return np.asarray(self._first_timestep + start_times.searchsorted(times, side="right"))

    def discard_before(self, timestep: int) -> None:
        self._oldest_needed = timestep

    def state(self) -> StateDict:
        return {**self._copy_needed_rows(), "span": np.array([self._oldest_needed, self.step_count])}

    def restore(self, state: StateDict) -> None:
        self._oldest_needed, self.step_count = state["span"].tolist()
        self._reallocate_columns({name: state[name] for name in self._columns})
        self.end_time = int(self.row("began", self.step_count))

    def _copy_needed_rows(self) -> StateDict:
        rows = slice(self._oldest_needed - self._first_timestep, self.step_count + 1 - self._first_timestep)
        return {name: column[rows].copy() for name, column in self._columns.items()}

    def _reallocate_columns(self, needed_rows: StateDict) -> None:
        self._columns = {name: _grow_capacity(rows) for name, rows in needed_rows.items()}
        self._first_timestep = self._oldest_needed


class FeedbackBuffer:
    """An unbounded replay buffer of each trial's nonzero feedback.

    A feedback's position is its time in TAMER, and its timestep in COACH.
    """

    def __init__(self, trials: int) -> None:
        self.counts = np.zeros(trials, np.int64)
        self._positions = np.zeros((_INITIAL_CAPACITY, trials), np.int64)
        self._feedback = np.zeros((_INITIAL_CAPACITY, trials), np.float32)

    def add(self, position: int, feedback: Floats) -> None:
        if self.counts.max() == len(self._positions):
            self._positions, self._feedback = _grow_capacity(self._positions), _grow_capacity(self._feedback)
        has_feedback = feedback != 0
        self._positions[self.counts[has_feedback], has_feedback] = position
        self._feedback[self.counts[has_feedback], has_feedback] = feedback[has_feedback]
        self.counts += has_feedback

    def sample(self, batch_size: int, rng: np.random.Generator) -> tuple[Timesteps, Floats]:
        """Sample positions and feedback [trials, batch_size, 1] with replacement; 0 for an empty trial."""
        rows = (rng.random((len(self.counts), batch_size, 1)) * self.counts[:, None, None]).astype(np.int64)
        trials = np.arange(len(self.counts))[:, None, None]
        return self._positions[rows, trials], self._feedback[rows, trials]

    def state(self) -> StateDict:
        row_count = self.counts.max()
        return {
            "counts": self.counts.copy(),
            "places": self._positions[:row_count].copy(),
            "feedback": self._feedback[:row_count].copy(),
        }

    def restore(self, state: StateDict) -> None:
        self.counts = state["counts"].copy()
        self._positions, self._feedback = _grow_capacity(state["places"]), _grow_capacity(state["feedback"])


def _grow_capacity(rows: NDArray[Any]) -> NDArray[Any]:
    return np.concatenate([rows, np.zeros((max(len(rows), _INITIAL_CAPACITY), *rows.shape[1:]), rows.dtype)])
