"""A search plan that advances one result at a time, with its journal as the only shared state."""

import logging
import time
from contextlib import closing

from evo.config.loading import load_search_config
from evo.errors import SearchFailedError
from evo.execution.ask_tell.trials import derive_trial_id
from evo.execution.host import get_cpu_type
from evo.execution.job_graph import JobGraph
from evo.plans import Decision, Job, JobResult
from evo.search.plan import SearchPlan
from evo.storage.journal import JournalWriter, drop_corrupt_lines, read_journal
from evo.storage.records import CompletionRecord, DecisionRecord, Record, StartRecord, StopRecord
from evo.storage.run_directory import RunDirectory
from workers.jobs.interface import Metrics
from workers.jobs.policy_evaluation import Evaluate
from workers.jobs.training import Train
from workers.provenance import get_versions

log = logging.getLogger(__name__)


class JournaledPlan:
    """Replays the journal of `directory`, and appends to it. The caller holds the directory's lock."""

    def __init__(self, directory: RunDirectory) -> None:
        self._directory = directory
        self._state = state = directory.read_state()
        self.config = load_search_config(state.header.config)
        self.ready_jobs: dict[str, Job] = {}
        """The jobs that have no result and wait for no other job, by trial id, oldest first."""
        self.error: str | None = None
        """Why the search cannot continue."""
        self._plan = SearchPlan(self.config, state.header.budgets)
        self._graph = JobGraph(state.results)
        self._records: list[Record] = []
        self._discard_corruption()
        if state.corruption or [start.header for start in state.starts[-1:]] != [state.header]:
            self._records.append(StartRecord(state.header, get_versions(), get_cpu_type()))
            state.stop = None
        for decision in state.decisions:
            self._graph.add(self._plan.apply(decision))
        self._commit_records()

    @property
    def is_finished(self) -> bool:
        return not self._graph.pending_job_count

    def apply_appended_records(self) -> bool:
        """Apply the results and decisions of other processes. Return False if the journal needs a replay."""
        (inode, size), (new_inode, new_size) = self._journal_signature, self._read_journal_signature()
        if new_inode != inode or new_size < size:
            return False
        for record in read_journal(self._directory.journal, size):
            match record:
                case CompletionRecord(result=result):
                    self._state.results[result.key], self._state.wall_seconds = result, record.wall_seconds
                    if job := self.ready_jobs.pop(derive_trial_id(self.config, result.key), None):
                        self._graph.mark_completed(job)
                case DecisionRecord():
                    self._apply_decision(record.decision)
                case _:
                    return False
        self._commit_records()
        return True

    def has_result(self, trial_id: str) -> bool:
        return any(derive_trial_id(self.config, key) == trial_id for key in self._state.results)

    def commit_result(self, trial_id: str, metrics: Metrics, failure: str | None, cpu_seconds: float) -> None:
        job = self.ready_jobs.pop(trial_id)
        self._record_result(job, JobResult(job.key, metrics, {}, failure, job.steps, cpu_seconds))
        self._commit_records()

    def _discard_corruption(self) -> None:
        """A record that follows a truncated line would be unreadable too."""
        for message in self._state.corruption:
            log.warning("%s. If it held a result, that trial must be told again.", message)
        if self._state.corruption:
            self._directory.write_header(self._state.header)
            drop_corrupt_lines(self._directory.journal)

    def _commit_records(self) -> None:
        """Make every decision that the results allow, then append all new records."""
        try:
            while self._advance_plan():
                pass
        except SearchFailedError as error:
            self.error = str(error)
        if self.is_finished or self.error:
            self._record_stop()
        if self._records:
            with closing(JournalWriter(self._directory.journal)) as journal:
                journal.append(self._records)
        self._records = []
        self._journal_signature = self._read_journal_signature()

    def _advance_plan(self) -> bool:
        """Take one step, and return whether there was one to take."""
        if upstream_failed := self._graph.pop_upstream_failed_job():
            self._complete_without_trial(*upstream_failed)
        elif job := self._graph.pop_ready_job():
            if isinstance(job.spec, Train | Evaluate) and job.key not in self._state.results:
                self.ready_jobs[derive_trial_id(self.config, job.key)] = job
            else:
                self._complete_without_trial(job, None)
        elif (decision := self._plan.decide(self._state.results)) is not None:
            self._records.append(DecisionRecord(len(self._state.decisions), decision))
            self._apply_decision(decision)
        else:
            return False
        return True

    def _apply_decision(self, decision: Decision) -> None:
        self._state.decisions.append(decision)
        self._graph.add(self._plan.apply(decision))

    def _complete_without_trial(self, job: Job, failure: str | None) -> None:
        """Complete a job that another process has recorded, whose predecessor failed, or that is a probe.

        A probe of term magnitudes needs the environment. The search works without its result.
        """
        if job.key in self._state.results:
            self._graph.mark_completed(job)
        else:
            self._record_result(job, JobResult(job.key, {}, {}, failure, 0, 0.0))

    def _record_result(self, job: Job, result: JobResult) -> None:
        self._records.append(CompletionRecord(result, self._measure_wall_seconds()))
        self._state.results[job.key] = result
        self._graph.mark_completed(job)

    def _record_stop(self) -> None:
        if self._records or self._state.stop is None:
            self._state.stop = StopRecord(self._measure_wall_seconds(), self.error)
            self._records.append(self._state.stop)

    def _measure_wall_seconds(self) -> float:
        """No process runs throughout, so the time since the journal's last change is added."""
        journal = self._directory.journal
        if journal.exists() and not self._records:
            self._state.wall_seconds += max(time.time() - journal.stat().st_mtime, 0)
        return round(self._state.wall_seconds, 3)

    def _read_journal_signature(self) -> tuple[int, int]:
        status = self._directory.journal.stat()
        return status.st_ino, status.st_size
