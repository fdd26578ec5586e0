"""The base class for reading a run directory, whether it holds a search or a study."""

import shlex
from abc import ABC, abstractmethod
from collections.abc import Iterator
from itertools import pairwise
from typing import TYPE_CHECKING, Any, Literal

from evo import formatting
from evo.errors import InputError
from evo.paths import ANALYSIS_DIRECTORY, PathName
from evo.plans import JobResult
from evo.results.tables import Table
from evo.storage.mirror.reader import MirroredRunDirectory, is_mirror
from evo.storage.mirror.store import ObjectStore
from evo.storage.records import StartRecord
from evo.storage.run_directory import RunDirectory
from workers.environments.interface import Description, Environment
from workers.jobs.interface import RESTART_ARTIFACT
from workers.suggestions import format_unknown_name

if TYPE_CHECKING:
    import pandas as pd

Json = dict[str, Any]
RunStatus = Literal["finished", "running", "interrupted", "failed", "damaged"]


class StoredRun(ABC):
    """A snapshot of a run directory or of its mirror. Reopen a running run to see newer results."""

    def __init__(self, path: PathName) -> None:
        mirror = self._mirror = open_mirror(path)
        self._directory = mirror or RunDirectory(path)
        self._directory.check_is_run()
        # Check before reading the journal: a driver that exits in between has then written its last record.
        self._has_driver = self._directory.has_driver()
        self._state = self._directory.read_state()
        self.path = self._directory.path
        """The run directory. For a mirror, a temporary directory that has no blobs."""
        self.location = str(mirror.store.uri if mirror else self.path)
        """The run directory's path, or the mirror's URI without credentials."""
        self.results: dict[str, JobResult] = self._state.results
        """Every finished job's result, by its key."""

    def __fspath__(self) -> str:
        """Make a run usable wherever the path of its directory is."""
        return self.location

    @property
    def is_mirror(self) -> bool:
        return self._mirror is not None

    def check_writable(self) -> None:
        if self._mirror:
            raise self._mirror.create_read_only_error()

    def format_resume_command(self) -> str:
        return f"evo resume {shlex.quote(self.location)}{' --out DIR' if self._mirror else ''}"

    @property
    def status(self) -> RunStatus:
        if self._state.is_finished:
            return "damaged" if self._state.corruption else "finished"
        return "running" if self._has_driver else "failed" if self._stop_error else "interrupted"

    @property
    def cost(self) -> Json:
        results = self.results.values()
        return {
            "jobs": len(results),
            "train_steps": sum(result.train_steps for result in results),
            "train_cpu_seconds": sum(result.cpu_seconds for result in results if result.train_steps),
            "wall_seconds": self._state.wall_seconds,
        }

    @abstractmethod
    def tables(self) -> dict[str, Table]: ...

    def table(self, name: str) -> Table:
        tables = self.tables()
        if name not in tables:
            raise InputError(format_unknown_name("table", name, tables))
        return tables[name]

    def frame(self, name: str = "scores") -> "pd.DataFrame":
        """Return one of the tables that docs/inspecting.md lists as a DataFrame."""
        return self.table(name).to_dataframe()

    def read_artifact(self, key: str, name: str) -> bytes:
        """Return the content of the artifact `name` of the job `key`."""
        return self._directory.blobs.get(self.results[key].files[name])

    def get_analysis_directory(self, name: str) -> RunDirectory:
        if self._mirror:
            return MirroredRunDirectory(self._mirror.store, self._mirror, f"{ANALYSIS_DIRECTORY}/{name}")
        return RunDirectory(self.path / ANALYSIS_DIRECTORY / name)

    def read_analysis_results(self, name: str) -> dict[str, JobResult]:
        """Return the completed jobs of `evo verify` or `evo analyze`, by job key."""
        directory = self.get_analysis_directory(name)
        return directory.read_state().results if directory.is_run() else {}

    def _get_status_fields(self, environment: object) -> Json:
        # The last line of a running driver's journal may be incomplete without being corrupt.
        corruption = [] if self._has_driver else self._state.corruption
        changes = [text for starts in pairwise(self._state.starts) for text in _describe_changes(*starts)]
        return {
            "status": self.status,
            "error": self._stop_error,
            "damage": corruption,
            "changes": changes,
            "repeatable": self._check_repeatability(environment),
        }

    def _check_repeatability(self, environment: object) -> bool | None:
        """Return whether the seeds determine the episodes, or None if only a plug-in's code could tell."""
        if any(RESTART_ARTIFACT in result.files for result in self.results.values()):
            return False
        description = find_description(environment)
        return description.repeatable if description else None

    @property
    def _stop_error(self) -> str | None:
        return self._state.stop.error if self._state.stop else None


def open_mirror(location: PathName) -> MirroredRunDirectory | None:
    """Return a snapshot of the mirror at `location`, or None if `location` is a run directory's path."""
    if isinstance(location, MirroredRunDirectory):
        return location
    if isinstance(location, StoredRun):
        # Reuse the store, which has the credentials that `location.location` lacks.
        return location._mirror and MirroredRunDirectory(location._mirror.store)
    return MirroredRunDirectory(ObjectStore(location)) if is_mirror(location) else None


def find_description(environment: object) -> Description | None:
    """Describe a stored environment, or return None if that would execute a plug-in or start an env."""
    return environment.get_static_description() if isinstance(environment, Environment) else None


def _describe_changes(previous: StartRecord, current: StartRecord) -> Iterator[str]:
    """Yield a sentence for each difference between two consecutive drivers that can affect results."""
    old_versions = previous.provenance
    changes = [
        f"{name} {version} (was {old_versions[name]})"
        for name, version in current.provenance.items()
        if old_versions.get(name, version) != version
    ]
    if changes:
        yield f"Resumed with {', '.join(changes)}, which may have changed later results."
    if (plugin := current.header.plugin) and plugin != previous.header.plugin:
        discarded = formatting.format_quantity(len(current.discarded_keys), "earlier result")
        yield f"Resumed with a corrected plug-in, {plugin['file']}, which discarded {discarded}."
