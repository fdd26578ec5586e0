"""Non-inferiority tests: a reward is "as good" only if the interval excludes a loss beyond the margin."""

from dataclasses import dataclass
from typing import Literal, Self

from evo import formatting
from evo.results.finals import FinalsResult, GoalResults
from evo.results.score import PairedDifference, Score
from evo.results.stored_run import Json
from evo.search.finals import ZERO_BASELINE
from workers.jobs.baselines import BASELINES

NonInferiorityVerdict = Literal["as good", "better", "worse", "unclear", "failed"]
MARGIN_BASELINES = (ZERO_BASELINE, *BASELINES)
"""A gain is measured over the first of these that `finals.baselines` includes."""


@dataclass(frozen=True)
class Margin:
    """The largest acceptable loss of fitness: `tolerance` times a survivor's gain over `baseline`."""

    tolerance: float
    value: float
    baseline: str
    unscored_name: str | None
    """The survivor or baseline without a finals score, if any. The gain is then unknown and `value` is 0."""

    def to_json(self) -> Json:
        return {
            "tolerance": self.tolerance,
            "allowance": self.value,
            "gain_over": self.baseline,
            "unscored": self.unscored_name,
        }


@dataclass(frozen=True)
class NonInferiorityResult:
    score: Score
    verdict: NonInferiorityVerdict
    difference: PairedDifference | None = None
    """`score` minus the reference. None if either has failed."""
    failure: str | None = None

    @classmethod
    def from_scores(cls, score: Score, reference: Score, *, sign: int, margin: float) -> Self:
        """Test `score` against `reference`, paired by seed. `sign` is -1 if lower is better."""
        if failure := score.failure or reference.failure:
            return cls(score, "failed", failure=failure)
        difference = score.compute_difference(reference)
        return cls(score, _classify_difference(difference, sign, margin), difference)

    def to_json(self) -> Json:
        detail = {"difference": self.difference.to_json()} if self.difference else {"failure": self.failure}
        return {**self.score.to_json(), **detail, "verdict": self.verdict}


def compute_margin(survivor: FinalsResult, goal_results: GoalResults, tolerance: float) -> Margin:
    name = next((name for name in MARGIN_BASELINES if name in goal_results.baselines), None)
    if name is None:
        return Margin(tolerance, 0.0, ZERO_BASELINE, ZERO_BASELINE)
    baseline = goal_results.baselines[name]
    for result in (survivor, baseline):
        if not result.score.has_values:
            return Margin(tolerance, 0.0, name, result.target.name)
    gain = survivor.goal.sign * (survivor.score.interval.mean - baseline.score.interval.mean)
    return Margin(tolerance, tolerance * max(gain, 0.0), name, None)


def format_margin(analysis: Json) -> str:
    """Describe the margin of a stored ablation or of a goal's ties."""
    if unscored_name := analysis.get("unscored"):
        return f"Allowance: 0, as {unscored_name} has no score in finals to measure a gain by."
    return (
        f"Allowance (non-inferiority margin): {formatting.format_fitness(analysis['allowance'])}, "
        f"{100 * analysis['tolerance']:g}% of the survivor's gain "
        f"over {analysis.get('gain_over', ZERO_BASELINE)}."
    )


def _classify_difference(difference: PairedDifference, sign: int, margin: float) -> NonInferiorityVerdict:
    worst, best = sorted([sign * difference.low, sign * difference.high])
    if worst > 0 and best > margin:
        return "better"
    if worst >= -margin:
        return "as good"
    return "worse" if best < 0 else "unclear"
