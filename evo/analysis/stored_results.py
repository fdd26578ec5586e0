"""The latest results of `evo analyze`, stored beside its jobs. Reading them executes nothing."""

import json
from pathlib import Path

from evo.errors import EvoError
from evo.results.loader import RunPath, ensure_search_run
from evo.results.run import Run
from evo.results.stored_run import Json
from evo.storage.atomic_files import write_atomically

ABLATION, CROSS_PLAY = "ablation", "cross-play"


def stored_ablation(run: RunPath) -> Json | None:
    """Return, for each analyzed goal, the latest ablation of each survivor and then of each earlier one.

    docs/analysis.md lists the keys.
    """
    run = ensure_search_run(run)
    latest: dict[str, dict[str, Json]] = {}
    for results in _read_history(run, ABLATION):
        for goal, ablations in results.items():
            latest.setdefault(goal, {}).update({ablation["id"]: ablation for ablation in ablations})
    return {
        goal: [
            latest[goal][target.name] for target in run.list_finalists(goal) if target.name in latest[goal]
        ]
        for goal in run.config.goals
        if goal in latest
    } or None


def stored_cross_play(run: RunPath) -> Json | None:
    """Return the latest cross-play: `goals[goal][player][opponent]` is a score. See docs/analysis.md."""
    return next(reversed(_read_history(ensure_search_run(run), CROSS_PLAY)), None)


def store_ablation(run: Run, ablations: Json) -> None:
    """Replace the stored results of the goals in `ablations`, and keep those of the other goals."""
    merged = (_read_results(run, ABLATION, run.extension_index) or {}) | ablations
    store_analysis_results(run, ABLATION, {goal: merged[goal] for goal in run.config.goals if goal in merged})


def store_analysis_results(run: Run, analysis_name: str, results: Json) -> None:
    path = _get_results_path(run, analysis_name, run.extension_index)
    # Skip an unchanged file, so that a completed analysis can be repeated on a read-only run directory.
    if _read_results(run, analysis_name, run.extension_index) == results:
        return
    with run.get_analysis_directory(analysis_name).acquire_lock():
        write_results_file(path, json.dumps(results, allow_nan=False).encode())


def write_results_file(path: Path, content: bytes) -> None:
    try:
        write_atomically(path, content)
    except OSError as error:
        raise EvoError(f"Cannot write to {path}: {error.strerror}. No finished job is lost.") from None


def _read_history(run: Run, analysis_name: str) -> list[Json]:
    """Return the results from before each extension and after the last, oldest first."""
    history = (_read_results(run, analysis_name, index) for index in range(1, run.extension_index + 1))
    return list(filter(None, history))


def _read_results(run: Run, analysis_name: str, extension_index: int) -> Json | None:
    # A corrupt file counts as missing: the next analysis rebuilds it from the journal.
    try:
        results = json.loads(_get_results_path(run, analysis_name, extension_index).read_bytes())
    except (OSError, ValueError):
        return None
    return results if results and isinstance(results, dict) else None


def _get_results_path(run: Run, analysis_name: str, extension_index: int) -> Path:
    return run.get_analysis_directory(analysis_name).path / f"findings-{extension_index}.json"
