"""The dependency graph of submitted jobs: which are ready, and which checkpoints they still need."""

import heapq
import itertools
from collections.abc import Callable, Iterator, Mapping

from evo.execution.checkpoint_references import CheckpointReferences
from evo.plans import ArtifactRef, Job, JobResult, JobSubmission
from workers.jobs.interface import CHECKPOINT


class JobGraph:
    """A checkpoint has one reference from the plan, and one from each job with `retain_checkpoint`.

    The plan's reference ends when the plan releases it, or when a successor without that flag completes.
    """

    def __init__(self, results: Mapping[str, JobResult]) -> None:
        self._results = results
        self._jobs: dict[str, Job] = {}
        """Every job so far, since any of them may have to recompute its checkpoint."""
        self._recomputing_keys: set[str] = set()
        self._priorities = itertools.count()
        self._ready: list[tuple[int, Job]] = []
        self._blocked: dict[str, list[tuple[int, Job]]] = {}
        """Blocked jobs and their priorities, by the key of their first unmet dependency."""
        self._upstream_failed: list[tuple[Job, str]] = []
        self.checkpoints = CheckpointReferences(results)
        self.pending_job_count = self.pending_steps = 0
        self.completed_job_count = self.completed_steps = 0

    def add(self, submission: JobSubmission) -> None:
        # Acquire references before processing completed jobs. Otherwise journal replay would delete
        # a checkpoint that a later job with retain_checkpoint=True still reads.
        for job in submission.jobs:
            self.checkpoints.acquire(job.key)
            if job.after and job.retain_checkpoint:
                self.checkpoints.acquire(job.after)
        for job in submission.jobs:
            self._jobs[job.key] = job
            if job.key in self._results:
                self._register_completion(job)
            else:
                self._add_pending_job(next(self._priorities), job)
        for key in submission.released:
            self.checkpoints.release(key)

    @property
    def ready_job_count(self) -> int:
        return len(self._ready)

    def peek_ready_job(self) -> Job | None:
        return self._ready[0][1] if self._ready else None

    def pop_ready_job(self) -> Job | None:
        """Remove and return the earliest submitted job whose dependencies are met."""
        return heapq.heappop(self._ready)[1] if self._ready else None

    def pop_upstream_failed_job(self) -> tuple[Job, str] | None:
        """Remove and return a job whose dependency has failed, with that failure."""
        return self._upstream_failed.pop() if self._upstream_failed else None

    def mark_completed(self, job: Job, recomputation_failure: str | None = None) -> None:
        """Unblock the successors of `job`, which has a result. `recomputation_failure` fails them instead."""
        self.pending_job_count -= 1
        self.pending_steps -= job.steps
        if self.is_recomputing(job):
            self._recomputing_keys.remove(job.key)
            self.checkpoints.unregister(job.key)
        self._register_completion(job)
        for priority, successor in self._blocked.pop(job.key, []):
            if recomputation_failure is None:
                self._enqueue_job(priority, successor)
            else:
                self._upstream_failed.append((successor, recomputation_failure))

    def recompute_checkpoint(self, job: Job) -> None:
        """Requeue `job`, whose input checkpoint is missing, behind a rerun of the job that saved it.

        That job's own input may be missing too. The chain then extends back, one bounded job at a time.
        """
        assert job.after
        producer = self._jobs[job.after]
        if not self.is_recomputing(producer):
            self._recomputing_keys.add(producer.key)
            if producer.after:
                self.checkpoints.acquire(producer.after)
                if producer.after in self._results:
                    self.checkpoints.register(producer.after)
            # A negative priority sorts before every new job, so a chain finishes before another starts.
            self._add_pending_job(-next(self._priorities), producer)
        self._enqueue_job(-next(self._priorities), job)

    def is_recomputing(self, job: Job) -> bool:
        """Return whether `job` already has a result, and is pending only to restore its checkpoint."""
        return job.key in self._recomputing_keys

    def find_canary_job(self) -> Job | None:
        """Return a job that has succeeded and needs no checkpoint, so that it can run again at any time."""
        succeeded = (self._jobs.get(key) for key, result in self._results.items() if result.failure is None)
        return next((job for job in succeeded if job and job.after is None), None)

    def get_input_checkpoint(self, job: Job) -> ArtifactRef | None:
        """Return the checkpoint that `job` starts from, if that checkpoint is live."""
        return ArtifactRef(job.after, CHECKPOINT) if job.after in self.checkpoints.live_digests else None

    def get_inputs(self, job: Job) -> dict[str, ArtifactRef]:
        """Return everything that a task for `job` reads, by input name."""
        checkpoint = self.get_input_checkpoint(job)
        return {CHECKPOINT: checkpoint, **job.inputs} if checkpoint else dict(job.inputs)

    def get_referenced_checkpoints(self) -> set[str]:
        """Return the digests of the live checkpoints."""
        return set(self.checkpoints.live_digests.values())

    def find_restart_checkpoints(self, exists: Callable[[str], bool]) -> set[str]:
        """Return the digest of each live checkpoint or, if it is missing, of its latest existing ancestor."""
        chains = map(self._iterate_chain, self.checkpoints.live_digests)
        return {digest for chain in chains if (digest := next(filter(exists, chain), None))}

    def pop_unreferenced_checkpoints(self) -> Iterator[str]:
        """Return the digests of the checkpoints that have become deletable since the last call."""
        return self.checkpoints.pop_unreferenced_digests()

    def _iterate_chain(self, key: str | None) -> Iterator[str]:
        """Yield the checkpoint digests of job `key` and of its predecessors, latest first."""
        while key and key in self._results:
            yield self._results[key].files[CHECKPOINT]
            key = self._jobs[key].after

    def _add_pending_job(self, priority: int, job: Job) -> None:
        self.pending_job_count += 1
        self.pending_steps += job.steps
        self._enqueue_job(priority, job)

    def _enqueue_job(self, priority: int, job: Job) -> None:
        """Put `job` among the ready, the blocked or the upstream-failed jobs."""
        # Dependencies are checked in a fixed order, so the inherited failure does not depend on timing.
        for key in filter(None, [job.after, *(ref.job_key for ref in job.inputs.values())]):
            if key not in self._results or (key == job.after and key in self._recomputing_keys):
                self._blocked.setdefault(key, []).append((priority, job))
                return
            if (failure := self._results[key].failure) is not None:
                self._upstream_failed.append((job, failure))
                return
        heapq.heappush(self._ready, (priority, job))

    def _register_completion(self, job: Job) -> None:
        self.completed_job_count += 1
        self.completed_steps += job.steps
        self.checkpoints.register(job.key)
        if job.after:
            self.checkpoints.release(job.after)
