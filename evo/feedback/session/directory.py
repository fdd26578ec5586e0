"""Naming, finding and locking session directories."""

import os
import re
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from evo.errors import InputError
from evo.paths import ENCODER_FILE, LOCK_FILE, PARTIAL_SUFFIX, RECORDING_FILE
from evo.storage.default_directories import find_unused_directory
from evo.storage.locking import is_locked, lock_directory
from evo.storage.recording import Transcript, read_transcript

# Files that an interrupted start can leave behind before the recording exists.
_STARTUP_FILES = {LOCK_FILE, ENCODER_FILE, ENCODER_FILE + PARTIAL_SUFFIX, RECORDING_FILE + PARTIAL_SUFFIX}


def choose_default_directory(task: str) -> Path:
    return find_unused_directory(_get_default_name(task))


def find_earlier_session(task: str) -> tuple[Path, Transcript] | None:
    """Return the stopped, non-empty session of `task` that was last written to in a default directory."""
    paths = choose_default_directory(task).parent.glob(f"{_get_default_name(task)}*/{RECORDING_FILE}")
    for path in sorted(filter(os.path.isfile, paths), key=os.path.getmtime, reverse=True):
        with suppress(InputError, OSError):
            transcript = read_transcript(path)
            is_same_task = os.path.normpath(transcript.header.task) == os.path.normpath(task)
            if is_same_task and transcript.steps and not is_locked(path.parent):
                return path.parent, transcript
    return None


@contextmanager
def lock_session_directory(directory: Path) -> Iterator[None]:
    """Lock `directory`. If the session fails before it records, remove a directory created here."""
    locked_message = f"Another `evo teach` is using {directory}. Stop it, or choose another --out."
    try:
        existed = directory.exists()
        if existed and not (directory / RECORDING_FILE).is_file() and _has_unrelated_files(directory):
            raise InputError(f"{directory} is already in use, and holds no session. Choose another --out.")
        lock = lock_directory(directory, locked_message=locked_message)
    except OSError as error:
        raise InputError(f"Cannot write to {directory}: {error.strerror}. Choose another --out.") from None
    with lock:
        try:
            yield
        finally:
            if not (directory / RECORDING_FILE).exists():
                (directory / LOCK_FILE).unlink(missing_ok=True)
                if not existed and directory.exists() and not any(directory.iterdir()):
                    directory.rmdir()


def _get_default_name(task: str) -> str:
    return re.sub(r"\W", "-", Path(task).stem.lower()[-60:]) + "-lesson"


def _has_unrelated_files(directory: Path) -> bool:
    return directory.is_file() or bool({path.name for path in directory.iterdir()} - _STARTUP_FILES)
