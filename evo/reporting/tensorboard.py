"""TensorBoard logs of a search or a study, with one directory per candidate, baseline or learner."""

import hashlib
import logging
import os
import re
import time
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from itertools import islice
from pathlib import Path

from evo.errors import EvoError
from evo.results.loader import RunPath, ensure_run
from evo.results.run import Run
from evo.results.search_tables import list_finals_scores
from evo.results.stored_run import Json
from evo.results.study import Study
from evo.storage.records import Record
from workers.feedback.episode_statistics import EVALUATION, TRAINING

log = logging.getLogger(__name__)

LOG_DIRECTORY = "tensorboard"
EVENT_FILE_TEMPLATE = "events.out.tfevents.{}.evo"
VERSION_DIGITS = 10
MIN_UPDATE_INTERVAL_SECONDS = 10.0
MAX_UPDATE_TIME_FRACTION = 0.02
"""An update reads the whole journal, so updates become less frequent as a run grows."""
MAX_LOGGED_CANDIDATES = 10
"""Per goal. TensorBoard cannot display thousands of runs."""
MAX_NAME_LENGTH = 40

LogPoint = tuple[str, int, float | str]
"""(tag, step, scalar or text)"""
LogEntry = tuple[str, LogPoint]
"""(TensorBoard run name, point)"""


class LiveTensorBoardWriter:
    """Keeps the logs of a running run up to date, in a bounded fraction of the driver's time."""

    def __init__(self, path: Path) -> None:
        self._path = path
        self._next_write_time = time.monotonic() + MIN_UPDATE_INTERVAL_SECONDS
        self._has_new_records = self._has_warned = False

    def observe_records(self, records: Sequence[Record]) -> None:
        self._has_new_records = self._has_new_records or bool(records)
        if self._has_new_records and (start_time := time.monotonic()) >= self._next_write_time:
            self._has_new_records = False
            self.write_logs(self._path)
            interval = (time.monotonic() - start_time) / MAX_UPDATE_TIME_FRACTION
            self._next_write_time = start_time + max(interval, MIN_UPDATE_INTERVAL_SECONDS)

    def write_logs(self, run: RunPath) -> None:
        try:
            write_tensorboard(run)
        except EvoError as error:
            # `evo tensorboard` can write the logs later, so their failure must not fail the run.
            if not self._has_warned:
                log.warning("%s", error)
            self._has_warned = True


def write_tensorboard(run: RunPath) -> Path:
    """Update the run's TensorBoard logs and return their directory. Files that evo did not write are kept.

    The logs are a function of the journal, so no interruption can leave a gap or a duplicate in them.
    """
    run, logs = ensure_run(run), defaultdict(list)
    run.check_writable()
    for name, point in (
        _iterate_study_entries(run) if isinstance(run, Study) else _iterate_search_entries(run)
    ):
        logs[name].append(point)
    root = run.path / LOG_DIRECTORY
    try:
        root.mkdir(exist_ok=True)
        stale_paths = set(root.glob(f"*/{EVENT_FILE_TEMPLATE.format('*')}"))
        for name, points in logs.items():
            stale_paths -= _update_event_files(root / _to_directory_name(name), points)
        for path in stale_paths:
            path.unlink(missing_ok=True)
            with suppress(OSError):
                path.parent.rmdir()
    except OSError as error:
        raise EvoError(
            f"Cannot write TensorBoard logs to {error.filename or root}: {error.strerror}."
        ) from None
    return root


def _update_event_files(directory: Path, points: Iterable[LogPoint]) -> set[Path]:
    """Make `points` the content of the newest event file, and return the paths of all its versions.

    A running TensorBoard loads a new file only if its name sorts last and the previous file still exists.
    So each change of content is a new version, and earlier versions are emptied.
    """
    from evo.reporting.event_files import write_events

    directory.mkdir(exist_ok=True)
    # `evo tensorboard` may run beside the driver.
    partial_path = directory / f"partial-{os.getpid()}.evo"
    write_events(partial_path, points)
    paths = sorted(directory.glob(EVENT_FILE_TEMPLATE.format("[0-9]" * VERSION_DIGITS)))
    if paths and paths[-1].read_bytes() == partial_path.read_bytes():
        partial_path.unlink()
    else:
        version = int(paths[-1].name.split(".")[-2]) + 1 if paths else 0
        paths.append(
            partial_path.replace(directory / EVENT_FILE_TEMPLATE.format(f"{version:0{VERSION_DIGITS}}"))
        )
    for path in paths[:-1]:
        os.truncate(path, 0)
    return set(paths)


def _to_directory_name(name: str) -> str:
    sanitized = re.sub(r"[^\w-]+", "_", name)[:MAX_NAME_LENGTH]
    return name if sanitized == name else f"{sanitized}-{hashlib.sha256(name.encode()).hexdigest()[:8]}"


def _iterate_search_entries(run: Run) -> Iterator[LogEntry]:
    config = run.config
    for score in list_finals_scores(run.goals):
        curve = score.get("curve", [])
        if score["reward"] is None:
            # An untrained baseline is drawn as a horizontal line.
            curve = [
                {**point, "steps": steps} for point in curve for steps in (0, config.search.total_timesteps)
            ]
        elif score["role"] == "control":
            yield score["id"], (f"{score['goal']}/reward", 0, score["reward"])
        yield from _iterate_curve_entries(score["id"], f"{score['goal']}/finals", curve)
    for goal in config.goals:
        yield from _iterate_best_so_far(run, goal)
        for candidate, _, _ in islice(
            run.population.list_best_candidates(goal), max(MAX_LOGGED_CANDIDATES, config.search.top)
        ):
            yield candidate.id, (f"{goal}/reward", 0, candidate.reward)
            for _, decision in candidate.rung_decisions:
                if decision.goal == goal and decision.fitness is not None:
                    yield (
                        candidate.id,
                        (f"{goal}/search", config.search.rungs[decision.rung].steps, decision.fitness),
                    )


def _iterate_best_so_far(run: Run, goal: str) -> Iterator[LogEntry]:
    """Yield, for each rung, the best search score among the first n candidates, with n as the step."""
    sign, candidate_count = run.config.goals[goal].sign, len(run.population.candidates)
    for rung, ranked_scores in enumerate(run.population.ranked_scores[goal], 1):
        # The last point of a live run would move in every round, and each move is a new event file.
        best_costs = (
            {candidate_count: ranked_scores[0].cost} if ranked_scores and run.status != "running" else {}
        )
        oldest_index = candidate_count
        # Scores are sorted best first, so one that is older than all before it was once the best so far.
        for ranked in ranked_scores:
            if ranked.creation_index < oldest_index:
                oldest_index = ranked.creation_index
                best_costs[oldest_index + 1] = ranked.cost
        for count, cost in sorted(best_costs.items()):
            yield "search", (f"{goal}/best_at_rung_{rung}", count, -sign * cost)


def _iterate_study_entries(study: Study) -> Iterator[LogEntry]:
    for label, learner in study.learners.items():
        yield label, ("trainer", 0, learner["trainer"])
        yield from _iterate_curve_entries(label, f"{TRAINING}/fitness", learner["curve"])
        if learner[EVALUATION]:
            yield from _iterate_curve_entries(
                label, f"{EVALUATION}/fitness", [{**learner[EVALUATION], "steps": learner["steps"]}]
            )


def _iterate_curve_entries(name: str, tag: str, curve: Iterable[Json]) -> Iterator[LogEntry]:
    for point in curve:
        for key, suffix in [("mean", ""), ("low", "_low"), ("high", "_high")]:
            yield name, (tag + suffix, point["steps"], point[key])
