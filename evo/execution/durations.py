"""The expected duration of a job, from completed jobs of the same type."""

import math
from collections import Counter, defaultdict
from collections.abc import Iterable

from evo.plans import Job

STRAGGLER_FACTOR = 4
# Longer than a new worker takes to import and compile.
MIN_STRAGGLER_SECONDS = 30.0


class JobDurations:
    """Keeps the mean duration per step of each job type. A job that does not train counts as one step."""

    def __init__(self) -> None:
        self._total_seconds: defaultdict[type, float] = defaultdict(float)
        self._total_steps: Counter[type] = Counter()

    def record_duration(self, job: Job, seconds: float) -> None:
        self._total_seconds[type(job.spec)] += seconds
        self._total_steps[type(job.spec)] += max(job.steps, 1)

    def estimate_seconds(self, job: Job) -> float:
        """Return the expected duration of `job`, which is infinite until one of its type has completed."""
        total_steps = self._total_steps[type(job.spec)]
        return (
            self._total_seconds[type(job.spec)] / total_steps * max(job.steps, 1) if total_steps else math.inf
        )

    def is_straggler(self, jobs: Iterable[Job], elapsed_seconds: float) -> bool:
        """Return whether `elapsed_seconds` is far too long for running `jobs` in sequence."""
        return elapsed_seconds > MIN_STRAGGLER_SECONDS and (
            elapsed_seconds > STRAGGLER_FACTOR * sum(map(self.estimate_seconds, jobs))
        )
