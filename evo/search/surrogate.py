"""A Gaussian process that predicts the score of an untrained candidate from the scores at every rung."""

import math
from collections import defaultdict
from collections.abc import Sequence
from statistics import NormalDist
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from evo.spaces.encoding import Features

FloatArray = NDArray[np.float64]


class NoiseModel(NamedTuple):
    variance: float
    """The observation noise of a standardized score."""
    decorrelation_rate: float
    """How fast scores decorrelate with the difference of 1 / progress between their rungs."""

    def compute_correlation(
        self, progress: FloatArray | float, other: FloatArray | float = 1.0
    ) -> FloatArray:
        return np.asarray(np.exp(-self.decorrelation_rate * np.abs(1 / np.asarray(progress) - 1 / other)))


NOISE_MODELS = {
    NoiseModel(0.04, 0.005): 0.05,
    NoiseModel(0.35, 0.04): 0.3,
    NoiseModel(0.35, 0.1): 0.35,
    NoiseModel(0.35, 0.3): 0.3,
}
"""Each with its prior probability. The likeliest is used.

At a ninth of the full training, their correlations with the last rung are 0.96, 0.73, 0.45 and 0.09.
"""
LINEAR_KERNEL_WEIGHT = 0.3
"""The weight of the linear kernel, in which features act independently. The RBF kernel has the rest."""
LENGTH_SCALE = 0.7
"""The RBF kernel's length scale, in standard deviations of the training points."""
ALIGNMENT_SLOPE, ALIGNMENT_SLOPE_VARIANCE = 1.5, 0.5
"""The prior of the slope of the last rung's score in the alignment. It is smaller at earlier rungs."""
UNSEEN_FEATURE_VALUE = 0.5
"""Added to the last column for each feature that is absent from all training points."""


class Observation(NamedTuple):
    features: Features
    alignment: float
    progress: float
    """The rung's steps, as a fraction of the last rung's."""
    score: float
    """Higher is better."""


def compute_normal_scores(values: FloatArray) -> FloatArray:
    """Return the normal quantile of each value's rank, which is robust to outliers. Ties share one."""
    _, indices, counts = np.unique(values, return_inverse=True, return_counts=True)
    quantiles = (counts.cumsum() - counts / 2) / len(values)
    return np.take(np.array(list(map(NormalDist().inv_cdf, quantiles.tolist()))), indices)


class Surrogate:
    """It predicts the score at the last rung, standardized over the candidates that get there.

    With `rescales`, each feature's unit is its largest value in `observations`.
    """

    def __init__(self, observations: Sequence[Observation], *, rescales: bool) -> None:
        self._scales: dict[str, float] = defaultdict(float)
        for name, value in (item for each in observations for item in each.features.items()):
            self._scales[name] = max(self._scales[name], abs(value)) if rescales else 1.0
        self._columns = {name: column for column, name in enumerate(self._scales)}
        points = self._embed_features([each.features for each in observations])
        self._center, self._std = points.mean(axis=0), float(points.var(axis=0).sum()) ** 0.5 or 1.0
        self._train_points = (points - self._center) / self._std
        self._train_squared_norms = (self._train_points**2).sum(axis=1)
        alignments, self._progress, scores = np.array([each[1:] for each in observations]).T
        self._mean_alignment = alignments.mean()
        self._train_alignments = alignments - self._mean_alignment
        residuals = -ALIGNMENT_SLOPE * np.sqrt(self._progress) * self._train_alignments
        for progress in np.unique(self._progress):
            residuals[self._progress == progress] += _standardize_scores(scores[self._progress == progress])
        kernel, progress = self._compute_kernel(self._train_points, alignments), self._progress
        # Each rung has its own offset, as it has its own selection of candidates.
        offsets, identity = np.equal.outer(progress, progress), np.eye(len(scores))
        covariances = {
            noise: kernel * noise.compute_correlation(progress[:, None], progress)
            + offsets
            + noise.variance * identity
            for noise in NOISE_MODELS
        }
        self.noise = max(
            NOISE_MODELS,
            key=lambda noise: (
                math.log(NOISE_MODELS[noise]) + _compute_log_likelihood(covariances[noise], residuals)
            ),
        )
        self._last_rung_correlations = self.noise.compute_correlation(progress)
        self._precision = np.linalg.inv(covariances[self.noise])
        self._dual_coefficients = self._precision @ residuals

    def predict(self, features: Sequence[Features], alignments: FloatArray) -> tuple[FloatArray, FloatArray]:
        """Return the mean and standard deviation of each candidate's score."""
        points = (self._embed_features(features) - self._center) / self._std
        covariance = self._compute_kernel(points, alignments) * self._last_rung_correlations
        offsets = alignments - self._mean_alignment
        mean = ALIGNMENT_SLOPE * offsets + covariance @ self._dual_coefficients
        # The prior variance of the linear kernels is left out, as it would favor the most extreme points.
        variance = 1 - ((covariance @ self._precision) * covariance).sum(axis=1)
        # Rounded, so that the summation order of a BLAS library cannot break ties.
        return mean.round(6), np.sqrt(variance.clip(0)).round(6)

    def _embed_features(self, candidates: Sequence[Features]) -> FloatArray:
        """Return points [candidates, known features + 1]."""
        points = np.zeros((len(candidates), len(self._columns) + 1))
        for row, features in enumerate(candidates):
            for name, value in features.items():
                if name in self._columns:
                    points[row, self._columns[name]] = value / self._scales[name]
                else:
                    points[row, -1] += UNSEEN_FEATURE_VALUE * min(abs(value), 1)
        return points.clip(-1.5, 1.5)

    def _compute_kernel(self, points: FloatArray, alignments: FloatArray) -> FloatArray:
        """Return the covariance [points, training points] within one rung."""
        products = points @ self._train_points.T
        squared_distances = (points**2).sum(axis=1)[:, None] + self._train_squared_norms - 2 * products
        rbf = np.exp(-squared_distances / (2 * LENGTH_SCALE**2))
        slopes = ALIGNMENT_SLOPE_VARIANCE * np.outer(
            alignments - self._mean_alignment, self._train_alignments
        )
        weight = LINEAR_KERNEL_WEIGHT
        covariance: FloatArray = weight * products + (1 - weight) * rbf + slopes
        return covariance


def _compute_log_likelihood(covariance: FloatArray, residuals: FloatArray) -> float:
    """Return it up to a constant, rounded as in `predict`."""
    _, log_determinant = np.linalg.slogdet(covariance)
    return round(-float(residuals @ np.linalg.solve(covariance, residuals) + log_determinant) / 2, 6)


def _standardize_scores(scores: FloatArray) -> FloatArray:
    """Average ranks with values. Values keep the size of a lead, and the worst are clipped as outliers."""
    clipped = scores.clip(np.sort(scores)[len(scores) // 5])
    z_scores = (clipped - clipped.mean()) / (clipped.std() or 1.0)
    return np.asarray((compute_normal_scores(scores) + z_scores) / 2)
