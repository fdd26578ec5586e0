"""A job is a pure function of its spec and of files that earlier jobs saved."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Protocol

Metrics = dict[str, dict[str, float]]
"""The mean of each metric over the evaluation episodes, by opponent and then by metric name."""

CHECKPOINT = "state"
"""The name of the file that the next job of a training run starts from. Other files are permanent."""

RESTART_ARTIFACT = "restart"
"""An empty file. Its job could not replay the episodes of its checkpoint, so the run is not repeatable."""

Inputs = Mapping[str, bytes]
"""The content of `CHECKPOINT` and of any artifacts of earlier jobs, by input name."""


@dataclass(frozen=True)
class Output:
    metrics: Metrics = field(default_factory=dict)
    files: dict[str, bytes] = field(default_factory=dict)
    failure: str | None = None
    """Why there is no score. The failure is deterministic, so a retry would not help.

    The first line is the cause, and any further lines are a traceback.
    """
    train_steps: int = 0
    cpu_seconds: float = 0.0
    """The CPU time of the job, excluding imports and compilation."""


class JobSpec(Protocol):
    def run(self, inputs: Inputs) -> Output:
        """Run the job. If `inputs` lacks its `CHECKPOINT`, recompute that first, with the same result."""
