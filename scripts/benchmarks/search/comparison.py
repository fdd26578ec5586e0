"""The statistics of the benchmark. The unit is a run: its pick's mean fitness over the judging seeds."""

import statistics
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass

from evo.results.score import PairedDifference, Score
from scripts.benchmarks.search.records import Measurement


@dataclass(frozen=True)
class Comparison:
    """One method against the best of several rivals, on one task. Positive differences favor the method."""

    best_rival: str
    difference: PairedDifference
    """Paired by run."""
    relative_difference: float
    """The mean difference, as a fraction of the distance from `zero` to the task's best method."""
    is_clearly_worse: bool
    """Whether the paired interval against any of the rivals, not only the best, is below 0."""


def collect_scores(measurements: Iterable[Measurement], task: str) -> dict[str, Score]:
    """Return each method's score on `task`, with one value per run. An interval needs two runs or more."""
    by_method: dict[str, dict[int, float]] = {}
    for measurement in measurements:
        if (key := measurement.key).task == task:
            by_method.setdefault(key.method, {})[key.run] = statistics.fmean(measurement.fitnesses)
    return {
        method: Score(tuple(by_run.values()), tuple(by_run))
        for method, by_run in by_method.items()
        if len(by_run) > 1
    }


def compare_method(
    scores: Mapping[str, Score], sign: int, method: str, rivals: Sequence[str]
) -> Comparison | None:
    """`sign` is -1 for a minimized fitness. Return None if `method`, `zero` or all `rivals` lack a score."""
    scores = {
        name: Score(tuple(sign * value for value in score.by_seed), score.seeds)
        for name, score in scores.items()
    }
    rivals = [rival for rival in rivals if rival in scores]
    if not rivals or not {method, "zero"} <= scores.keys():
        return None
    means = {name: score.interval.mean for name, score in scores.items()}
    differences = {rival: scores[method].compute_difference(scores[rival]) for rival in rivals}
    best_rival = max(rivals, key=means.get)
    return Comparison(
        best_rival,
        differences[best_rival],
        differences[best_rival].mean / (max(means.values()) - means["zero"]),
        any(difference.high < 0 for difference in differences.values()),
    )
