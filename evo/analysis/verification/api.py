"""`evo.verify`."""

import math
import shlex
from collections.abc import Sequence

from evo.analysis.defaults import DEFAULT_EPISODE_COUNT
from evo.analysis.runner import AnalysisRunner, require_stored_policies, select_goals
from evo.analysis.verification.jobs import ANALYSIS_NAME, get_simulator_pair, list_verification_targets
from evo.analysis.verification.statistics import compute_verification_statistics
from evo.errors import InputError
from evo.execution.options import ExecutionOptions
from evo.results.loader import RunPath
from evo.results.run import Run
from evo.results.stored_run import Json
from evo.storage.mirror.background import update_mirror

MAX_EPISODE_COUNT = 10_000


def verify(
    run: RunPath,
    *,
    games: int = DEFAULT_EPISODE_COUNT,
    goals: str | Sequence[str] = (),
    workers: int | None = None,
    address: str | None = None,
    serial: bool = False,
    quiet: bool = False,
) -> Json:
    """Evaluate the survivors of `goals` (default: all) on the Atari environments and on the simulator.

    Each survivor plays at least `games` episodes per opponent, divided evenly among its finals policies.
    Episodes are stored in the run and never repeated. Return what `evo verify --json` prints.
    """
    run, options = Run(run), ExecutionOptions(workers, address, serial)
    if not 1 <= games <= MAX_EPISODE_COUNT:
        raise InputError(f"--games must be from 1 to {MAX_EPISODE_COUNT:,}, not {games}.")
    if (pair := get_simulator_pair(run.config)) is None:
        raise InputError(
            f"{run.location} has no simulator to verify. evo verify compares Pong's simulator with the ROM. "
            "A run on another environment, or one that learned from pixels, evaluated its finals on "
            "the real environment: `evo show` has the results."
        )
    require_stored_policies(run, "evo verify")
    requested_goals = select_goals(run, goals)
    goals = _select_scored_goals(run, requested_goals)
    episode_count = math.ceil(games / run.config.finals.seeds)
    flags = [f"--games={games}", *(f"--goal={name}" for name in requested_goals)]
    with AnalysisRunner(run, options, ["evo", "verify", str(run.path), *flags], quiet=quiet) as runner:
        targets = (target for goal in goals for row in list_verification_targets(run, goal) for target in row)
        jobs = (job for target in targets for job in target.build_jobs(runner.config, pair, episode_count))
        runner.run_jobs(ANALYSIS_NAME, jobs, "evaluating on Atari")
    update_mirror(run.path)
    return compute_verification_statistics(run, runner.results, dict.fromkeys(goals, episode_count))


def _select_scored_goals(run: Run, requested_goals: Sequence[str]) -> list[str]:
    """Return the goals that have a scored finalist. Every one of `requested_goals` must have one."""
    goals = [name for name in requested_goals or run.config.goals if list_verification_targets(run, name)]
    if goals and set(requested_goals) <= set(goals):
        return goals
    missing = "".join(f' of "{name}"' for name in requested_goals if name not in goals)
    quoted_path = shlex.quote(str(run.path))
    hint = {
        "running": "Wait for its finals.",
        "finished": f"`evo show {quoted_path}` lists the failures.",
        "failed": f"`evo show {quoted_path}` lists the failures.",
    }.get(run.status, f"Finish it with `evo resume {quoted_path}`.")
    raise InputError(
        f"{run.location} is {run.status}, and no survivor{missing} has a result in finals. {hint}"
    )
