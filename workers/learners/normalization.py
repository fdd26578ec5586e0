"""Running normalisation of observations and returns.

No absolute epsilon is added to a variance, so the results do not depend on the scale of the inputs.
"""

import math

import numpy as np
from numpy.typing import NDArray

from workers.arrays import Floats, Ints, StateDict
from workers.compilation import inline_kernel, kernel
from workers.environments.interface import CONTINUES, RESTARTED

Moments = NDArray[np.float64]
"""[entries, 3]: the running _COUNT, _MEAN and _VARIANCE of each entry."""
_COUNT, _MEAN, _VARIANCE = range(3)

OBSERVATION_CLIP = 10.0
# Lower bounds on a standard deviation, relative to the mean. The first keeps float32 rounding noise in a
# nearly constant observation from being amplified. The second bounds the value of a nearly constant reward.
_OBSERVATION_STD_FLOOR = 2.0**-22
_RETURN_STD_FLOOR = 0.1
# The inverse of a smaller standard deviation could overflow float32.
_MIN_STD = 1e-36


class ObservationNormalizer:
    """Standardises each entry of an observation. If not `is_enabled`, it passes observations through."""

    def __init__(self, observation_size: int, *, is_enabled: bool) -> None:
        self.moments: Moments = np.zeros((observation_size, 3))
        self._is_enabled = is_enabled

    def update_and_normalize(self, observations: Floats, normalized: Floats) -> bool:
        """Add `observations` [size, num_envs] to the statistics, and return whether they are all finite."""
        return _update_and_normalize(self.moments, self._is_enabled, observations, normalized)

    def get_weights(self) -> StateDict:
        """Return the arguments of `normalize_observations`, under their names in a saved policy."""
        size = len(self.moments)
        mean, scale, clip = np.zeros(size), np.ones(size), math.inf
        if self._is_enabled:
            mean, clip = self.moments[:, _MEAN], OBSERVATION_CLIP
            _fill_observation_scales(self.moments, scale)
        return {
            "observation_mean": mean.astype(np.float32),
            "observation_scale": scale.astype(np.float32),
            "observation_clip": np.array([clip], np.float32),
        }


class RewardNormalizer:
    """Divides rewards by the standard deviation of the discounted return, as SB3's `VecNormalize` does.

    It does not clip them, because that would change the reward under evaluation.
    """

    def __init__(self, num_envs: int, discount: float) -> None:
        self.moments: Moments = np.zeros((1, 3))
        self.returns = np.zeros(num_envs)
        self._discount = float(discount)

    def update_and_normalize(self, rewards: Floats, step_types: Ints) -> None:
        """Add `rewards` [steps, num_envs] to the statistics, then scale them in place."""
        _update_and_scale_rewards(self.moments, self.returns, self._discount, rewards, step_types)

    def reset(self) -> None:
        self.moments[:], self.returns[:] = 0, 0

    def get_scale(self) -> float:
        """Return the factor by which the latest rewards were multiplied."""
        return _compute_inverse_std(self.moments, 0, _RETURN_STD_FLOOR)


def get_normalization(weights: StateDict) -> tuple[Floats, Floats, float]:
    """Return the `mean`, `scale` and `clip` that are saved in `weights`."""
    mean, scale = (np.array(weights[name], np.float32) for name in ("observation_mean", "observation_scale"))
    return mean, scale, weights["observation_clip"].item()


@kernel
def normalize_observations(
    mean: Floats, scale: Floats, clip: float, observations: Floats, normalized: Floats
) -> None:
    for row in range(len(observations)):
        _normalize_row(mean[row], scale[row], clip, observations[row], normalized[row])


@kernel
def _update_and_normalize(
    moments: Moments, is_enabled: bool, observations: Floats, normalized: Floats
) -> bool:
    is_finite, num_envs = True, observations.shape[1]
    for row in range(len(observations)):
        mean = variance = 0.0
        for slot in range(num_envs):
            mean += observations[row, slot]
        mean /= num_envs
        for slot in range(num_envs):
            variance += (observations[row, slot] - mean) ** 2
        _merge_moments(moments, row, num_envs, mean, variance / num_envs)
        is_finite &= math.isfinite(mean)
        if is_enabled:
            scale = _compute_observation_scale(moments, row)
            _normalize_row(moments[row, _MEAN], scale, OBSERVATION_CLIP, observations[row], normalized[row])
        else:
            _normalize_row(0.0, 1.0, math.inf, observations[row], normalized[row])
    return is_finite


@kernel
def _fill_observation_scales(moments: Moments, scales: NDArray[np.float64]) -> None:
    for row in range(len(moments)):
        scales[row] = _compute_observation_scale(moments, row)


@kernel
def _update_and_scale_rewards(
    moments: Moments, returns: NDArray[np.float64], discount: float, rewards: Floats, step_types: Ints
) -> None:
    step_count, num_envs = rewards.shape
    count, total, square_total = 0, 0.0, 0.0
    for step in range(step_count):
        for slot in range(num_envs):
            if step_types[step, slot] != RESTARTED:
                value = discount * returns[slot] + rewards[step, slot]
                count, total, square_total = count + 1, total + value, square_total + value * value
                returns[slot] = value if step_types[step, slot] == CONTINUES else 0.0
    if count:
        # _RETURN_STD_FLOOR is far above the cancellation error of this formula for the variance.
        _merge_moments(moments, 0, count, total / count, square_total / count - (total / count) ** 2)
    scale = _compute_inverse_std(moments, 0, _RETURN_STD_FLOOR)
    for step in range(step_count):
        for slot in range(num_envs):
            rewards[step, slot] *= scale


@inline_kernel
def _merge_moments(moments: Moments, row: int, count: int, mean: float, variance: float) -> None:
    """Merge the moments of a batch into one entry (Chan et al. 1979)."""
    moments[row, _COUNT] += count
    weight, difference = count / moments[row, _COUNT], mean - moments[row, _MEAN]
    moments[row, _MEAN] += weight * difference
    moments[row, _VARIANCE] += weight * (variance - moments[row, _VARIANCE] + (1 - weight) * difference**2)


@inline_kernel
def _compute_observation_scale(moments: Moments, row: int) -> float:
    """Return 0 for an entry that has been constant: the network has not learned to respond to it."""
    return _compute_inverse_std(moments, row, _OBSERVATION_STD_FLOOR) if moments[row, _VARIANCE] else 0.0


@inline_kernel
def _compute_inverse_std(moments: Moments, row: int, relative_floor: float) -> float:
    std = math.sqrt(moments[row, _VARIANCE] + (relative_floor * moments[row, _MEAN]) ** 2)
    return 1 / std if std > _MIN_STD else 0.0


@inline_kernel
def _normalize_row(mean: float, scale: float, clip: float, values: Floats, normalized: Floats) -> None:
    """Compute in float32, so that a saved policy reproduces the inputs of training."""
    limit = np.float32(clip)
    for index in range(len(values)):
        value = (values[index] - np.float32(mean)) * np.float32(scale)
        normalized[index] = -limit if value < -limit else limit if value > limit else value
