"""Submitting ready jobs to the executor, and tracking each attempt until it succeeds, fails or times out."""

import logging
from dataclasses import dataclass
from typing import NamedTuple

from evo.errors import EvoError
from evo.execution.artifacts import ArtifactStore, MissingCheckpointError
from evo.execution.durations import JobDurations
from evo.execution.executor import Executor, PackStarted, RemoteCheckpoint, Task, TaskFailed, TaskSucceeded
from evo.execution.job_graph import JobGraph
from evo.execution.node_health import NodeHealth
from evo.execution.retries import ATTEMPT_IDS, PendingJob, RetryPolicy
from evo.plans import Job
from workers.jobs.interface import Output
from workers.jobs.remote import JobError

log = logging.getLogger(__name__)

CHECK_INTERVAL_SECONDS = 1.0
NO_NODE_TIMEOUT_SECONDS = 1_800.0
MAX_PACK_SIZE = 64
PACKS_PER_WORKER = 3
MAX_RECOMPUTATION_WARNINGS = 5


class Completion(NamedTuple):
    """A job's final output. `seconds` and `checkpoint` are those of `TaskSucceeded`."""

    job: Job
    output: Output
    seconds: float = 0.0
    checkpoint: RemoteCheckpoint | None = None


@dataclass
class _Pack:
    pack_id: int
    attempts: dict[int, PendingJob]
    """The attempts whose outcome is still needed, by id."""
    has_several_jobs: bool
    node: str = ""
    """Empty while the pack is queued."""
    start_time: float = 0.0


class Dispatcher:
    """Keeps the executor's window full. The executor decides where and when each pack runs."""

    def __init__(
        self,
        executor: Executor,
        graph: JobGraph,
        artifacts: ArtifactStore,
        retry_policy: RetryPolicy,
        *,
        timeout_seconds: float,
    ) -> None:
        self._executor, self._graph, self._artifacts = executor, graph, artifacts
        self._retries, self._timeout_seconds = retry_policy, timeout_seconds
        self._health = NodeHealth(executor)
        self._durations = JobDurations()
        self._packs: dict[int, _Pack] = {}
        self._packs_by_attempt: dict[int, _Pack] = {}
        self._requeued: dict[str, PendingJob] = {}
        """Jobs that wait in the graph for a recomputed checkpoint. Their failed attempts still count."""
        self._recomputation_count = 0
        self._usable_nodes = self._health.list_usable_nodes()
        self._last_check_time = self._last_time_with_nodes = executor.get_time()

    def fill_window(self) -> None:
        """Submit retries first, each in a pack of its own, and then the graph's ready jobs."""
        while self._retries.retry_queue and self._is_window_open():
            self._submit_pack([self._retries.retry_queue.popleft()])
        while self._graph.ready_job_count and self._is_window_open():
            self._submit_pack(self._pop_ready_jobs())

    def collect_results(self) -> list[Completion]:
        """Wait up to about a second, and return the jobs that succeeded or failed. Each is returned once.

        Call `fill_window` first, after adding to the graph every job that the results so far allow.
        """
        if self._retries.deferred and not self._packs and self._is_window_open():
            self._retries.resolve_stall()
            self.fill_window()
        completions = []
        for event in self._executor.wait_for_events():
            match event:
                case PackStarted() if (pack := self._packs.get(event.pack_id)) and not pack.node:
                    pack.node, pack.start_time = event.node, self._executor.get_time()
                case TaskSucceeded() if event.attempt_id in self._packs_by_attempt:
                    if not (pending := self._complete_attempt(event)).is_canary:
                        completions.append(
                            Completion(pending.job, event.output, event.seconds, event.checkpoint)
                        )
                case TaskFailed() if event.attempt_id in self._packs_by_attempt:
                    self._fail_attempt(event.attempt_id, JobError(event.kind, event.reason))
        if (now := self._executor.get_time()) - self._last_check_time >= CHECK_INTERVAL_SECONDS:
            self._last_check_time = now
            self._check_nodes(now)
            self._check_running_packs(now)
        return completions + [Completion(*failure) for failure in self._retries.resolve_deferred()]

    def _is_window_open(self) -> bool:
        return len(self._packs) < self._executor.window

    def _count_workers(self) -> int:
        return max(1, min(self._executor.window, sum(self._executor.slots.values())))

    def _pop_ready_jobs(self) -> list[PendingJob]:
        """Return the next pack: a fraction of one worker's share of the runnable jobs, so that none idles."""
        # Without the submitted jobs, packs would shrink to one job whenever the window takes all ready ones.
        runnable_count = self._graph.ready_job_count + len(self._packs_by_attempt)
        share = runnable_count / (PACKS_PER_WORKER * self._count_workers())
        remaining_seconds = min(self._executor.pack_seconds, self._timeout_seconds / 2)
        jobs: list[PendingJob] = []
        while job := self._graph.peek_ready_job():
            remaining_seconds -= self._durations.estimate_seconds(job)
            if jobs and (remaining_seconds <= 0 or len(jobs) >= min(share, MAX_PACK_SIZE)):
                break
            self._graph.pop_ready_job()
            jobs.append(self._requeued.pop(job.key, PendingJob(job)))
        return jobs

    def _submit_pack(self, jobs: list[PendingJob], slow_node: str = "") -> None:
        """Submit an attempt at each of `jobs`, except those whose input checkpoint must be recomputed."""
        avoided_nodes = {slow_node, *(node for pending in jobs for node in pending.failed_nodes)} - {""}
        excluded_nodes = self._health.list_excluded_nodes(avoided_nodes)
        tasks, attempts = [], {}
        for pending in jobs:
            try:
                inputs, checkpoint = self._artifacts.load_inputs(self._graph.get_inputs(pending.job))
            except MissingCheckpointError as error:
                # A running attempt has loaded the checkpoint already, and can finish without a duplicate.
                if not pending.running_attempt_ids:
                    self._requeue_job(pending, error)
                continue
            attempt_id = next(ATTEMPT_IDS)
            tasks.append(Task(attempt_id, pending.job.spec, inputs, checkpoint, excluded_nodes))
            attempts[attempt_id] = pending
            pending.running_attempt_ids.add(attempt_id)
        if tasks:
            self._executor.submit(*tasks)
            pack = _Pack(tasks[0].attempt_id, attempts, has_several_jobs=len(tasks) > 1)
            self._packs[pack.pack_id] = pack
            self._packs_by_attempt.update(dict.fromkeys(attempts, pack))

    def _requeue_job(self, pending: PendingJob, error: MissingCheckpointError) -> None:
        if not self._graph.is_recomputing(pending.job):
            self._recomputation_count += 1
            if self._recomputation_count < MAX_RECOMPUTATION_WARNINGS:
                log.warning("%s. It is recomputed for job %s.", error, pending.job.key)
            elif self._recomputation_count == MAX_RECOMPUTATION_WARNINGS:
                log.warning("Further checkpoints are recomputed without a warning.")
        self._requeued[pending.job.key] = pending
        self._graph.recompute_checkpoint(pending.job)

    def _complete_attempt(self, success: TaskSucceeded) -> PendingJob:
        self._health.record_success(self._packs_by_attempt[success.attempt_id].node)
        pending = self._remove_attempt(success.attempt_id, cancels_pack=False)
        for duplicate_id in list(pending.running_attempt_ids):
            self._remove_attempt(duplicate_id)
        self._durations.record_duration(pending.job, success.seconds)
        self._retries.record_success(pending.job, success.attempt_id, success.output)
        return pending

    def _fail_attempt(self, attempt_id: int, error: JobError) -> None:
        pack = self._packs_by_attempt[attempt_id]
        if error.kind == "version_mismatch":
            self._health.reject_node(pack.node, error.cause)
            self._withdraw_attempt(attempt_id)
            return
        self._health.record_failure(pack.node)
        if pack.has_several_jobs and error.kind != "exception":
            # Any job of the pack may be the cause, so none is charged until it has failed alone.
            self._withdraw_attempt(attempt_id)
        else:
            self._retries.record_failure(self._remove_attempt(attempt_id), pack.node, error)

    def _withdraw_attempt(self, attempt_id: int) -> None:
        """End an attempt without counting it, and queue its job to run alone."""
        if not (pending := self._remove_attempt(attempt_id)).running_attempt_ids:
            self._retries.retry_queue.append(pending)

    def _remove_attempt(self, attempt_id: int, *, cancels_pack: bool = True) -> PendingJob:
        """Stop tracking an attempt, and its pack if it was the last one."""
        pack = self._packs_by_attempt.pop(attempt_id)
        pending = pack.attempts.pop(attempt_id)
        pending.running_attempt_ids.remove(attempt_id)
        if not pack.attempts:
            del self._packs[pack.pack_id]
            if cancels_pack:
                self._executor.cancel_pack(pack.pack_id)
        return pending

    def _check_nodes(self, now: float) -> None:
        previous_nodes, self._usable_nodes = self._usable_nodes, self._health.list_usable_nodes()
        if previous_nodes - self._usable_nodes:
            # A queued pack may be assigned to the lost node, wait for its checkpoints, or exclude all others.
            for attempt_id in [key for key, pack in self._packs_by_attempt.items() if not pack.node]:
                self._withdraw_attempt(attempt_id)
        if self._usable_nodes:
            self._last_time_with_nodes = now
        elif now - self._last_time_with_nodes > NO_NODE_TIMEOUT_SECONDS:
            raise EvoError(f"No node has been able to run a job for {NO_NODE_TIMEOUT_SECONDS:g} s.")

    def _check_running_packs(self, now: float) -> None:
        """Fail the attempts that have lost their node or timed out, and duplicate the stragglers."""
        worker_count = self._count_workers()
        for pack in [pack for pack in self._packs.values() if pack.node]:
            elapsed_seconds = now - pack.start_time
            if pack.node not in self._executor.slots:
                self._fail_pack(pack, JobError("infrastructure", f"node {pack.node} died or left"))
            elif elapsed_seconds > self._timeout_seconds:
                message = f"it ran for more than resources.timeout ({self._timeout_seconds:g} s)"
                self._fail_pack(pack, JobError("timeout", message))
            elif len(self._packs) < worker_count and self._durations.is_straggler(
                (pending.job for pending in pack.attempts.values()), elapsed_seconds
            ):
                for pending in pack.attempts.values():
                    self._start_speculative_attempt(pending, pack.node)

    def _fail_pack(self, pack: _Pack, error: JobError) -> None:
        for attempt_id in list(pack.attempts):
            self._fail_attempt(attempt_id, error)

    def _start_speculative_attempt(self, pending: PendingJob, slow_node: str) -> None:
        if self._retries.can_speculate(pending) and len(self._packs) < self._count_workers():
            self._submit_pack([pending], slow_node)
            if len(pending.running_attempt_ids) > 1:
                log.warning("Job %s is a straggler, so a second attempt has started.", pending.job.key)
