"""The template context for stored analyses. Ties need no jobs, so every finished run has them."""

from collections.abc import Mapping

from evo.analysis.non_inferiority import format_margin
from evo.analysis.stored_results import stored_ablation, stored_cross_play
from evo.analysis.ties import find_ties
from evo.reporting.terminal.analysis import MAX_TIES, label_term
from evo.results.run import Run
from evo.results.stored_run import Json


def build_analysis_context(run: Run) -> Json:
    cross_play = stored_cross_play(run)
    if cross_play:
        cross_play["goals"] = {
            name: _add_shades(matrix, run.config.goals[name].sign)
            for name, matrix in cross_play["goals"].items()
            if matrix
        }
    players = list(cross_play["players"].values()) if cross_play else []
    ablation = stored_ablation(run) or {}
    return {
        "ablation": ablation,
        "unablated_goals": list_uncovered_goals(run, ablation),
        "label_term": label_term,
        "format_margin": format_margin,
        "ties": find_ties(run) or {},
        "max_ties": MAX_TIES,
        "cross_play": cross_play,
        "goals_without_cross_play": list_uncovered_goals(run, dict.fromkeys(run.goals, players)),
    }


def list_uncovered_goals(run: Run, entries: Mapping[str, list[Json]]) -> list[str]:
    """Return the goals of a finished run that lack `entries`, or lack them for a scored survivor."""
    uncovered = []
    for name, goal in run.goals.items() if run.status == "finished" else ():
        scored_ids = {survivor["id"] for survivor in goal["survivors"] if survivor["mean"] is not None}
        if goal["survivors"] and (
            name not in entries or scored_ids - {entry["id"] for entry in entries[name]}
        ):
            uncovered.append(name)
    return uncovered


def _add_shades(matrix: Json, sign: int) -> Json:
    """Add to each score a `shade` from 0, for the worst in `matrix`, to 1, for the best."""
    scores = [score for row in matrix.values() for score in row.values() if score["mean"] is not None]
    signed_means = [sign * score["mean"] for score in scores]
    worst, best = min(signed_means, default=0), max(signed_means, default=0)
    for score, signed_mean in zip(scores, signed_means, strict=True):
        score["shade"] = (signed_mean - worst) / (best - worst or 1)
    return matrix
