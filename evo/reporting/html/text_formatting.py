"""The sentences and number formats of the HTML report."""

from collections.abc import Iterable
from typing import Literal, NamedTuple

from evo import formatting
from evo.reporting.messages import extract_cause
from evo.results.stored_run import Json
from evo.search.finals import STANDARD_BASELINE
from workers.formulas.formula import Formula
from workers.formulas.parsing import parse

Tone = Literal["good", "neutral", "bad", "pending"]
VERDICT_STYLES: dict[str, tuple[str, Tone]] = {
    "worse": ("Worse than", "bad"),
    "not distinguishable": ("Not distinguishable from", "neutral"),
    "better": ("Better than", "good"),
}
"""The phrase and CSS class of each verdict, least favorable first."""


class Conclusion(NamedTuple):
    tone: Tone
    headline: str
    detail: str = ""


def build_conclusion(survivor: Json, baselines: Json) -> Conclusion:
    """Summarize a survivor's finals. The headline is its least favorable comparison with a baseline."""
    if "failure" in survivor:
        return Conclusion("bad", "Failed in finals", f"The cause: {extract_cause(survivor['failure'])}.")
    comparisons = {name: entry for name, entry in survivor["versus"].items() if name in baselines}
    if not baselines and survivor["mean"] is not None:
        score = f"It scores {formatting.format_fitness(survivor['mean'])} ({format_bounds(survivor)})."
        return Conclusion("neutral", "No baseline to compare with", score)
    if not comparisons:
        return Conclusion("pending", "No result yet", "Finals have not compared it with any baseline.")
    groups = [
        (phrase, tone, names)
        for verdict, (phrase, tone) in VERDICT_STYLES.items()
        if (names := [name for name in comparisons if comparisons[name]["verdict"] == verdict])
    ]
    headline, *others = (f"{phrase} {_join_baseline_names(names)}" for phrase, _, names in groups)
    tone, missing = groups[0][1], [name for name in baselines if name not in comparisons]
    if missing:
        others.append(f"No score to compare with for {_join_baseline_names(missing)}")
        tone = "pending" if tone == "good" else tone
    elif tone == "good":
        headline = "Better than every baseline"
    if STANDARD_BASELINE in comparisons:
        others.insert(0, _describe_difference_from_standard(survivor, baselines[STANDARD_BASELINE]))
    return Conclusion(tone, headline, " ".join(f"{sentence}." for sentence in others))


def build_goal_conclusion(goal: Json) -> Conclusion:
    """Return the tone and headline of an entry of `Run.goals`."""
    if goal["survivors"] and goal["diagnosis"]:
        return Conclusion("bad", goal["diagnosis"]["headline"])
    if goal["survivors"]:
        return build_conclusion(goal["survivors"][0], goal["controls"])
    if "leader" not in goal:
        return Conclusion("bad", "No survivor")
    return Conclusion("pending", "No result yet" if goal["leader"] else "No scores")


def format_signed(value: float) -> str:
    return f"{'+' * (value > 0)}{formatting.format_fitness(value)}"


def format_bounds(score: Json, with_signs: bool = False) -> str:
    return " to ".join(
        map(format_signed if with_signs else formatting.format_fitness, [score["low"], score["high"]])
    )


def join_names(names: Iterable[str]) -> str:
    *leading, last = names
    return f"{', '.join(leading)} and {last}" if leading else last


def split_terms(reward: str) -> list[str]:
    """Return each term of `reward` as a separate formula."""
    return [str(Formula((term,))) for term in parse(reward).terms] or ["0"]


def _join_baseline_names(names: list[str]) -> str:
    return join_names("the standard reward" if name == STANDARD_BASELINE else name for name in names)


def _describe_difference_from_standard(survivor: Json, standard: Json) -> str:
    difference = survivor["versus"][STANDARD_BASELINE]
    qualifier = "" if survivor.get("seeds") == standard.get("seeds") else " on the seeds that both have"
    return (
        f"It scores {formatting.format_fitness(survivor['mean'])} to the standard reward's "
        f"{formatting.format_fitness(standard['mean'])}, a "
        f"difference of {format_signed(difference['mean'])}{qualifier} "
        f"({100 * difference['confidence_level']:.3g}% interval {format_bounds(difference, with_signs=True)})"
    )
