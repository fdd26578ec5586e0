"""The scripts in configs/cluster, run against stub commands that log their arguments."""

import os
import subprocess
from pathlib import Path

import pytest
from ruamel.yaml import YAML

DIRECTORY = Path(__file__).parents[3] / "configs/cluster"
SLURM_STUBS = {
    "python": "echo token",
    "scontrol": "echo a; echo b",
    "sleep": "/bin/sleep 0.02",
    "ray": 'echo "0B/1GiB memory"',
    "srun": "exit 1",
    "evo": "until [ $(grep -c nodelist=b log) -gt 1 ] && grep -q nodelist=a log; do /bin/sleep 0.02; done",
}


def run_with_stubs(command, stubs, directory, **environment):
    """Return each call of a stub as a line."""
    for name, body in stubs.items():
        (directory / name).write_text(f'#!/bin/sh\necho "{name} $*" >>log\n{body}\n')
        (directory / name).chmod(0o755)
    environment["PATH"] = f"{directory}:{os.environ['PATH']}"
    subprocess.run(command, cwd=directory, env=environment, check=True, timeout=60)
    return (directory / "log").read_text().splitlines()


@pytest.mark.parametrize(
    ("memory_variables", "expected_options"),
    [
        ({"SLURM_MEM_PER_NODE": "1000"}, "--memory 734003200 --object-store-memory 209715200 "),
        ({"SLURM_MEM_PER_CPU": "250"}, "--memory 734003200 --object-store-memory 209715200 "),
        ({"SLURM_MEM_PER_NODE": "0"}, ""),
        ({}, ""),
    ],
)
def test_slurm_gives_ray_the_allocation_and_restarts_a_node(tmp_path, memory_variables, expected_options):
    command = ["bash", DIRECTORY / "slurm.sbatch", "search.yaml", "run", "--storage-uri", "store"]
    allocation = {"SLURM_JOB_NODELIST": "a,b", "SLURM_JOB_ID": "7", "SLURM_CPUS_PER_TASK": "4"}
    calls = run_with_stubs(command, SLURM_STUBS, tmp_path, **allocation, **memory_variables)
    assert "evo run search.yaml --out run --address a:20007 --storage-uri store" in calls
    for node, cpu_count, min_start_count in [("a", 2, 1), ("b", 4, 2)]:
        starts = [call for call in calls if f"--nodelist={node}" in call]
        assert len(starts) >= min_start_count
        assert starts[0].endswith(f"--address a:20007 --num-gpus 0 {expected_options}--num-cpus {cpu_count}")


@pytest.mark.parametrize(
    ("show_status", "expected_call"),
    [(2, "evo run pong --out run --storage-uri store"), (0, "evo resume store --out run")],
)
def test_a_ray_job_resumes_if_its_mirror_has_a_run(tmp_path, show_status, expected_call):
    config_map, _ = YAML(typ="safe").load_all(DIRECTORY / "rayjob.yaml")
    command, stub = ["sh", "-c", config_map["data"]["launch.sh"]], f"[ $1 != show ] || exit {show_status}"
    calls = run_with_stubs(command, {"evo": stub}, tmp_path, STORAGE_URI="store", RUN_DIRECTORY="run")
    assert calls == ["evo show store", expected_call]


@pytest.mark.parametrize("name", ["kuberay.yaml", "rayjob.yaml"])
def test_every_pod_has_usage_statistics_off_and_normal_priority(name):
    *_, resource = YAML(typ="safe").load_all(DIRECTORY / name)
    cluster = resource["spec"].get("rayClusterSpec", resource["spec"])
    for group in [cluster["headGroupSpec"], *cluster["workerGroupSpecs"]]:
        variables = {
            item["name"]: item["value"] for item in group["template"]["spec"]["containers"][0]["env"]
        }
        assert (variables["RAY_USAGE_STATS_ENABLED"], variables["RAY_worker_niceness"]) == ("0", "0")
