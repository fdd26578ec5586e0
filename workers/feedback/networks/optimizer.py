"""The optimizer of a batched network."""

import math

import numpy as np
from numpy.typing import ArrayLike

from workers.arrays import StateDict
from workers.feedback.interface import Optimizer
from workers.feedback.networks.kernels import ADAM, RMSPROP, SGD, ascend_trials
from workers.feedback.networks.network import BatchedNetwork

_ALGORITHM_CODES = {"sgd": SGD, "rmsprop": RMSPROP, "adam": ADAM}
_STATE_NAMES = ("parameters", "mean", "square", "updates")


class BatchedOptimizer:
    """Gradient ascent with torch's SGD, RMSProp or Adam rule, and separate state for each trial."""

    def __init__(
        self, network: BatchedNetwork, algorithm: Optimizer, learning_rate: float, max_grad_norm: float | None
    ) -> None:
        self._algorithm_code, self._learning_rate = _ALGORITHM_CODES[algorithm], float(learning_rate)
        self._max_grad_norm = float(max_grad_norm or math.inf)
        parameters = network.parameters
        step_counts = np.zeros((len(parameters), 1), np.float32)
        self._shape = parameters.shape
        self._state = parameters, np.zeros_like(parameters), np.zeros_like(parameters), step_counts

    def step(self, gradient: ArrayLike, update_mask: ArrayLike) -> None:
        """Update the trials whose `update_mask` is 1. The others keep their weights and moments."""
        gradient, mask = (
            np.ascontiguousarray(gradient, np.float32),
            np.ascontiguousarray(update_mask, np.float32),
        )
        if (gradient.shape, mask.shape) != (self._shape, self._shape[:1]):
            raise ValueError(
                f"gradient and update_mask have shapes {gradient.shape} and {mask.shape}, "
                f"expected {self._shape} and {self._shape[:1]}."
            )
        ascend_trials(
            self._algorithm_code, self._state, gradient, mask, self._learning_rate, self._max_grad_norm
        )

    def get_arrays(self, role: str) -> StateDict:
        """Return the parameters and the optimizer's state, without copying, under their checkpoint names."""
        return {f"{role}.{name}": array for name, array in zip(_STATE_NAMES, self._state, strict=True)}
