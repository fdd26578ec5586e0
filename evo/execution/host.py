"""The CPUs, memory and disk that this process may use. Ray ignores affinity, nested cgroups and Slurm."""

import os
import platform
import re
import shutil
from collections.abc import Iterator
from pathlib import Path

ROOT = Path("/")


def count_usable_cpus(root: Path = ROOT) -> int:
    affinity = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
    limits = [
        float(affinity),
        *_read_slurm_limit("SLURM_CPUS_PER_TASK"),
        *_read_slurm_limit("SLURM_CPUS_ON_NODE"),
    ]
    for cgroup in _iterate_cgroups(root, "cpu"):
        quota = _read_words(cgroup / "cpu.max") or _read_words(
            cgroup / "cpu.cfs_quota_us", cgroup / "cpu.cfs_period_us"
        )
        if quota and quota[0].isdecimal():
            limits.append(int(quota[0]) / int(quota[1]))
    return max(1, int(min(limits)))


def get_usable_memory_bytes(root: Path = ROOT) -> int:
    megabytes = [
        *_read_slurm_limit("SLURM_MEM_PER_NODE"),
        *(per_cpu * count_usable_cpus(root) for per_cpu in _read_slurm_limit("SLURM_MEM_PER_CPU")),
    ]
    limits = [os.sysconf("SC_PAGE_SIZE") * os.sysconf("SC_PHYS_PAGES"), *(size << 20 for size in megabytes)]
    for cgroup in _iterate_cgroups(root, "memory"):
        limits += map(
            int, filter(str.isdecimal, _read_words(cgroup / "memory.max", cgroup / "memory.limit_in_bytes"))
        )
    return min(limits)


def get_free_disk_bytes(directory: Path) -> int:
    """Return the free space of the file system on which `directory` is, or would be created."""
    resolved = Path(os.path.realpath(directory))
    # Unlike Path.exists, os.path.exists does not raise for a name that is too long or a denied parent.
    return shutil.disk_usage(next(filter(os.path.exists, (resolved, *resolved.parents)))).free


def get_cpu_type() -> str:
    """Return the CPU type, on which the last bits of floating-point results depend."""
    model = re.search(r"cpu family : \d+ model : \d+", " ".join(_read_words(ROOT / "proc/cpuinfo")))
    return f"{platform.machine()} {model[0].replace(' :', '') if model else platform.processor()}".strip()


def _read_slurm_limit(variable: str) -> list[int]:
    value = os.environ.get(variable, "")
    return [int(value)] if value.isdecimal() and int(value) else []


def _iterate_cgroups(root: Path, controller: str) -> Iterator[Path]:
    """Yield this process's cgroup (v1 or v2) and its ancestors. Any of them may set the limit."""
    for line in _read_words(root / "proc/self/cgroup"):
        controllers, _, group = line.partition(":")[2].partition(":")
        if not controllers or controller in controllers.split(","):
            group_path = Path(group.lstrip("/"))
            yield from (
                root / "sys/fs/cgroup" / controllers / path for path in (group_path, *group_path.parents)
            )


def _read_words(*paths: Path) -> list[str]:
    return [word for path in paths if path.is_file() for word in path.read_text().split()]
