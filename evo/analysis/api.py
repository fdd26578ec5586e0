"""`evo.analyze`."""

from collections.abc import Sequence

from evo.analysis.ablation import run_ablations
from evo.analysis.cross_play import run_cross_play
from evo.analysis.defaults import DEFAULT_TOLERANCE
from evo.analysis.runner import (
    AnalysisRunner,
    format_flags,
    require_finished_search,
    require_stored_policies,
    select_goals,
    validate_seed_count,
)
from evo.analysis.stored_results import CROSS_PLAY, store_ablation, store_analysis_results, stored_ablation
from evo.analysis.ties import find_ties
from evo.errors import InputError
from evo.execution.options import ExecutionOptions
from evo.results.loader import RunPath
from evo.results.run import Run
from evo.results.stored_run import Json
from evo.storage.mirror.background import update_mirror
from workers.environments.interface import NO_OPPONENT
from workers.learners.function.settings import FunctionAlgorithm


def analyze(
    run: RunPath,
    *,
    ablate: bool = False,
    cross_play: bool = False,
    goals: str | Sequence[str] = (),
    seeds: int | None = None,
    tolerance: float = DEFAULT_TOLERANCE,
    workers: int | None = None,
    address: str | None = None,
    serial: bool = False,
    quiet: bool = False,
) -> Json:
    """Return what `evo analyze --json` prints. With neither `ablate` nor `cross_play`, run both.

    Each ablated reward is trained on `seeds` seeds (default: `finals.seeds`). It is non-inferior if it loses
    at most the fraction `tolerance` of the survivor's gain over the zero reward.
    """
    run, options = Run(run), ExecutionOptions(workers, address, serial)
    requested_goals = select_goals(run, goals)
    _validate_arguments(run, seeds, tolerance)
    flag_values = {
        "--ablate": ablate,
        "--cross-play": cross_play,
        "--seeds": seeds,
        "--tolerance": None if tolerance == DEFAULT_TOLERANCE else str(tolerance),
    }
    flags = format_flags(flag_values, options, requested_goals)
    runner = AnalysisRunner(run, options, ["evo", "analyze", str(run.path), *flags], quiet=quiet)
    is_single_agent = list(runner.config.environment.describe().opponents) == [NO_OPPONENT]
    if cross_play and is_single_agent:
        raise InputError(
            f"--cross-play needs two agents, but the environment of {run.path} is single-agent. Use --ablate."
        )

    if cross_play:
        require_stored_policies(run, "--cross-play")
    has_cross_play = not (is_single_agent or isinstance(run.config.learner, FunctionAlgorithm))

    goals = requested_goals or list(run.goals)
    results: Json = {"ablation": None, "ties": None, "cross_play": None}
    with runner:
        # Cross-play runs first because it trains nothing, and so finishes much sooner.
        if cross_play or (has_cross_play and not ablate):
            results["cross_play"] = _run_and_store_cross_play(runner, goals)
        if ablate or not cross_play:
            results["ablation"] = _run_and_store_ablations(
                runner, goals, seeds or run.config.finals.seeds, tolerance
            )
            results["ties"] = {goal: ties for goal, ties in (find_ties(run) or {}).items() if goal in goals}
    update_mirror(run.path)
    return results


def _validate_arguments(run: Run, seed_count: int | None, tolerance: float) -> None:
    validate_seed_count(seed_count)
    if not 0 <= tolerance <= 1:
        raise InputError(
            f"--tolerance must be a fraction from 0 to 1, such as {DEFAULT_TOLERANCE}, not {tolerance}."
        )
    require_finished_search(run, "evo analyze")


def _run_and_store_ablations(
    runner: AnalysisRunner, goals: list[str], seed_count: int, tolerance: float
) -> Json:
    ablations = run_ablations(runner, goals, seed_count=seed_count, tolerance=tolerance)
    store_ablation(runner.run, ablations)
    with_earlier_survivors = stored_ablation(runner.run) or ablations
    return {goal: with_earlier_survivors[goal] for goal in goals}


def _run_and_store_cross_play(runner: AnalysisRunner, goals: list[str]) -> Json:
    """Store the results of all players so far, and return only those of the players of `goals`."""
    results = run_cross_play(runner, goals)
    store_analysis_results(runner.run, CROSS_PLAY, results)
    labels = {label for label, player in results["players"].items() if set(player["goals"]) & set(goals)}
    matrices = {
        goal: {label: row for label, row in results["goals"][goal].items() if label in labels}
        for goal in goals
    }
    return {**results, "goals": matrices}
