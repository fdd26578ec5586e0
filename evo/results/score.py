"""Fitness over independent training seeds: means, 95% confidence intervals and paired differences."""

import math
import statistics
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any, Literal, Self

from evo.search.selection import MAX_FITNESS
from evo.search.sequential import ERROR_RATE, compute_critical_value

CONFIDENCE_LEVEL = 1 - ERROR_RATE
INTERVAL_KEYS = ("mean", "low", "high")


@dataclass(frozen=True)
class ConfidenceInterval:
    mean: float
    low: float
    high: float

    @classmethod
    def from_samples(cls, samples: Sequence[float], confidence_level: float = CONFIDENCE_LEVEL) -> Self:
        """Return Student's t interval for the mean of two or more `samples`."""
        mean = statistics.fmean(samples)
        quantile = compute_critical_value(len(samples), confidence_level)
        half_width = quantile * statistics.stdev(samples) / math.sqrt(len(samples))
        return cls(mean, mean - half_width, mean + half_width)

    def overlaps(self, other: "ConfidenceInterval") -> bool:
        return self.low <= other.high and other.low <= self.high

    def to_json(self) -> dict[str, Any]:
        return {"mean": self.mean, "low": self.low, "high": self.high}


@dataclass(frozen=True)
class PairedDifference(ConfidenceInterval):
    """The confidence interval for the mean of per-seed differences between two scores."""

    @property
    def is_significant(self) -> bool:
        return not self.low <= 0 <= self.high

    def get_verdict(self, sign: int) -> Literal["better", "worse", "not distinguishable"]:
        """Classify the difference. `sign` is 1 for a maximized fitness and -1 for a minimized one."""
        if not self.is_significant:
            return "not distinguishable"
        return "better" if sign * self.mean > 0 else "worse"


@dataclass(frozen=True)
class Score:
    """One fitness value per seed. `Score()` is pending, and `Score(failure=...)` has failed."""

    by_seed: tuple[float, ...] = ()
    seeds: tuple[int, ...] = ()
    """The seed number of each value, which pairs it with another score's. Empty means 0, 1, 2, ..."""
    failure: str | None = None

    @classmethod
    def from_values(cls, values: Iterable[float]) -> Self:
        """Return a score of `values`, or one without values if any is NaN or exceeds MAX_FITNESS."""
        by_seed = tuple(values)
        return cls(by_seed) if all(abs(value) <= MAX_FITNESS for value in by_seed) else cls()

    @property
    def has_values(self) -> bool:
        return bool(self.by_seed)

    @property
    def is_pending(self) -> bool:
        return not self.by_seed and self.failure is None

    @cached_property
    def interval(self) -> ConfidenceInterval:
        """The mean and its confidence interval. It requires values for two or more seeds."""
        return ConfidenceInterval.from_samples(self.by_seed)

    def count_shared_seeds(self, other: "Score") -> int:
        return len(self._value_by_seed.keys() & other._value_by_seed.keys())

    def compute_difference(
        self, baseline: "Score", confidence_level: float = CONFIDENCE_LEVEL
    ) -> PairedDifference:
        """Return this score minus `baseline`, paired over the two or more seeds that both have."""
        values, baseline_values = self._value_by_seed, baseline._value_by_seed
        differences = [values[seed] - baseline_values[seed] for seed in values if seed in baseline_values]
        return PairedDifference.from_samples(differences, confidence_level)

    def interval_to_json(self) -> dict[str, Any]:
        """Return `mean`, `low` and `high`, which are None for a score without values."""
        return self.interval.to_json() if self.has_values else dict.fromkeys(INTERVAL_KEYS)

    def to_json(self, values_key: str = "by_seed") -> dict[str, Any]:
        """Return `mean`, `low` and `high`, and whichever of the values, `seeds` and `failure` are set."""
        optional = {values_key: list(self.by_seed), "seeds": list(self.seeds), "failure": self.failure}
        return self.interval_to_json() | {key: value for key, value in optional.items() if value}

    @property
    def _value_by_seed(self) -> dict[int, float]:
        return dict(zip(self.seeds or range(len(self.by_seed)), self.by_seed, strict=True))
