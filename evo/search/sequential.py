"""The group-sequential paired t-test behind every verdict of finals.

A comparison is tested at a few seed counts, its looks. Each look spends a part of the error rate (Lan and
DeMets), so its interval is a repeated confidence interval (Jennison and Turnbull): the intervals of all
looks hold together, whichever rule stops the sampling. A verdict thus depends only on the seeds it has.
"""

import math
import statistics
from collections.abc import Iterable, Mapping, Sequence
from functools import cache

import numpy as np

ERROR_RATE = 0.05
"""The probability of "better" or "worse", at any look, for two rewards that are equally good."""
PLANNED_ERROR_RATE = 0.036
"""The part of `ERROR_RATE` that the looks of finals spend, in equal parts."""
RESERVED_ERROR_RATE = 0.008
"""The part for the looks that `evo evaluate` adds, each of which spends half of what remains.

The rest of `ERROR_RATE` covers the use of Gaussian boundaries' levels in t-tests, which is slightly liberal.
"""
MAX_PLANNED_LOOKS = 5
MIN_PREDICTIVE_POWER = 0.1
"""A comparison stops for futility if the last look is less likely than this to reach a verdict."""

_STANDARD_NORMAL = statistics.NormalDist()
_GRID_SIZE, _MAX_BOUNDARY = 200, 7.0


class SequentialTest:
    """The looks from `min_seeds` to `max_seeds`, and any `added_looks` in the order of their requests."""

    def __init__(self, min_seeds: int, max_seeds: int, added_looks: Iterable[int] = ()) -> None:
        look_count = min(math.ceil(max_seeds / min_seeds), MAX_PLANNED_LOOKS)
        self._planned_looks: list[int] = np.linspace(min_seeds, max_seeds, look_count, dtype=int).tolist()
        self._added_looks = [look for look in dict.fromkeys(added_looks) if look not in self._planned_looks]
        self.looks = sorted(self._planned_looks + self._added_looks)

    def get_confidence_level(self, look: int) -> float:
        """Return the nominal level of the t interval of a comparison on `look` seeds."""
        if self._planned_looks == [look]:
            return 1 - ERROR_RATE
        return 2 * _STANDARD_NORMAL.cdf(self._get_boundary(look)) - 1

    def find_next_look(self, differences: Sequence[float]) -> int | None:
        """Return the seed count at which to test an open comparison again, or None to stop.

        `differences` holds one paired difference per seed, and its length is a look.
        """
        seed_count, last_look = len(differences), self._planned_looks[-1]
        if seed_count >= last_look or not (std := statistics.stdev(differences)):
            return None
        t_statistic = abs(statistics.fmean(differences)) / std * math.sqrt(seed_count)
        if t_statistic > compute_critical_value(seed_count, self.get_confidence_level(seed_count)):
            return None
        power = _compute_predictive_power(t_statistic, seed_count / last_look, self._get_boundary(last_look))
        if power < MIN_PREDICTIVE_POWER:
            return None
        return next(look for look in self._planned_looks if look > seed_count)

    def _get_boundary(self, look: int) -> float:
        planned_count = len(self._planned_looks)
        planned_rate = ERROR_RATE if planned_count == 1 else PLANNED_ERROR_RATE
        spending = [(planned, planned_rate / planned_count) for planned in self._planned_looks]
        spending += [
            (added, RESERVED_ERROR_RATE / 2**index) for index, added in enumerate(self._added_looks, 1)
        ]
        return _compute_boundaries(tuple(spending))[look]


def compute_critical_value(sample_count: int, confidence_level: float) -> float:
    """Return the half-width of Student's two-sided interval, in standard errors."""
    # Deferred: importing SciPy would dominate the CLI's startup time.
    from scipy.special import stdtrit

    return float(stdtrit(sample_count - 1, (1 + confidence_level) / 2))


def _compute_predictive_power(z_score: float, seed_fraction: float, last_boundary: float) -> float:
    """Return the probability, under a flat prior, that the last look confirms the sign of `z_score`."""
    mean, variance = z_score / math.sqrt(seed_fraction), 1 / seed_fraction - 1
    return _STANDARD_NORMAL.cdf((mean - last_boundary) / math.sqrt(variance))


@cache
def _compute_boundaries(spending: tuple[tuple[int, float], ...]) -> Mapping[int, float]:
    """Return each look's critical z-score, given pairs of a look and the error rate that it spends.

    A look takes only the pairs before it into account, so appending a pair changes no other boundary.
    """
    boundaries: dict[int, float] = {}
    for look, error_rate in spending:
        earlier = {count: boundary for count, boundary in boundaries.items() if count < look}
        boundaries[look] = _solve_boundary(earlier, look, error_rate)
    return boundaries


def _solve_boundary(earlier: Mapping[int, float], look: int, error_rate: float) -> float:
    """Return the boundary that a Gaussian random walk crosses at `look`, and at none of `earlier`.

    It integrates the walk's density over each continuation region (Armitage, McPherson and Rowe).
    """
    from scipy.special import ndtr

    sums, masses, previous = np.zeros(1), np.ones(1), 0
    for count, boundary in sorted(earlier.items()):
        edges = np.linspace(-boundary, boundary, _GRID_SIZE + 1) * math.sqrt(count)
        masses = np.diff(ndtr((edges[:, None] - sums) / math.sqrt(count - previous)) @ masses)
        sums, previous = (edges[:-1] + edges[1:]) / 2, count
    boundaries = np.linspace(_MAX_BOUNDARY, 0, 5 * _GRID_SIZE)
    rates = 2 * ndtr((sums - boundaries[:, None] * math.sqrt(look)) / math.sqrt(look - previous)) @ masses
    return float(np.interp(error_rate, rates, boundaries))
