"""A snapshot of the driver's progress."""

from dataclasses import dataclass


@dataclass(frozen=True)
class DriverStatus:
    completed_job_count: int
    pending_job_count: int
    running_count: int
    slot_count: int | None
    """None until the workers have started."""
    completed_steps: float
    remaining_steps: float
    """An estimate, since later rounds depend on results."""
    status_lines: list[str]

    @property
    def completed_fraction(self) -> float:
        """The fraction of training steps that are complete, or of jobs if the plan does not train."""
        if total_steps := self.completed_steps + self.remaining_steps:
            return self.completed_steps / total_steps
        return self.completed_job_count / max(self.completed_job_count + self.pending_job_count, 1)
