"""The loop that runs a plan: make decisions, dispatch jobs, and commit their results."""

import time
from collections.abc import Callable, Sequence
from contextlib import closing

from evo.config.resources import Resources
from evo.errors import EvoError
from evo.execution.artifacts import ArtifactStore, list_permanent_digests
from evo.execution.attribution import FailureAttribution
from evo.execution.checkpoint_saver import CheckpointSaver
from evo.execution.dispatcher import Completion, Dispatcher
from evo.execution.executor import Executor
from evo.execution.job_graph import JobGraph
from evo.execution.recorder import RunRecorder
from evo.execution.recovery import clean_run_directory, discard_corrupt_results
from evo.execution.retries import RetryPolicy
from evo.execution.status import DriverStatus
from evo.plans import Plan
from evo.storage.journal import JournalWriter
from evo.storage.records import Record, StartRecord
from evo.storage.run_directory import RunDirectory, RunState
from workers.jobs.interface import Output

REPORT_INTERVAL_SECONDS = 0.5

RecordObserver = Callable[[Sequence[Record]], None]
"""Called on the driver's thread with the records that it has just committed, or with none as a tick."""


class Driver:
    """The only writer of a run directory, whose lock the caller holds. It may be killed at any moment."""

    def __init__(
        self,
        directory: RunDirectory,
        state: RunState,
        plan: Plan,
        start: StartRecord,
        *,
        records_failures: bool = True,
        observe_records: RecordObserver = lambda records: None,
    ) -> None:
        discard_corrupt_results(directory, state)
        self._directory, self._state, self._plan, self._start = directory, state, plan, start
        self._records_failures, self._observe_records = records_failures, observe_records
        self._artifacts = ArtifactStore(directory.blobs, state.results)
        self._recorder = RunRecorder(state, self._artifacts)
        self._graph = JobGraph(state.results)
        self._saver = CheckpointSaver(directory.blobs, self._artifacts, self._graph.checkpoints)
        for decision in state.decisions:
            self._graph.add(plan.apply(decision))

    def run(
        self, executor: Executor, resources: Resources, report_status: Callable[[DriverStatus], None]
    ) -> None:
        """Run the plan to completion."""
        dispatcher = self._create_dispatcher(executor, resources)
        clean_run_directory(self._directory, self._state, self._start)
        with closing(JournalWriter(self._directory.journal)) as self._journal:
            self._append_records([self._start])
            try:
                self._reconcile_with_results()
                self._run_loop(dispatcher, lambda: report_status(self.get_status(executor)))
            except EvoError as error:
                self._commit_stop(str(error))
                raise
            self._artifacts.remote_checkpoints.clear()
            self._directory.blobs.retain_only(list_permanent_digests(self._state.results.values()))
            self._commit_stop(None)

    def get_status(self, executor: Executor | None = None) -> DriverStatus:
        return DriverStatus(
            completed_job_count=self._graph.completed_job_count,
            pending_job_count=self._graph.pending_job_count,
            running_count=executor.running_count if executor else 0,
            slot_count=sum(executor.slots.values()) if executor else None,
            completed_steps=self._graph.completed_steps,
            remaining_steps=self._graph.pending_steps + self._plan.estimate_future_steps(),
            status_lines=self._plan.get_status_lines(),
        )

    def _create_dispatcher(self, executor: Executor, resources: Resources) -> Dispatcher:
        retry_policy = RetryPolicy(
            resources.attempts,
            FailureAttribution(self._state.results.values(), resources.timeout),
            canary_job=self._graph.find_canary_job(),
            records_failures=self._records_failures,
        )
        return Dispatcher(
            executor, self._graph, self._artifacts, retry_policy, timeout_seconds=resources.timeout
        )

    def _reconcile_with_results(self) -> None:
        """Make the decisions that the recorded results allow, and delete the blobs that no job needs."""
        # Decisions that corruption removed are made again first, since their jobs may need checkpoints.
        self._advance_plan()
        # An unreferenced checkpoint may be the restart point of a missing one, so none is deleted yet.
        self._graph.pop_unreferenced_checkpoints()
        self._commit_records()
        blobs = self._directory.blobs
        checkpoints = self._graph.find_restart_checkpoints(blobs.contains)
        blobs.retain_only(checkpoints | list_permanent_digests(self._state.results.values()))

    def _run_loop(self, dispatcher: Dispatcher, report_status: Callable[[], None]) -> None:
        last_report_time = 0.0
        while True:
            self._advance_plan()
            dispatcher.fill_window()
            self._commit_records()
            if not self._graph.pending_job_count and not self._saver.pending_saves:
                return
            if time.monotonic() - last_report_time > REPORT_INTERVAL_SECONDS:
                last_report_time = time.monotonic()
                report_status()
                self._observe_records([])
            completions = dispatcher.collect_results()
            # Refill the window first, so that workers are busy while the driver writes blobs.
            dispatcher.fill_window()
            for completion in completions:
                self._complete_job(completion)

    def _advance_plan(self) -> None:
        """Propagate failures and make decisions until the plan needs the result of another job."""
        while True:
            if upstream_failed := self._graph.pop_upstream_failed_job():
                job, failure = upstream_failed
                self._complete_job(Completion(job, Output(failure=failure)))
            elif (decision := self._plan.decide(self._state.results)) is not None:
                self._recorder.record_decision(decision)
                self._graph.add(self._plan.apply(decision))
            else:
                return

    def _complete_job(self, completion: Completion) -> None:
        job, output, seconds, checkpoint = completion
        if job.key not in self._state.results:
            self._recorder.record_output(job.key, output, checkpoint)
        elif output.failure is None:
            self._recorder.record_recomputed_checkpoint(job.key, output, checkpoint)
        else:
            self._graph.mark_completed(job, recomputation_failure=output.failure)
            return
        if checkpoint:
            self._saver.add_checkpoint(job, checkpoint, seconds)
        self._graph.mark_completed(job)

    def _commit_records(self) -> None:
        """Append the buffered records, and only then delete the checkpoints that they make obsolete."""
        if records := self._recorder.pop_records():
            self._append_records(records)
        for digest in self._graph.pop_unreferenced_checkpoints():
            self._artifacts.delete_checkpoint(digest)

    def _commit_stop(self, error: str | None) -> None:
        self._recorder.record_stop(error)
        self._append_records(self._recorder.pop_records())

    def _append_records(self, records: Sequence[Record]) -> None:
        self._journal.append(records)
        self._observe_records(records)
