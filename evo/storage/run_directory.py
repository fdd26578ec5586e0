"""A run directory, and the run state that is reconstructed from its header and journal."""

import dataclasses
import hashlib
import json
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from typing import IO, Any

from evo.errors import EvoError, InputError
from evo.paths import (
    BLOB_DIRECTORY,
    HEADER_FILE,
    JOURNAL_FILE,
    LOCK_FILE,
    PARTIAL_SUFFIX,
    RECORDING_FILE,
    PathName,
    expand_home,
    is_uri,
)
from evo.plans import Decision, JobResult
from evo.storage.atomic_files import write_atomically
from evo.storage.blobs import BlobStore
from evo.storage.journal import read_journal
from evo.storage.locking import is_locked, lock_directory
from evo.storage.migrations import migrate_config
from evo.storage.records import FORMAT, CompletionRecord, DecisionRecord, RunHeader, StartRecord, StopRecord


@dataclass
class RunState:
    header: RunHeader
    starts: list[StartRecord] = field(default_factory=list)
    decisions: list[Decision] = field(default_factory=list)
    """The decisions before the first missing one. The plan derives the rest from the results again."""
    results: dict[str, JobResult] = field(default_factory=dict)
    stop: StopRecord | None = None
    """How the last driver exited, or None if it was killed or is still running."""
    wall_seconds: float = 0.0
    corruption: list[str] = field(default_factory=list)

    @property
    def is_finished(self) -> bool:
        return (
            self.stop is not None
            and self.stop.error is None
            and [start.header for start in self.starts[-1:]] == [self.header]
        )

    @property
    def has_new_plugin(self) -> bool:
        """Whether the header's plug-in differs from the one that the last driver used."""
        return any(start.header.plugin != self.header.plugin for start in self.starts[-1:])

    def discard_results(self, keys: Iterable[str]) -> None:
        for key in keys:
            self.results.pop(key, None)


class RunDirectory:
    def __init__(self, path: PathName) -> None:
        if is_uri(path):  # The message omits the URI, which may contain credentials.
            raise InputError("This needs a local run directory, not a URI. See `evo resume URI --out DIR`.")
        self.path = expand_home(path)
        self.journal = self.path / JOURNAL_FILE
        self.blobs = BlobStore(self.path / BLOB_DIRECTORY)

    def check_empty(self) -> None:
        ignored_names = {LOCK_FILE, HEADER_FILE + PARTIAL_SUFFIX}
        names = {entry.name for entry in self.path.iterdir()} if self.path.is_dir() else set()
        if self.path.is_file() or names - ignored_names:
            advice = f"Continue it with `evo resume {self.path}`, or choose" if self.is_run() else "Choose"
            raise InputError(f"{self.path} is already in use. {advice} another --out.")

    def remove_metadata(self) -> None:
        """Delete the header and the lock file, which empties a directory in which no job has run."""
        for name in (HEADER_FILE, LOCK_FILE):
            (self.path / name).unlink(missing_ok=True)

    def check_is_run(self) -> None:
        if not self.is_run():
            if (self.path / RECORDING_FILE).is_file():
                raise InputError(
                    f"{self.path} is a feedback session, not a run. `evo run` its study.yaml to replay it."
                )
            raise InputError(
                f"{self.path} is not a run directory: it has no {HEADER_FILE}. `evo run` creates one."
            )

    def acquire_lock(self) -> IO[bytes]:
        """Exclude other drivers until the returned file is closed. Use it in a `with` statement."""
        locked_message = f"Another driver is running {self.path}. Watch it with `evo show`."
        try:
            return lock_directory(self.path, locked_message=locked_message)
        except OSError as error:
            raise self._create_write_error(error) from None

    def has_driver(self) -> bool:
        return is_locked(self.path)

    def write_header(self, header: RunHeader) -> None:
        fields = dataclasses.asdict(header)
        text = json.dumps({**fields, "checksum": _compute_checksum(fields)}, indent=1)
        try:
            write_atomically(self.path / HEADER_FILE, text.encode())
        except OSError as error:
            raise self._create_write_error(error) from None

    def read_config(self) -> dict[str, Any]:
        """Return the stored config. The journal is read only if the header is corrupt."""
        self.check_is_run()
        with self._translate_read_errors():
            return (self._read_header() or self._replay_journal().header).config

    def read_state(self) -> RunState:
        self.check_is_run()
        with self._translate_read_errors():
            return self._replay_journal()

    @contextmanager
    def _translate_read_errors(self) -> Iterator[None]:
        try:
            yield
        except OSError as error:
            raise InputError(f"Cannot read {error.filename or self.path}: {error.strerror}.") from None

    def _replay_journal(self) -> RunState:
        header = self._read_header()
        state = RunState(header or RunHeader(FORMAT, {}, []))
        for record in read_journal(self.journal):
            match record:
                case CompletionRecord():
                    state.results[record.result.key] = record.result
                    state.wall_seconds = record.wall_seconds
                case DecisionRecord() if record.number <= len(state.decisions):
                    # A repeated decision number invalidates that decision and all later ones.
                    state.decisions[record.number :] = [record.decision]
                case StartRecord():
                    self._check_format(record.header.format)
                    state.starts.append(dataclasses.replace(record, header=_migrate_header(record.header)))
                    state.stop = None
                    state.discard_results(record.discarded_keys)
                case StopRecord():
                    state.stop, state.wall_seconds = record, record.wall_seconds
                case str():
                    state.corruption.append(record)
        if (self.path / BLOB_DIRECTORY).exists() and not self.journal.exists():
            state.corruption.append(f"{self.journal} is missing")
        if header is None:
            if not state.starts:
                raise EvoError(
                    f"{self.path / HEADER_FILE} is corrupt, and the journal has no copy of the config."
                )
            state.header = state.starts[-1].header
            state.corruption.append(f"{self.path / HEADER_FILE} is missing, edited or corrupt")
        return state

    def _create_write_error(self, error: OSError) -> InputError:
        return InputError(f"Cannot write to {self.path}: {error.strerror}.")

    def is_run(self) -> bool:
        return (self.path / HEADER_FILE).is_file() or self.journal.is_file()

    def _read_header(self) -> RunHeader | None:
        try:
            fields = json.loads((self.path / HEADER_FILE).read_bytes())
            self._check_format(fields["format"])
            if fields.pop("checksum") != _compute_checksum(fields):
                return None
            header = RunHeader(**fields)
        except (FileNotFoundError, ValueError, KeyError, TypeError):
            return None
        return _migrate_header(header)

    def _check_format(self, stored_format: int) -> None:
        if stored_format > FORMAT:
            raise InputError(
                f"{self.path} has format {stored_format}, and this evo reads up to {FORMAT}. Upgrade evo."
            )


def _migrate_header(header: RunHeader) -> RunHeader:
    return RunHeader(FORMAT, migrate_config(header.config, header.format), header.budgets)


def _compute_checksum(fields: dict[str, Any]) -> str:
    return hashlib.sha256(json.dumps(fields).encode()).hexdigest()[:16]
