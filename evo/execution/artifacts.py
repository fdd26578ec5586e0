"""The output files of a run's jobs, addressed by `ArtifactRef`."""

from collections.abc import Iterable, Mapping

from evo.execution.executor import RemoteCheckpoint
from evo.plans import ArtifactRef, JobResult
from evo.storage.blobs import BlobStore, CorruptBlobError
from workers.jobs.interface import CHECKPOINT, Inputs


class MissingCheckpointError(CorruptBlobError):
    """A checkpoint is missing or corrupt, so the job that saved it must run again."""


class ArtifactStore:
    def __init__(self, blobs: BlobStore, results: Mapping[str, JobResult]) -> None:
        self._blobs, self._results = blobs, results
        self.remote_checkpoints: dict[str, RemoteCheckpoint] = {}
        """The checkpoints that are on workers and not known to be in the run directory, by digest."""

    def load_inputs(self, refs: Mapping[str, ArtifactRef]) -> tuple[Inputs, RemoteCheckpoint | None]:
        """Return the content of `refs`, but only a reference for a `CHECKPOINT` input that a worker has."""
        ref = refs.get(CHECKPOINT)
        checkpoint = self.remote_checkpoints.get(self._get_digest(ref)) if ref else None
        if checkpoint and not checkpoint.is_lost:
            return {
                name: self._load_artifact(ref) for name, ref in refs.items() if name != CHECKPOINT
            }, checkpoint
        return {name: self._load_artifact(ref) for name, ref in refs.items()}, None

    def save(self, name: str, content: bytes) -> str:
        """Store the output file `name`, and return its digest."""
        # Checkpoints skip fsync: one that a power loss corrupts fails its digest check and is recomputed.
        return self._blobs.put(content, durable=name != CHECKPOINT)

    def delete_checkpoint(self, digest: str) -> None:
        self.remote_checkpoints.pop(digest, None)
        self._blobs.delete(digest)

    def _get_digest(self, ref: ArtifactRef) -> str:
        return self._results[ref.job_key].files[ref.name]

    def _load_artifact(self, ref: ArtifactRef) -> bytes:
        """Return the verified content of `ref`. A corrupt checkpoint is deleted."""
        digest = self._get_digest(ref)
        try:
            return self._blobs.get(digest)
        except CorruptBlobError as error:
            if not ref.is_checkpoint:
                raise
            self._blobs.delete(digest)
            is_remote = digest in self.remote_checkpoints
            message = (
                f"The checkpoint of job {ref.job_key} was lost with its node" if is_remote else str(error)
            )
            raise MissingCheckpointError(message) from None


def list_permanent_digests(results: Iterable[JobResult]) -> set[str]:
    """Return the digests of the permanent files of `results`, which are all but the checkpoints."""
    return {digest for result in results for name, digest in result.files.items() if name != CHECKPOINT}
