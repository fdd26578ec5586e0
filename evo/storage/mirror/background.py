"""Keeping a mirror up to date from a thread, so that the driver never waits for the store."""

import logging
import shlex
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import IO, Self

from evo.errors import EvoError, InputError
from evo.formatting import format_duration
from evo.paths import MIRROR_DIRECTORY
from evo.storage.locking import lock_directory
from evo.storage.mirror.link import find_store
from evo.storage.mirror.store import ObjectStore, StoreError
from evo.storage.mirror.writer import MirrorConflictError, MirrorWriter
from evo.storage.run_directory import RunDirectory

SYNC_INTERVAL_SECONDS = 10.0
WARNING_INTERVAL_SECONDS = 300.0
FINAL_RETRY_SECONDS = 3600.0
"""How long a finished run waits for an unavailable store."""
INTERRUPT_TIMEOUT_SECONDS = 20.0
"""How long a stopped run waits for its last upload. Slurm and Kubernetes send SIGKILL after 30 s."""
LOCK_TIMEOUT_SECONDS = 600.0

log = logging.getLogger(__name__)


@contextmanager
def mirror_run(
    run_path: Path, store: ObjectStore | None, *, is_takeover: bool = False
) -> Iterator[Callable[[], None]]:
    """Mirror the run to `store`, if any, during the `with` block. If that succeeds, the mirror is complete.

    The driver calls the yielded function regularly. It raises EvoError once another driver has taken over.
    """
    if store is None:
        yield lambda: None
        return
    with _MirrorThread(MirrorWriter(run_path, store, is_takeover=is_takeover)) as thread:
        yield thread.raise_fatal_error


def update_mirror(run_path: Path) -> None:
    """Mirror the results of an analysis. They are safe in the run directory, so a failure only warns."""
    try:
        # A running driver mirrors them itself.
        if (store := find_store(run_path)) and not RunDirectory(run_path).has_driver():
            with _lock_mirror(run_path):
                MirrorWriter(run_path, store).upload_changes(is_running=False)
    except (StoreError, OSError) as error:
        log.warning("%s", _format_incomplete_message(run_path, error))
    except EvoError as error:
        log.warning("%s", error)


class _MirrorThread:
    def __init__(self, writer: MirrorWriter) -> None:
        self._writer = writer
        self._thread = threading.Thread(target=self._run_thread, name="evo-mirror", daemon=True)
        self._stop_event = threading.Event()
        self._is_run_finished = False
        self._fatal_error: Exception | None = None
        self._store_error: Exception | None = None
        """Why the last synchronization failed, or None if it succeeded."""
        self._outage_start_time = self._last_warning_time = 0.0

    def __enter__(self) -> Self:
        with ExitStack() as exit_stack:
            exit_stack.enter_context(_lock_mirror(self._writer.run_path))
            try:
                self._writer.acquire_claim()
            except MirrorConflictError as error:
                raise InputError(str(error)) from None
            except (StoreError, OSError) as error:
                # For a new mirror, the likely cause is a wrong URI or wrong credentials, not an outage.
                if not self._writer.is_linked:
                    raise InputError(str(error)) from None
                self._report_outage(error)
            self._lock = exit_stack.pop_all()
        self._thread.start()
        return self

    def __exit__(self, error_type: type[BaseException] | None, *_: object) -> None:
        self._is_run_finished = error_type is None
        self._stop_event.set()
        try:
            self._thread.join(None if self._is_run_finished else INTERRUPT_TIMEOUT_SECONDS)
        except KeyboardInterrupt:
            raise KeyboardInterrupt(_format_incomplete_message(self._writer.run_path, "")) from None
        finally:
            self._writer.cancellation.set()
        self.raise_fatal_error()
        if cause := "The last upload timed out." if self._thread.is_alive() else self._store_error:
            message = _format_incomplete_message(self._writer.run_path, cause)
            if self._is_run_finished:
                raise EvoError(f"The run has finished. {message}")
            log.warning("%s", message)

    def raise_fatal_error(self) -> None:
        """Raise the error that has ended the thread, such as a takeover by another driver."""
        if self._fatal_error:
            raise self._fatal_error from None

    def _run_thread(self) -> None:
        with self._lock:
            try:
                while not self._stop_event.wait(SYNC_INTERVAL_SECONDS):
                    self._try_synchronize(is_running=True)
                self._finish_mirror()
            except InputError as error:
                # Jobs have run by now, and InputError promises that nothing was changed.
                self._fatal_error = EvoError(str(error))
            except Exception as error:
                self._fatal_error = error

    def _finish_mirror(self) -> None:
        deadline = time.monotonic() + FINAL_RETRY_SECONDS
        while not self._try_synchronize(is_running=False) and self._is_run_finished:
            if time.monotonic() > deadline or self._writer.cancellation.wait(SYNC_INTERVAL_SECONDS):
                return

    def _try_synchronize(self, *, is_running: bool) -> bool:
        try:
            # A snapshot lists the store again, and so replaces any blob that is missing from it.
            self._writer.upload_changes(is_running=is_running, force_snapshot=self._is_run_finished)
        except (StoreError, OSError) as error:
            self._report_outage(error)
            return False
        if self._store_error:
            duration = format_duration(time.monotonic() - self._outage_start_time)
            log.warning("The mirror is up to date again, after a delay of %s.", duration)
        self._store_error = None
        return True

    def _report_outage(self, error: Exception) -> None:
        now = time.monotonic()
        if not self._store_error:
            self._outage_start_time = now
        if not self._store_error or now - self._last_warning_time > WARNING_INTERVAL_SECONDS:
            self._last_warning_time = now
            log.warning("The mirror is delayed, and evo keeps retrying. %s", error)
        self._store_error = error


def _lock_mirror(run_path: Path) -> IO[bytes]:
    try:
        return lock_directory(
            run_path / MIRROR_DIRECTORY,
            locked_message=f"Another process is still updating the mirror of {run_path}. Try again later.",
            timeout_seconds=LOCK_TIMEOUT_SECONDS,
        )
    except OSError as error:
        raise InputError(f"Cannot write to {run_path / MIRROR_DIRECTORY}: {error.strerror}.") from None


def _format_incomplete_message(run_path: Path, cause: object) -> str:
    return (
        f"The mirror lacks the latest results, which are in the run directory. {cause}".rstrip()
        + f"\nTo upload them: evo resume {shlex.quote(str(run_path))}"
    )
