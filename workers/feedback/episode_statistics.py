"""A table of the metrics of each trial's episodes."""

import numpy as np
from numpy.typing import NDArray

from workers.arrays import Floats, Ints, StateDict
from workers.environments.interface import RESTARTED, TERMINATED, TRUNCATED, Description
from workers.formulas.evaluator import FormulaEvaluator
from workers.learners.evaluation import EvaluationResult

# Key prefixes in a job's episodes artifact.
TRAINING, EVALUATION, FEEDBACK_COUNT_KEY = "training", "fresh", "feedbacks"
# The columns other than metrics. They contain spaces, so they cannot collide with a metric's name.
TRIAL_COLUMN, END_STEP_COLUMN = "in trial", "ended at step"


class EpisodeStatistics:
    def __init__(self, description: Description, trial_count: int) -> None:
        self._metric_names = description.metric_names
        self._evaluators = [
            FormulaEvaluator(text, description.features) for text in description.metrics.values()
        ]
        self._steps_column = self._metric_names.index("steps")
        self._totals = np.zeros((trial_count, len(self._metric_names)))
        self._rows: list[list[float]] = []

    def add_step(self, step: int, features: Floats, step_types: Ints) -> None:
        is_transition = step_types != RESTARTED
        for column, evaluator in enumerate(self._evaluators):
            self._totals[:, column] += np.where(is_transition, evaluator(features[None])[0], 0)
        self._totals[:, self._steps_column] += is_transition
        for trial in np.flatnonzero((step_types == TERMINATED) | (step_types == TRUNCATED)).tolist():
            self._end_episode(trial, step)

    def add_evaluation(self, result: EvaluationResult) -> None:
        """Add one evaluation episode per trial, in the order in which they ended."""
        metrics = result.metrics
        for trial in np.lexsort((metrics["capped"], metrics["steps"])).tolist():
            totals = [metrics[name][trial] for name in self._metric_names]
            self._rows.append([trial, metrics["steps"][trial], *totals])

    def to_columns(self) -> StateDict:
        """Return the table's columns, with one row per episode in order of completion."""
        return dict(
            zip([TRIAL_COLUMN, END_STEP_COLUMN, *self._metric_names], self._to_array().T.copy(), strict=True)
        )

    def state(self) -> StateDict:
        return {"totals": self._totals.copy(), "rows": self._to_array()}

    def restore(self, state: StateDict) -> None:
        self._totals[...] = state["totals"]
        self._rows = state["rows"].tolist()

    def _to_array(self) -> NDArray[np.float64]:
        return np.array(self._rows).reshape(-1, 2 + len(self._metric_names))

    def _end_episode(self, trial: int, step: int) -> None:
        self._rows.append([trial, step, *self._totals[trial].tolist()])
        self._totals[trial] = 0
