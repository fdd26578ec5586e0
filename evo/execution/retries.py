"""What follows a failed attempt: a retry, a recorded failure of the job, or the end of the run."""

import itertools
import logging
from collections import deque
from dataclasses import dataclass, field

from evo.execution.attribution import FailureAttribution, create_exhaustion_error, create_stop_error
from evo.plans import Job
from workers.jobs.interface import Output
from workers.jobs.remote import JobError

log = logging.getLogger(__name__)

# Ray can report a dying node as one crash of its worker.
MIN_CRASH_ATTEMPTS = 2

# Global, because an executor may outlive a dispatcher and still hold an event for one of its attempts.
ATTEMPT_IDS = itertools.count()


@dataclass(eq=False)
class PendingJob:
    """A job that has been taken from the job graph and has no output yet."""

    job: Job
    is_canary: bool = False
    """A completed job that runs again only to show that workers are healthy. Its output is discarded."""
    running_attempt_ids: set[int] = field(default_factory=set)
    failed_nodes: list[str] = field(default_factory=list)
    """The node of each failed attempt, which is empty if the attempt never started."""
    errors: list[JobError] = field(default_factory=list)
    """The errors that the job itself may have caused: exceptions, crashes and timeouts."""
    last_error_id: int = 0
    """Attempts with a higher id started after the last of `errors`."""


class RetryPolicy:
    """Records a failure only if the job has used all its attempts and another job succeeded afterwards.

    `canary_job` is a completed job that needs no checkpoint. It is rerun when no other job remains to give
    that evidence. Unless `records_failures`, a job that uses all its attempts stops the run.
    """

    def __init__(
        self,
        max_attempts: int,
        attribution: FailureAttribution,
        *,
        canary_job: Job | None = None,
        records_failures: bool = True,
    ) -> None:
        self._max_attempts, self._attribution = max_attempts, attribution
        self._canary_job, self._records_failures = canary_job, records_failures
        self.retry_queue: deque[PendingJob] = deque()
        self.deferred: list[PendingJob] = []
        """Jobs whose retry or failure waits for evidence from other jobs."""
        self._last_success_id = -1

    def record_success(self, job: Job, attempt_id: int, output: Output) -> None:
        self._attribution.add_result(job.key, output)
        self._last_success_id = max(self._last_success_id, attempt_id)
        if job.after is None:
            self._canary_job = job

    def record_failure(self, pending: PendingJob, node: str, error: JobError) -> None:
        """Queue or defer `pending` unless another attempt is running. Raise if the run must stop."""
        pending.failed_nodes.append(node)
        is_attributable = self._records_failures and not pending.is_canary and error.kind != "infrastructure"
        if is_attributable:
            pending.errors.append(error)
            pending.last_error_id = next(ATTEMPT_IDS)
        if pending.running_attempt_ids:
            return
        if is_attributable:
            self.deferred.append(pending)
            return
        # Attributable errors are counted separately, or one lost node would stop the run instead.
        failure_count = len(pending.failed_nodes) - len(pending.errors)
        if failure_count >= self._max_attempts:
            raise create_exhaustion_error(pending.job.key, failure_count, error, is_canary=pending.is_canary)
        self._queue_retry(pending, error)

    def can_speculate(self, pending: PendingJob) -> bool:
        """Return whether `pending` may get a second, concurrent attempt."""
        # It counts towards the maximum, or a job that always hangs would be duplicated without limit.
        return len(pending.running_attempt_ids) == 1 and len(pending.failed_nodes) + 1 < self._max_attempts

    def resolve_deferred(self) -> list[tuple[Job, Output]]:
        """Retry the deferred jobs that have attempts left, and return those that are shown to be at fault."""
        if not self._attribution.has_finished_job:
            return []
        failures = []
        deferred, self.deferred = self.deferred, []
        for pending in deferred:
            job, error = pending.job, pending.errors[-1]
            if self._has_attempts_left(pending):
                self._queue_retry(pending, error)
            elif pending.last_error_id < self._last_success_id and self._is_at_fault(pending):
                log.warning("Job %s failed on every attempt: %s", job.key, error.cause)
                failures.append((job, Output(failure=error.message)))
            else:
                self.deferred.append(pending)
        return failures

    def resolve_stall(self) -> None:
        """Queue a retry or the canary job when only deferred jobs remain. Raise if neither can help.

        If no job has finished, a single deferred job uses up its attempts on behalf of all.
        """
        pending, *others = sorted(self.deferred, key=lambda pending: -len(pending.errors))
        if self._has_attempts_left(pending):
            self.deferred = others
            self._queue_retry(pending, pending.errors[-1])
        elif self._canary_job and any(map(self._is_at_fault, self.deferred)):
            self.retry_queue.append(PendingJob(self._canary_job, is_canary=True))
        else:
            raise create_stop_error(pending.job.key, pending.errors, [other.errors[-1] for other in others])

    def _is_at_fault(self, pending: PendingJob) -> bool:
        return self._attribution.is_job_at_fault(pending.job.key, pending.errors[-1])

    def _has_attempts_left(self, pending: PendingJob) -> bool:
        min_attempts = MIN_CRASH_ATTEMPTS if pending.errors[-1].kind == "crash" else 1
        return len(pending.errors) < max(self._max_attempts, min_attempts)

    def _queue_retry(self, pending: PendingJob, error: JobError) -> None:
        log.warning("Job %s will run again: %s", pending.job.key, error.cause)
        self.retry_queue.append(pending)
