"""Preparing a run directory for a new driver: reporting and discarding whatever is corrupt or outdated."""

import logging

from evo.execution.artifacts import list_permanent_digests
from evo.storage.blobs import CorruptBlobError
from evo.storage.journal import drop_corrupt_lines
from evo.storage.records import StartRecord
from evo.storage.run_directory import RunDirectory, RunState
from workers.provenance import CHECKPOINT_FORMAT_KEY, format_version_differences

log = logging.getLogger(__name__)


def is_intact(directory: RunDirectory, state: RunState) -> bool:
    return not state.corruption and not _find_corrupt_artifacts(directory, state)


def discard_corrupt_results(directory: RunDirectory, state: RunState) -> None:
    """Remove from `state` each result with a corrupt artifact. Replaying the plan resubmits those jobs."""
    for message in state.corruption:
        log.warning("%s. Its content is recomputed.", message)
    for key, message in _find_corrupt_artifacts(directory, state).items():
        log.warning("%s. Job %s runs again to recompute it.", message, key)
        del state.results[key]


def clean_run_directory(directory: RunDirectory, state: RunState, start: StartRecord) -> None:
    """Delete incompatible checkpoints and corrupt journal lines.

    Call this just before appending `start`: without its corrupt lines, a journal may look finished.
    """
    if state.starts:
        previous, current = _get_provenance(state.starts[-1]), _get_provenance(start)
        if changes := format_version_differences(current, previous):
            log.warning("This run was made with %s. The change may affect later results.", changes)
        # A plug-in defines the format of its own checkpoints, and its correction may be to that format.
        if previous[CHECKPOINT_FORMAT_KEY] != current[CHECKPOINT_FORMAT_KEY] or state.has_new_plugin:
            directory.blobs.retain_only(list_permanent_digests(state.results.values()))
    if state.corruption and directory.journal.exists():
        drop_corrupt_lines(directory.journal)


def _find_corrupt_artifacts(directory: RunDirectory, state: RunState) -> dict[str, str]:
    """Return an error message for each job that has a missing or corrupt artifact, by job key."""
    messages = {}
    for key, result in state.results.items():
        try:
            for digest in list_permanent_digests([result]):
                directory.blobs.get(digest)
        except CorruptBlobError as error:
            messages[key] = str(error)
    return messages


def _get_provenance(start: StartRecord) -> dict[str, str]:
    # 0.3.0 wrote checkpoint format 1 without recording it.
    return {CHECKPOINT_FORMAT_KEY: "1", **start.provenance}
