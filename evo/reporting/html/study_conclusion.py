"""The headline of a study's report: which learner leads, if the trials distinguish one."""

from collections.abc import Sequence
from typing import NamedTuple

from evo import formatting
from evo.reporting.html.text_formatting import format_bounds, join_names
from evo.results.score import Score
from evo.results.stored_run import Json


class StudyConclusion(NamedTuple):
    headline: str
    detail: str


def build_study_conclusion(learners: Sequence[Json], direction: str | None) -> StudyConclusion:
    """Summarize the scored `learners` of one teacher. They share seeds, so their trials are paired."""
    if len(learners) == 1:
        (learner,) = learners
        return StudyConclusion(
            f"{learner['label']} scores {formatting.format_fitness(learner['mean'])}",
            _describe_interval(learner),
        )
    if direction is None:
        return _describe_range(learners)
    return _describe_leader(learners, sign=1 if direction == "maximize" else -1)


def _describe_leader(learners: Sequence[Json], sign: int) -> StudyConclusion:
    best, *others = sorted(learners, key=lambda learner: -sign * learner["mean"])
    tied_labels = [other["label"] for other in others if not _are_distinguishable(best, other)]
    worse_labels = [other["label"] for other in others if other["label"] not in tied_labels]
    best_mean = formatting.format_fitness(best["mean"])
    if not tied_labels:
        return StudyConclusion(
            f"{best['label']} leads with {best_mean}",
            f"{_describe_interval(best)} Better than {join_names(worse_labels)}.",
        )
    detail = (
        f"The best mean is {best_mean}. {best['label']} is not distinguishable from {join_names(tied_labels)}"
    )
    if worse_labels:
        detail += f", and is better than {join_names(worse_labels)}"
    return StudyConclusion("No clear leader", f"{detail}.")


def _describe_range(learners: Sequence[Json]) -> StudyConclusion:
    lowest, *_, highest = sorted(learners, key=lambda learner: learner["mean"])
    lowest_mean, highest_mean = (
        formatting.format_fitness(lowest["mean"]),
        formatting.format_fitness(highest["mean"]),
    )
    verdict = "distinguishable" if _are_distinguishable(lowest, highest) else "not distinguishable"
    return StudyConclusion(
        f"Every learner scores {lowest_mean}"
        if lowest_mean == highest_mean
        else f"Means range from {lowest_mean} to {highest_mean}",
        f"{lowest['label']} ({lowest_mean}) and {highest['label']} ({highest_mean}) are {verdict}. "
        "No leader is named, because study.direction does not say whether higher or lower is better.",
    )


def _describe_interval(learner: Json) -> str:
    return f"Its 95% interval is {format_bounds(learner)}."


def _are_distinguishable(first: Json, second: Json) -> bool:
    return Score(tuple(first["by_seed"])).compute_difference(Score(tuple(second["by_seed"]))).is_significant
