"""Deciding which of the checkpoints that stay on workers are copied to the run directory."""

from functools import partial

from evo.execution.artifacts import ArtifactStore
from evo.execution.checkpoint_references import CheckpointReferences
from evo.execution.executor import RemoteCheckpoint
from evo.plans import Job
from evo.storage.blobs import BlobStore

MAX_UNSAVED_SECONDS = 60.0
"""A checkpoint is saved once it would take this much job time to recompute."""


class CheckpointSaver:
    """Until a checkpoint is saved, it references its restart checkpoint: the last saved one of its chain.

    The threshold is in job time, so the driver receives at most one checkpoint per worker in that time.
    """

    def __init__(self, blobs: BlobStore, artifacts: ArtifactStore, references: CheckpointReferences) -> None:
        self._blobs, self._artifacts, self._references = blobs, artifacts, references
        self._unsaved_chains: dict[str | None, tuple[str | None, float]] = {}
        """By job key, the key of the restart checkpoint and the job time since it."""
        self.pending_saves: dict[str, list[str]] = {}
        """The keys of the jobs whose checkpoint is being copied, by its digest."""

    def add_checkpoint(self, job: Job, checkpoint: RemoteCheckpoint, job_seconds: float) -> None:
        """Call this before `JobGraph.mark_completed`, which releases the input checkpoint of `job`."""
        restart_key, unsaved_seconds = self._unsaved_chains.get(job.after, (job.after, 0.0))
        self._artifacts.remote_checkpoints[checkpoint.digest] = checkpoint
        self._references.set_restart_checkpoint(job.key, restart_key)
        if unsaved_seconds + job_seconds < MAX_UNSAVED_SECONDS:
            self._unsaved_chains[job.key] = restart_key, unsaved_seconds + job_seconds
            return
        self._unsaved_chains.pop(job.key, None)
        if checkpoint.digest not in self.pending_saves:
            checkpoint.save(self._blobs, partial(self._finish_save, checkpoint.digest))
        self.pending_saves.setdefault(checkpoint.digest, []).append(job.key)

    def _finish_save(self, digest: str) -> None:
        job_keys = self.pending_saves.pop(digest)
        if self._blobs.contains(digest):
            # Freeing the node's copy lets an autoscaler remove the node.
            self._artifacts.remote_checkpoints.pop(digest, None)
            for key in job_keys:
                self._references.set_restart_checkpoint(key, None)
            self._references.discard_if_unreferenced(digest)
