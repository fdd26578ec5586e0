"""The interface between the driver and a plan, which decides which jobs to run."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple, Protocol

from workers.jobs.interface import CHECKPOINT, JobSpec, Metrics

Decision = dict[str, Any]
"""One state transition of a plan, as the JSON object that the journal stores."""


class ArtifactRef(NamedTuple):
    """A reference to one output file of a job. It says nothing about where the bytes are stored."""

    job_key: str
    name: str
    """The key in the job's `Output.files`, such as `CHECKPOINT`."""

    @property
    def is_checkpoint(self) -> bool:
        return self.name == CHECKPOINT


@dataclass(frozen=True, slots=True)
class Job:
    key: str
    """The job's unique, deterministic name, under which its result is recorded."""
    spec: JobSpec
    steps: int = 0
    """The number of training steps that the job runs."""
    after: str | None = None
    """The key of the job whose checkpoint this job starts from."""
    retain_checkpoint: bool = False
    """If false, this job takes over the plan's reference to that checkpoint and releases it on completion."""
    inputs: Mapping[str, ArtifactRef] = field(default_factory=dict)
    """The artifacts that the job reads besides that checkpoint, by the name that `spec.run` expects."""


@dataclass(frozen=True, slots=True)
class JobResult:
    """A job's output as the journal stores it."""

    key: str
    metrics: Metrics
    files: dict[str, str]
    """The blob digest of each output file, by name."""
    failure: str | None
    train_steps: int
    cpu_seconds: float


@dataclass(frozen=True)
class JobSubmission:
    jobs: Sequence[Job]
    released: Sequence[str] = ()
    """The keys of jobs whose checkpoints no future submission will start from."""


class Plan(Protocol):
    def decide(self, results: Mapping[str, JobResult]) -> Decision | None:
        """Return the next decision, or None if a required result is missing or the plan is complete.

        The decision depends neither on results that it does not require nor on their arrival order.
        """

    def apply(self, decision: Decision) -> JobSubmission:
        """Advance the plan by `decision`, which is new or replayed from the journal."""

    def estimate_future_steps(self) -> float:
        """Return the expected number of training steps that later decisions will submit."""

    def get_status_lines(self) -> list[str]:
        """Return the current stage, followed by any lines of detail, for the progress display."""


class StaticPlan:
    """A `Plan` that submits all its jobs in one decision."""

    def __init__(self, jobs: Sequence[Job], status_line: str = "") -> None:
        self._jobs, self._status_line = jobs, status_line
        self._is_submitted = False

    def decide(self, results: Mapping[str, JobResult]) -> Decision | None:
        return None if self._is_submitted else {}

    def apply(self, decision: Decision) -> JobSubmission:
        self._is_submitted = True
        return JobSubmission(self._jobs)

    def estimate_future_steps(self) -> float:
        return 0

    def get_status_lines(self) -> list[str]:
        return [self._status_line]
