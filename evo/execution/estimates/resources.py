"""The memory and disk estimate of a search or a study, and its check against this machine's capacity."""

from dataclasses import dataclass
from pathlib import Path

from evo.config.resources import Resources
from evo.errors import InputError
from evo.execution.host import get_free_disk_bytes, get_usable_memory_bytes
from evo.execution.options import ExecutionOptions
from evo.formatting import format_bytes, format_count, format_quantity

# Proportional set sizes, measured on Linux.
DRIVER_BYTES = 60e6
DRIVER_BYTES_PER_JOB = 3e3
RAY_BYTES = 500e6


def count_workers(options: ExecutionOptions, resources: Resources) -> int:
    """Return the number of concurrent jobs. On the embedded Ray, `resources.memory_gb` limits it."""
    worker_count = options.count_workers(resources)
    if reserved_bytes := _get_reserved_bytes(options, resources):
        available_bytes = get_usable_memory_bytes() - DRIVER_BYTES - RAY_BYTES
        return max(1, min(worker_count, int(available_bytes // reserved_bytes)))
    return worker_count


def _get_reserved_bytes(options: ExecutionOptions, resources: Resources) -> float:
    """Return the memory that each job reserves on this machine."""
    return 0 if options.serial or options.address else resources.to_ray_resources().get("memory", 0)


@dataclass(frozen=True, kw_only=True)
class ResourceEstimate:
    options: ExecutionOptions
    resources: Resources
    job_count: float
    steps: float
    workers: int
    worker_memory: float
    peak_disk: float
    reduction_hint: str
    disk_advice: str

    @property
    def memory(self) -> float:
        driver_bytes = DRIVER_BYTES + DRIVER_BYTES_PER_JOB * self.job_count
        ray_bytes = 0 if self.options.serial else RAY_BYTES
        return driver_bytes + ray_bytes + self.workers * self.worker_memory

    def check_capacity(self) -> None:
        """Reject a run that exceeds this machine's memory, before the kernel kills it."""
        if shortage := self._describe_memory_shortage():
            raise InputError(shortage)

    def check_disk_space(self, output_directory: Path) -> None:
        """Reject a new run that would fill the disk. A resumed run already occupies part of `peak_disk`."""
        if shortage := self._describe_disk_shortage(output_directory):
            raise InputError(shortage)

    def get_shortage_rows(self, output_directory: Path) -> dict[str, str]:
        """Return the rows that `--dry-run` adds if `check_capacity` or `check_disk_space` would raise."""
        rows = {
            "memory shortage": self._describe_memory_shortage(),
            "disk shortage": self._describe_disk_shortage(output_directory),
        }
        return {label: shortage for label, shortage in rows.items() if shortage}

    def format_rows(self) -> dict[str, str]:
        """Return the rows that `--dry-run` prints."""
        return {
            "jobs": f"about {self.job_count:,.0f}",
            "training steps": f"about {format_count(self.steps)}",
            "memory": f"about {self._format_memory()}, {format_bytes(self.worker_memory)} for each",
            "disk": f"about {format_bytes(self.peak_disk)} at the peak",
        }

    def _describe_memory_shortage(self) -> str | None:
        usable_bytes = get_usable_memory_bytes()
        if _get_reserved_bytes(self.options, self.resources) > usable_bytes:
            return (
                f"Each job reserves resources.memory_gb={self.resources.memory_gb:g}, but this run "
                f"may use {format_bytes(usable_bytes)} of memory. Lower resources.memory_gb."
            )
        if not self.options.address and self.memory > usable_bytes:
            return (
                f"This run needs about {self._format_memory()}, "
                f"and may use {format_bytes(usable_bytes)} of memory. {self.reduction_hint}"
            )
        return None

    def _describe_disk_shortage(self, output_directory: Path) -> str | None:
        free_bytes = get_free_disk_bytes(output_directory)
        if self.peak_disk <= free_bytes:
            return None
        return (
            f"This run needs about {format_bytes(self.peak_disk)} of disk at the peak, "
            f"but {output_directory} has {format_bytes(free_bytes)} free. "
            f"Choose an --out on a larger disk, or {self.disk_advice}."
        )

    def _format_memory(self) -> str:
        return f"{format_bytes(self.memory)} with {format_quantity(self.workers, 'worker')}"
