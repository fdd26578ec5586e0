"""The scale and duration of Deep TAMER's exploration noise, which is added to its predictions in training.

Feedback with a wide credit window judges a sequence of actions, and independent noise at each step almost
never produces another coherent sequence. So each noise sample lasts for half of the window.
"""

from typing import NamedTuple

import numpy as np

from workers.arrays import Floats
from workers.feedback.delays import Delay
from workers.feedback.interface import STEP_SECONDS

SCALE_PER_WINDOW_SECOND = 0.08
HALVING_PERIODS = 80
SCALE_PER_NEGATIVE_FEEDBACK = 0.3


class ExplorationSchedule(NamedTuple):
    multiplier: float
    delay: Delay

    @property
    def period_steps(self) -> int:
        """The number of consecutive steps that share one noise sample."""
        return max(round(self.delay.width / 2 / STEP_SECONDS), 1)

    def compute_scale(self, period: int, predictions: Floats) -> Floats:
        """Return each trial's noise scale [trials, 1], given its `predictions` [trials, actions]."""
        # The decay is hyperbolic, since the length of an interactive session is unknown.
        window_scale = SCALE_PER_WINDOW_SECOND * self.delay.width / (1 + period / HALVING_PERIODS)
        # Without this term, a good action whose prediction is below that of the bad ones is never tried.
        negative_feedback = np.maximum(-predictions.max(axis=1, keepdims=True), 0)
        return np.asarray(self.multiplier * (window_scale + SCALE_PER_NEGATIVE_FEEDBACK * negative_feedback))
