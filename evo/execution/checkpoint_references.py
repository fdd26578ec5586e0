"""Reference counting for checkpoints, which decides when their blobs can be deleted."""

from collections import Counter
from collections.abc import Iterator, Mapping

from evo.plans import JobResult
from workers.jobs.interface import CHECKPOINT


class CheckpointReferences:
    """Counts the references to each job's checkpoint. A checkpoint is live if it is saved and referenced."""

    def __init__(self, results: Mapping[str, JobResult]) -> None:
        self._results = results
        self._reference_counts: Counter[str] = Counter()
        self.live_digests: dict[str, str] = {}
        """The digest of each live checkpoint, by job key."""
        # Two rewards that never differed in training give identical checkpoints, which share one blob.
        self._digest_counts: Counter[str] = Counter()
        self._unreferenced_digests: set[str] = set()
        self._restart_keys: dict[str, str] = {}

    def acquire(self, job_key: str) -> None:
        self._reference_counts[job_key] += 1

    def release(self, job_key: str) -> None:
        self._reference_counts[job_key] -= 1
        if self._reference_counts[job_key] <= 0:
            del self._reference_counts[job_key]
            self.unregister(job_key)
            self.set_restart_checkpoint(job_key, None)

    def set_restart_checkpoint(self, job_key: str, restart_key: str | None) -> None:
        """Keep the checkpoint of job `restart_key` for as long as that of job `job_key` is referenced."""
        previous_key = self._restart_keys.pop(job_key, None)
        if restart_key and job_key in self._reference_counts:
            self._restart_keys[job_key] = restart_key
            self.acquire(restart_key)
        if previous_key:
            self.release(previous_key)

    def discard_if_unreferenced(self, digest: str) -> None:
        """Include `digest` in the next `pop_unreferenced_digests`, unless it is live then."""
        self._unreferenced_digests.add(digest)

    def register(self, job_key: str) -> None:
        """Track the checkpoint, if any, in the recorded result of job `job_key`."""
        digest = self._results[job_key].files.get(CHECKPOINT)
        if digest is None:
            del self._reference_counts[job_key]
        elif job_key not in self._reference_counts:
            self._unreferenced_digests.add(digest)
        elif job_key not in self.live_digests:
            self.live_digests[job_key] = digest
            self._digest_counts[digest] += 1

    def unregister(self, job_key: str) -> None:
        """Stop tracking the checkpoint of job `job_key`, without changing its reference count."""
        if digest := self.live_digests.pop(job_key, None):
            self._digest_counts[digest] -= 1
            if not self._digest_counts[digest]:
                del self._digest_counts[digest]
                self._unreferenced_digests.add(digest)

    def pop_unreferenced_digests(self) -> Iterator[str]:
        digests, self._unreferenced_digests = self._unreferenced_digests, set()
        return (digest for digest in digests if digest not in self._digest_counts)
