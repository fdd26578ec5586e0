"""The exclusive lock of a run directory or a session directory.

It is an `flock` on the directory's lock file, so the operating system releases it however the process ends.
"""

import fcntl
import os
import time
from pathlib import Path
from typing import IO

from evo.errors import InputError
from evo.paths import LOCK_FILE

# `is_locked` holds a shared lock for an instant, which must not make a writer fail.
LOCK_TIMEOUT_SECONDS = 0.5
RETRY_INTERVAL_SECONDS = 0.02


def lock_directory(
    directory: Path, *, locked_message: str, timeout_seconds: float = LOCK_TIMEOUT_SECONDS
) -> IO[bytes]:
    """Create `directory` if needed, lock it, and return the lock file. Closing that file releases the lock.

    Raise `InputError(locked_message)` if another process holds the lock for `timeout_seconds`, and OSError if
    `directory` is not writable. The holder may delete the lock file before closing it.
    """
    deadline = time.monotonic() + timeout_seconds
    while True:
        directory.mkdir(parents=True, exist_ok=True)
        file = (directory / LOCK_FILE).open("ab")
        # A lock on a file that its previous holder has just deleted would exclude nobody.
        if _try_lock(file, fcntl.LOCK_EX) and os.fstat(file.fileno()).st_nlink:
            return file
        file.close()
        if time.monotonic() > deadline:
            raise InputError(locked_message)
        time.sleep(RETRY_INTERVAL_SECONDS)


def is_locked(directory: Path) -> bool:
    try:
        with (directory / LOCK_FILE).open("rb") as file:
            return not _try_lock(file, fcntl.LOCK_SH)
    except FileNotFoundError:
        return False


def _try_lock(file: IO[bytes], operation: int) -> bool:
    try:
        fcntl.flock(file, operation | fcntl.LOCK_NB)
    except BlockingIOError:
        return False
    return True
