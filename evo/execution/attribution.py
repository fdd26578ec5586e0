"""Deciding whether a repeated error is the job's own fault, from the other jobs that have finished."""

import math
from collections.abc import Iterable, Sequence

from evo.errors import EvoError, JobFailedError
from evo.plans import JobResult
from workers.jobs.interface import Output
from workers.jobs.remote import JobError

TIMEOUT_MARGIN = 2
"""A timeout is a hang only if an equivalent job finished this many times faster."""

PROBE_STAGE = "probe"
"""Its jobs run no learner, so their success does not show that the learner works."""


class FailureAttribution:
    """An error that every job shares is a fault of the config, the plug-in or the machine."""

    def __init__(self, results: Iterable[JobResult], timeout_seconds: float) -> None:
        self.has_finished_job = False
        self._timeout_seconds = timeout_seconds
        self._min_cpu_seconds: dict[tuple[str, str], float] = {}
        for result in results:
            self.add_result(result.key, result)

    def add_result(self, key: str, result: JobResult | Output) -> None:
        self.has_finished_job |= _get_workload(key)[0] != PROBE_STAGE
        if result.failure is None:
            workload = _get_workload(key)
            self._min_cpu_seconds[workload] = min(result.cpu_seconds, self._get_min_cpu_seconds(key))

    def is_job_at_fault(self, key: str, error: JobError) -> bool:
        """A crash or timeout may mean too little memory or time, so an equivalent job must have succeeded."""
        if error.kind == "exception":
            return self.has_finished_job
        limit_seconds = self._timeout_seconds / TIMEOUT_MARGIN if error.kind == "timeout" else math.inf
        return self._get_min_cpu_seconds(key) < limit_seconds

    def _get_min_cpu_seconds(self, key: str) -> float:
        return self._min_cpu_seconds.get(_get_workload(key), math.inf)


def _get_workload(key: str) -> tuple[str, str]:
    """Return the stage and the final timestep in a job key. Jobs that share both do equivalent work."""
    return key.partition("/")[0], key.rpartition("/")[2]


def create_exhaustion_error(key: str, failure_count: int, error: JobError, *, is_canary: bool) -> EvoError:
    """Describe a job that used up its attempts and cannot be recorded as a failure."""
    message = f"Job {key} failed {failure_count} times. Last error: {error.message}"
    if is_canary:
        return EvoError(f"{message}\nThe same job succeeded earlier, so check the machines that run jobs.")
    return JobFailedError(message) if error.kind == "exception" else EvoError(message)


def create_stop_error(key: str, errors: Sequence[JobError], other_errors: Sequence[JobError]) -> EvoError:
    """Describe job `key`, whose attempts ended in `errors`, when no remaining job can make progress."""
    last_error = errors[-1]
    if all(error.kind == "exception" for error in [last_error, *other_errors]):
        return JobFailedError(
            f"Every job failed. Job {key} raised an exception in {len(errors)} attempts: {last_error.message}"
        )
    return EvoError(
        f"Job {key} failed {len(errors)} times. Last error: {last_error.message}\n"
        "No equivalent job has succeeded well within the limits, so the cause may be the machine. "
        "If jobs need more time or memory, raise resources.timeout or resources.memory_gb. "
        "If a plug-in is the cause, correct it and resume with --set plugin=FILE."
    )
