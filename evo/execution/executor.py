"""The interface between the driver and whatever runs its jobs. Results never depend on the executor."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Protocol

from evo.storage.blobs import BlobStore
from workers.jobs.interface import Inputs, JobSpec, Output
from workers.jobs.remote import ErrorKind, JobError


class RemoteCheckpoint(Protocol):
    """A checkpoint on the node that computed it. The node frees it when this object is garbage-collected."""

    @property
    def digest(self) -> str: ...

    @property
    def is_lost(self) -> bool: ...

    def save(self, blobs: BlobStore, on_done: Callable[[], None]) -> None:
        """Copy it to `blobs` in the background. `wait_for_events` calls `on_done`, also if it was lost."""


@dataclass(frozen=True)
class Task:
    """One attempt at a job."""

    attempt_id: int
    spec: JobSpec
    inputs: Inputs
    checkpoint: RemoteCheckpoint | None = None
    """The input `CHECKPOINT`, if it is passed by reference instead of in `inputs`."""
    excluded_nodes: frozenset[str] = frozenset()


@dataclass(frozen=True)
class PackStarted:
    """A worker has started a pack. This precedes the events of its tasks, unless they fail in the queue."""

    pack_id: int
    node: str


@dataclass(frozen=True)
class TaskSucceeded:
    attempt_id: int
    output: Output
    seconds: float = 0.0
    """The job's wall time on its worker."""
    checkpoint: RemoteCheckpoint | None = None
    """The output `CHECKPOINT`, if it is returned by reference instead of in `output.files`."""


@dataclass(frozen=True)
class TaskFailed:
    """The attempt ended without an output. A single failed attempt says nothing about the candidate."""

    attempt_id: int
    reason: str
    kind: ErrorKind = "infrastructure"


TaskEvent = PackStarted | TaskSucceeded | TaskFailed


def create_event(
    attempt_id: int, outcome: Output | JobError, seconds: float, checkpoint: RemoteCheckpoint | None = None
) -> TaskSucceeded | TaskFailed:
    if isinstance(outcome, Output):
        return TaskSucceeded(attempt_id, outcome, seconds, checkpoint)
    return TaskFailed(attempt_id, outcome.message, outcome.kind)


class Executor(Protocol):
    """Runs packs: tasks that one worker runs in sequence. A pack's id is its first task's `attempt_id`."""

    @property
    def slots(self) -> Mapping[str, int]:
        """The number of jobs that fit on each live node. Other drivers may be using them."""

    @property
    def window(self) -> int:
        """The maximum number of packs that may be queued or running."""

    @property
    def pack_seconds(self) -> float:
        """The expected duration up to which jobs are packed together."""

    @property
    def running_count(self) -> int:
        """The number of packs that were running at the last look, for display."""

    def get_time(self) -> float:
        """Return the time, in seconds, on the clock that timeouts use."""

    def submit(self, *tasks: Task) -> None:
        """Queue `tasks` as one pack, for any node that none of them excludes."""

    def cancel_pack(self, pack_id: int) -> None: ...

    def wait_for_events(self) -> list[TaskEvent]:
        """Return the events since the last call, waiting up to about a second for the first."""
