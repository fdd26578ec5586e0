import os

import pytest

from evo.config.resources import Resources
from evo.errors import InputError
from evo.execution.host import count_usable_cpus, get_usable_memory_bytes
from evo.execution.options import ExecutionOptions

MB = 1 << 20


@pytest.fixture(autouse=True)
def host_of_64_cpus(monkeypatch):
    monkeypatch.setattr(os, "sched_getaffinity", lambda _: set(range(64)), raising=False)
    for name in [name for name in os.environ if name.startswith("SLURM_")]:
        monkeypatch.delenv(name)


def write_cgroup(root, membership, files):
    for name, text in {
        "proc/self/cgroup": membership,
        **{f"sys/fs/cgroup/{k}": v for k, v in files.items()},
    }.items():
        (root / name).parent.mkdir(parents=True, exist_ok=True)
        (root / name).write_text(text + "\n")
    return root


def test_affinity_limits_the_cpus(tmp_path, monkeypatch):
    monkeypatch.setattr(os, "sched_getaffinity", lambda _: {3, 5, 7})
    assert count_usable_cpus(tmp_path) == 3


@pytest.mark.parametrize(
    ("membership", "files", "cpus"),
    [
        ("0::/", {"cpu.max": "max 100000"}, 64),
        ("0::/", {"cpu.max": "250000 100000"}, 2),
        ("0::/", {"cpu.max": "50000 100000"}, 1),
        ("0::/job/step", {"job/cpu.max": "400000 100000", "job/step/cpu.max": "max 100000"}, 4),
        (
            "3:cpu,cpuacct:/a",
            {"cpu,cpuacct/a/cpu.cfs_quota_us": "300", "cpu,cpuacct/a/cpu.cfs_period_us": "100"},
            3,
        ),
        ("3:cpu:/", {"cpu/cpu.cfs_quota_us": "-1", "cpu/cpu.cfs_period_us": "100000"}, 64),
    ],
)
def test_the_tightest_cgroup_limits_the_cpus(tmp_path, membership, files, cpus):
    assert count_usable_cpus(write_cgroup(tmp_path, membership, files)) == cpus


@pytest.mark.parametrize(
    ("membership", "files"),
    [
        ("0::/job/step", {"job/memory.max": str(100 * MB), "job/step/memory.max": "max"}),
        ("4:memory:/pod", {"memory/memory.limit_in_bytes": str(100 * MB)}),
    ],
)
def test_the_tightest_cgroup_limits_the_memory(tmp_path, membership, files):
    assert get_usable_memory_bytes(write_cgroup(tmp_path, membership, files)) == 100 * MB


@pytest.mark.parametrize(
    "variables",
    [
        {"SLURM_CPUS_PER_TASK": "4", "SLURM_CPUS_ON_NODE": "16", "SLURM_MEM_PER_CPU": "50"},
        {"SLURM_CPUS_ON_NODE": "4", "SLURM_MEM_PER_NODE": "200"},
    ],
)
def test_slurms_allocation_is_respected(tmp_path, monkeypatch, variables):
    for name, value in variables.items():
        monkeypatch.setenv(name, value)
    assert (count_usable_cpus(tmp_path), get_usable_memory_bytes(tmp_path)) == (4, 200 * MB)


def test_slurms_zero_means_all_the_memory(tmp_path, monkeypatch):
    total_bytes = get_usable_memory_bytes(tmp_path)
    monkeypatch.setenv("SLURM_MEM_PER_NODE", "0")
    assert get_usable_memory_bytes(tmp_path) == total_bytes


@pytest.mark.parametrize(
    ("resources", "slots"),
    [
        ({}, 8),
        ({"cpus": 3}, 2),
        ({"cpus": 0.1}, 80),
        ({"gpus": 0.25}, 4),
        ({"gpus": 2}, 0),
        ({"memory_gb": 5}, 3),
    ],
)
def test_the_scarcest_resource_limits_the_jobs_on_a_node(resources, slots):
    assert Resources(**resources).count_slots({"CPU": 8, "GPU": 1, "memory": 16e9}) == slots


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"workers": 0}, "at least 1"),
        ({"workers": 10_000}, "oversubscribe"),
        ({"serial": True, "workers": 2}, "--serial"),
        ({"serial": True, "requested_address": "127.0.0.1:1"}, "--serial"),
        ({"requested_address": "head"}, "HOST:PORT"),
        ({"requested_address": "ray://127.0.0.1:10001"}, "Ray Client.*ray job submit"),
        ({"requested_address": "127.0.0.1:99999"}, "HOST:PORT"),
    ],
)
def test_invalid_execution_options_are_rejected(options, message):
    with pytest.raises(InputError, match=message):
        ExecutionOptions(**options).open_executor(Resources())


@pytest.mark.parametrize(
    ("options", "expected"),
    [
        (ExecutionOptions(), "head:6379"),
        (ExecutionOptions(None, "other:6379"), "other:6379"),
        (ExecutionOptions(None, "auto"), "auto"),
        (ExecutionOptions(None, "local"), None),
        (ExecutionOptions(serial=True), None),
    ],
)
def test_ray_address_is_the_default_address(options, expected, monkeypatch):
    monkeypatch.setenv("RAY_ADDRESS", "head:6379")
    assert options.with_devices([], Resources()).address == expected


def test_an_unusable_ray_address_is_named(monkeypatch):
    monkeypatch.setenv("RAY_ADDRESS", "http://127.0.0.1:8265")
    with pytest.raises(InputError, match=r'RAY_ADDRESS is "http://127.0.0.1:8265".*--address local'):
        ExecutionOptions()
