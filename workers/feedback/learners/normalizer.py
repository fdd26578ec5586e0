"""Observation normalization: clipped z-scores, with separate statistics for each trial."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence

import numpy as np

from workers.arrays import Floats, StateDict
from workers.feedback.interface import NormalizerName, TimedFeedback

WINDOW_STEPS = 200
MIN_STD = 1e-3
MAX_Z_SCORE = 5


class ObservationNormalizer(ABC):
    def __init__(self, trials: int, observation_size: int) -> None:
        self._mean = np.zeros((trials, observation_size), np.float32)
        self._std = np.ones((trials, observation_size), np.float32)
        self._step_count = 0

    def __call__(self, observations: Floats) -> Floats:
        """Return the clipped z-scores of `observations` [trials, ..., observation_size]."""
        shape = (len(observations), *[1] * (observations.ndim - 2), -1)
        z_scores = (observations - self._mean.reshape(shape)) / self._std.reshape(shape)
        return np.asarray(np.minimum(np.maximum(z_scores, -MAX_Z_SCORE), MAX_Z_SCORE))

    @abstractmethod
    def update_statistics(self, observations: Floats, feedback_events: Sequence[TimedFeedback]) -> None:
        """Add one step's `observations` [trials, observation_size] to the statistics."""

    @abstractmethod
    def state(self) -> StateDict: ...

    @abstractmethod
    def restore(self, state: StateDict) -> None: ...

    def prepend_to_weights(self, weights: StateDict, trial: int) -> StateDict:
        """Return `weights` with the normalization prepended as a ReLU layer.

        With m = MAX_Z_SCORE, clip(z, -m, m) = relu(z + m) - relu(z - m) - m.
        """
        scale, shift = np.diag(1 / self._std[trial]), -self._mean[trial] / self._std[trial]
        shifted_layers = {
            f"{depth + 1}.{name}": weights[f"{depth}.{name}"]
            for depth in range(len(weights) // 2)
            for name in ("weight", "bias")
        }
        first_weight = weights["0.weight"]
        return shifted_layers | {
            "0.weight": np.vstack([scale, scale]),
            "0.bias": np.concatenate([shift + MAX_Z_SCORE, shift - MAX_Z_SCORE]),
            "1.weight": np.hstack([first_weight, -first_weight]),
            "1.bias": weights["0.bias"] - MAX_Z_SCORE * first_weight.sum(axis=1),
        }


class CumulativeNormalizer(ObservationNormalizer):
    """Statistics over all steps. A trial adopts them at its feedback, so no other step changes its policy."""

    def __init__(self, trials: int, observation_size: int) -> None:
        super().__init__(trials, observation_size)
        self._running_mean, self._squared_deviations = np.zeros((2, trials, observation_size))

    def update_statistics(self, observations: Floats, feedback_events: Sequence[TimedFeedback]) -> None:
        # Welford's algorithm.
        self._step_count += 1
        deviations = observations - self._running_mean
        self._running_mean += deviations / self._step_count
        self._squared_deviations += deviations * (observations - self._running_mean)
        for event in feedback_events:
            has_feedback = (event.feedback != 0)[:, None]
            std = np.maximum(np.sqrt(self._squared_deviations / self._step_count), MIN_STD)
            np.copyto(self._mean, self._running_mean, where=has_feedback)
            np.copyto(self._std, std, where=has_feedback)

    def state(self) -> StateDict:
        arrays = {name: array.copy() for name, array in self._get_arrays().items()}
        return arrays | {"seen": np.array([self._step_count])}

    def restore(self, state: StateDict) -> None:
        self._step_count = state["seen"].item()
        for name, array in self._get_arrays().items():
            array[...] = state[name]

    def _get_arrays(self) -> StateDict:
        return {
            "mean": self._mean,
            "std": self._std,
            "running_mean": self._running_mean,
            "squared_deviations": self._squared_deviations,
        }


class WindowNormalizer(ObservationNormalizer):
    """Sow and Taylor's statistics over the latest steps. They change the policy at every step."""

    def __init__(self, trials: int, observation_size: int) -> None:
        super().__init__(trials, observation_size)
        self._window = np.zeros((trials, observation_size, WINDOW_STEPS), np.float32)
        self._compute_statistics()

    def update_statistics(self, observations: Floats, feedback_events: Sequence[TimedFeedback]) -> None:
        self._window[..., self._step_count % WINDOW_STEPS] = observations
        self._step_count += 1
        self._compute_statistics()

    def state(self) -> StateDict:
        return {"latest": self._window.copy(), "seen": np.array([self._step_count])}

    def restore(self, state: StateDict) -> None:
        self._window[...], self._step_count = state["latest"], state["seen"].item()
        self._compute_statistics()

    def _compute_statistics(self) -> None:
        window = self._window[..., : max(self._step_count, 1)]
        inverse_count = np.float32(1 / window.shape[-1])
        self._mean = window.sum(axis=-1) * inverse_count
        variance = np.square(window - self._mean[..., None]).sum(axis=-1) * inverse_count
        self._std = np.maximum(np.sqrt(variance), MIN_STD)


NORMALIZERS: dict[NormalizerName, Callable[[int, int], ObservationNormalizer]] = {
    "cumulative": CumulativeNormalizer,
    "window": WindowNormalizer,
}
