"""Turning decisions and job outputs into blobs and journal records."""

import time
from dataclasses import replace

from evo.execution.artifacts import ArtifactStore
from evo.execution.executor import RemoteCheckpoint
from evo.plans import Decision, JobResult
from evo.storage.records import CompletionRecord, DecisionRecord, Record, StopRecord
from evo.storage.run_directory import RunState
from workers.jobs.interface import CHECKPOINT, Output


class RunRecorder:
    """Writes blobs and updates `state.results` immediately. Records are buffered until `pop_records`."""

    def __init__(self, state: RunState, artifacts: ArtifactStore) -> None:
        self._results, self._artifacts = state.results, artifacts
        self._decision_count = len(state.decisions)
        self._start_time = time.monotonic() - state.wall_seconds
        self._records: list[Record] = []

    def record_decision(self, decision: Decision) -> None:
        self._records.append(DecisionRecord(self._decision_count, decision))
        self._decision_count += 1

    def record_output(self, key: str, output: Output, checkpoint: RemoteCheckpoint | None) -> None:
        digests = {name: self._artifacts.save(name, content) for name, content in output.files.items()}
        if checkpoint:
            digests[CHECKPOINT] = checkpoint.digest
        self._record_result(
            JobResult(key, output.metrics, digests, output.failure, output.train_steps, output.cpu_seconds)
        )

    def record_recomputed_checkpoint(
        self, key: str, output: Output, checkpoint: RemoteCheckpoint | None
    ) -> None:
        """Replace only the checkpoint of job `key`: decisions already depend on its recorded metrics."""
        result = self._results[key]
        digest = (
            checkpoint.digest if checkpoint else self._artifacts.save(CHECKPOINT, output.files[CHECKPOINT])
        )
        # The digest differs only after a change of checkpoint format, code, library or CPU.
        if digest != result.files[CHECKPOINT]:
            self._record_result(replace(result, files={**result.files, CHECKPOINT: digest}))

    def record_stop(self, error: str | None) -> None:
        self._records.append(StopRecord(self._get_wall_seconds(), error))

    def pop_records(self) -> list[Record]:
        records, self._records = self._records, []
        return records

    def _record_result(self, result: JobResult) -> None:
        self._results[result.key] = result
        self._records.append(CompletionRecord(result, self._get_wall_seconds()))

    def _get_wall_seconds(self) -> float:
        return round(time.monotonic() - self._start_time, 3)
