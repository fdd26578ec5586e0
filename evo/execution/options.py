"""Where jobs run: the `--workers`, `--address` and `--serial` options."""

import os
import re
from collections.abc import Collection
from contextlib import AbstractContextManager, nullcontext
from dataclasses import dataclass, replace
from typing import Self

from evo.config.resources import Resources
from evo.errors import InputError
from evo.execution.executor import Executor
from evo.execution.gpus import assign_gpu_fraction, round_gpu_fraction
from evo.execution.host import count_usable_cpus
from evo.execution.ray_executor import open_ray_executor
from evo.execution.serial_executor import SerialExecutor
from workers.devices import Device, count_gpus, diagnose_gpu

MAX_WORKERS_PER_CPU = 8
ADDRESS_VARIABLE = "RAY_ADDRESS"
"""The default of `--address`. `ray job submit` and KubeRay set it."""


@dataclass(frozen=True)
class ExecutionOptions:
    workers: int | None = None
    requested_address: str | None = None
    serial: bool = False
    devices: frozenset[Device] = frozenset()
    """The devices that jobs request, other than the CPU."""

    def __post_init__(self) -> None:
        if self.workers is not None and self.workers < 1:
            raise InputError(f"--workers must be at least 1, not {self.workers}.")
        if self.serial and (self.requested_address or (self.workers or 1) > 1):
            raise InputError(
                "--serial runs jobs one at a time in this process, so it takes no --address or --workers."
            )
        if self.requested_address is not None:
            _check_address(self.requested_address, "--address")
        elif self.address:
            _check_address(self.address, ADDRESS_VARIABLE)

    @property
    def address(self) -> str | None:
        """The cluster's HOST:PORT or `auto`, or None if jobs run on this machine."""
        address = self.requested_address or os.environ.get(ADDRESS_VARIABLE) or "local"
        return None if self.serial or address == "local" else address

    def open_executor(self, resources: Resources) -> AbstractContextManager[Executor]:
        if self.serial:
            return nullcontext(SerialExecutor())
        if not self.address and (self.workers or 0) > MAX_WORKERS_PER_CPU * count_usable_cpus():
            raise InputError(
                f"--workers {self.workers} would oversubscribe this machine's {count_usable_cpus()} CPUs. "
                f"Use at most {MAX_WORKERS_PER_CPU * count_usable_cpus()}."
            )
        return open_ray_executor(self.address, self.workers, self._get_reservation(resources), self.devices)

    def with_devices(self, devices: Collection[Device], resources: Resources) -> Self:
        """Return a copy with `devices`. Raise InputError if jobs would request an unavailable GPU."""
        if "cuda" in devices:
            self._check_gpus(resources)
        return replace(self, devices=frozenset(devices) - {"cpu"})

    def count_workers(self, resources: Resources) -> int:
        """Return the number of concurrent jobs, as far as it is known before connecting to Ray."""
        if self.serial or self.workers:
            return self.workers or 1
        capacity = count_usable_cpus() / resources.cpus
        if gpu_count := self._count_local_gpus():
            capacity = min(capacity, gpu_count / self._get_reservation(resources).gpus)
        return max(1, int(capacity))

    def _check_gpus(self, resources: Resources) -> None:
        if self.address and not resources.gpus:
            raise InputError("device: cuda needs a GPU for each job. Set resources.gpus, such as 1 or 0.25.")
        if not self.address and (problem := diagnose_gpu()):
            raise InputError(
                f"device: cuda needs a GPU, but {problem}. "
                "Set device to cpu or auto, or run on a cluster that has GPUs with --address."
            )

    def _get_reservation(self, resources: Resources) -> Resources:
        """Return what each job reserves. Only local GPUs are used by default: a cluster's may be shared."""
        if not resources.gpus and (gpu_count := self._count_local_gpus()):
            return assign_gpu_fraction(resources, gpu_count, self.workers)
        return round_gpu_fraction(resources)

    def _count_local_gpus(self) -> int:
        """Return this machine's GPU count, or 0 if jobs run elsewhere or request no GPU."""
        return count_gpus() if not self.address and self.devices else 0


def _check_address(address: str, source: str) -> None:
    if "://" in address:
        service = "Ray Client" if address.startswith("ray://") else "a dashboard"
        raise InputError(
            f'{source} is "{address}", the address of {service}, but evo must run on a node of the cluster. '
            "Submit it with `ray job submit -- evo run ...`, or run it on the head with --address auto. "
            "--address local runs jobs on this machine."
        )
    port = re.fullmatch(r"[\w.:\[\]-]+:(\d{1,5})", address)
    if address not in ("auto", "local") and not (port and int(port[1]) < 1 << 16):
        raise InputError(
            f'{source} must be a Ray head\'s HOST:PORT (such as head:6379), auto or local, not "{address}".'
        )
