"""Faults on a real Ray cluster of several nodes."""

import contextlib
import json
import math
import os
import shutil
import signal
import socket
import time
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace

import psutil
import pytest

import evo
from evo.config.resources import Resources
from evo.errors import EvoError, InputError
from evo.execution.executor import Task, TaskSucceeded
from evo.execution.ray_executor import open_ray_executor
from evo.execution.serial_executor import SerialExecutor
from evo.plans import Job, StaticPlan
from evo.storage.blobs import BlobStore
from scripts.benchmarks.simulation import NoOpJob, run_on_executor
from scripts.experiments.soak import list_recorded_keys, read_outcome, run_soak
from scripts.local_cluster import ROOT, TIMEOUT_SECONDS, start_local_cluster, wait_until
from tests.evo.execution.fake_jobs import (
    TINY_OVERRIDES,
    EnvironmentVariablesJob,
    Gate,
    HashingJob,
    ProcessIdJob,
    RaisingJob,
    create_job_chains,
)

CHAIN_COUNT = 4


@pytest.fixture(scope="module")
def shared_cluster():
    with start_local_cluster() as cluster, pytest.MonkeyPatch.context() as monkeypatch:
        set_environment(monkeypatch, cluster)
        yield cluster


@pytest.fixture
def cluster(shared_cluster):
    """The shared head, without the nodes of earlier tests."""
    yield shared_cluster
    for node in shared_cluster.nodes:
        node.kill()


def set_environment(monkeypatch, cluster):
    for name, value in cluster.environment.items():
        monkeypatch.setenv(name, value)


@pytest.fixture
def gate(tmp_path):
    gate = Gate(tmp_path)
    gate.close()
    return gate


@pytest.fixture
def gated_jobs(gate):
    return create_job_chains(CHAIN_COUNT, gate=gate)


@pytest.fixture
def reference(tmp_path):
    return read_outcome(
        run_on_executor(
            tmp_path / "reference", StaticPlan(create_job_chains(CHAIN_COUNT)), SerialExecutor()
        ).path
    )


@contextlib.contextmanager
def start_driver(cluster, path, jobs, workers=None, devices=(), **resource_options):
    """Yield an executor, and the future of a driver that runs `jobs` on it."""
    resources = Resources(**resource_options)
    with (
        ThreadPoolExecutor(1) as pool,
        open_ray_executor(cluster.address, workers, resources, devices) as executor,
    ):
        yield executor, pool.submit(run_on_executor, path, StaticPlan(jobs), executor, resources)


def read_files(directory, name):
    return sorted(
        directory.blobs.get(result.files[name]) for result in directory.read_state().results.values()
    )


class TestOneNode:
    @pytest.fixture(scope="class")
    @classmethod
    def cluster(cls, shared_cluster):
        node = shared_cluster.add_node(cpus=2, gpus=2, CUDA_VISIBLE_DEVICES="5,7")
        yield shared_cluster
        node.kill()

    def test_a_killed_worker_and_a_hung_one_change_nothing(
        self, cluster, gate, gated_jobs, reference, tmp_path, caplog, monkeypatch
    ):
        monkeypatch.setattr("evo.execution.durations.MIN_STRAGGLER_SECONDS", math.inf)
        with start_driver(cluster, tmp_path / "run", gated_jobs) as (executor, driver):
            killed, hung = wait_until(lambda: len(gate.list_blocked_pids()) == 2 and gate.list_blocked_pids())
            wait_until(lambda: executor.running_count == 2)
            gate.open()
            os.kill(killed, signal.SIGKILL)
            wait_until(
                lambda: len(list_recorded_keys(tmp_path / "run")) == len(create_job_chains(CHAIN_COUNT - 1))
            )
            # Each job has left its policy, and no checkpoint has reached the driver.
            assert len(list(tmp_path.glob("run/blobs/*"))) == len(create_job_chains(CHAIN_COUNT - 1))
            executor.get_time = lambda: time.monotonic() + Resources().timeout
            assert read_outcome(driver.result(TIMEOUT_SECONDS).path) == reference
            assert wait_until(lambda: not psutil.pid_exists(hung))
        assert f"Using the Ray cluster at {cluster.address}" in caplog.text
        assert "crashed or was killed" in caplog.text
        assert "resources.timeout" in caplog.text

    def test_two_runs_each_keep_one_worker_process(self, cluster, tmp_path):
        jobs = [Job(str(index), ProcessIdJob(0.5), steps=index) for index in range(6)]
        with (
            start_driver(cluster, tmp_path / "first", jobs, workers=1) as (_, first),
            start_driver(cluster, tmp_path / "second", jobs, workers=1) as (_, second),
        ):
            pids = [set(read_files(driver.result(TIMEOUT_SECONDS), "pid")) for driver in (first, second)]
        assert list(map(len, pids)) == [1, 1]

    def test_jobs_get_their_threads_and_no_gpu_and_return_tracebacks(
        self, cluster, tmp_path, caplog, monkeypatch
    ):
        # `ray job submit` passes its runtime environment in this variable.
        job_config = {"runtime_env": {"env_vars": {"OMP_NUM_THREADS": "7"}}}
        monkeypatch.setenv("RAY_JOB_CONFIG_JSON_ENV_VAR", json.dumps(job_config))
        jobs = [Job("a", EnvironmentVariablesJob())]
        with start_driver(cluster, tmp_path / "run", jobs, devices={"auto"}, cpus=2) as (executor, driver):
            directory = driver.result(TIMEOUT_SECONDS)
            with pytest.raises(EvoError, match=r"(?s)Job \d .*fake_jobs\.py.*ZeroDivisionError: the reward"):
                run_on_executor(tmp_path / "failing", StaticPlan([Job("0", RaisingJob())]), executor)
        names = ("CUDA_VISIBLE_DEVICES", "NUMBA_NUM_THREADS", "OMP_NUM_THREADS", "PYTHONHASHSEED")
        assert [read_files(directory, name) for name in names] == [[b""], [b"2"], [b"2"], [b"0"]]
        assert "set resources.gpus" in caplog.text

    def test_jobs_share_gpus_by_fractions(self, cluster, gate, tmp_path):
        jobs = [Job(str(number), EnvironmentVariablesJob(gate)) for number in range(3)]
        with start_driver(cluster, tmp_path / "run", jobs, cpus=0.1, gpus=0.5) as (_, driver):
            wait_until(lambda: len(gate.list_blocked_pids()) == 3)
            gate.release()
            devices = read_files(driver.result(TIMEOUT_SECONDS), "CUDA_VISIBLE_DEVICES")
        assert devices in ([b"5", b"5", b"7"], [b"5", b"7", b"7"])

    def test_a_node_whose_torch_finds_no_gpu_is_named(self, cluster, gated_jobs, tmp_path):
        with (
            start_driver(cluster, tmp_path / "run", gated_jobs[:1], devices={"cuda"}, gpus=1) as (_, driver),
            pytest.raises(EvoError, match="device: cuda needs a GPU, but torch"),
        ):
            driver.result(TIMEOUT_SECONDS)

    def test_a_failed_runtime_environment_is_reported_with_its_cause(
        self, cluster, gated_jobs, tmp_path, monkeypatch
    ):
        job_config = {"runtime_env": {"working_dir": "gcs://_ray_pkg_missing.zip"}}
        monkeypatch.setenv("RAY_JOB_CONFIG_JSON_ENV_VAR", json.dumps(job_config))
        with (
            start_driver(cluster, tmp_path / "run", gated_jobs[:1], attempts=1) as (_, driver),
            pytest.raises(EvoError, match=r"could not set up the runtime environment: .*_ray_pkg_missing"),
        ):
            driver.result(TIMEOUT_SECONDS)


@pytest.mark.parametrize(("fault", "max_unsaved_seconds"), [("kill", 60), ("freeze", 0)])
def test_a_run_survives_its_only_node_and_continues_on_a_new_one(
    cluster, gate, reference, tmp_path, caplog, monkeypatch, fault, max_unsaved_seconds
):
    monkeypatch.setattr("evo.execution.checkpoint_saver.MAX_UNSAVED_SECONDS", max_unsaved_seconds)
    # The first job of each chain passes the gate, so the node has their checkpoints when it is lost.
    jobs = [
        replace(job, spec=replace(job.spec, gate=job.after and gate))
        for job in create_job_chains(CHAIN_COUNT)
    ]
    node = cluster.add_node()
    with start_driver(cluster, tmp_path / "run", jobs) as (executor, driver):
        wait_until(lambda: gate.list_blocked_pids() and not executor._save_callbacks)
        gate.open()
        getattr(node, fault)()
        wait_until(lambda: driver.done() or "Waiting for a node" in caplog.text)
        cluster.add_node()
        assert read_outcome(driver.result(TIMEOUT_SECONDS).path) == reference
    assert ("was lost with its node" in caplog.text) == bool(max_unsaved_seconds)


def poll_until(executor, condition):
    def poll_executor():
        executor.wait_for_events()
        return condition()

    wait_until(poll_executor)


def run_task(executor, task):
    executor.submit(task)
    return wait_until(
        lambda: [event for event in executor.wait_for_events() if isinstance(event, TaskSucceeded)]
    )[0]


def test_requests_that_a_frozen_node_never_answers_block_neither_saves_nor_later_tasks(
    cluster, gate, tmp_path
):
    node, blobs, ended_saves = cluster.add_node(), BlobStore(tmp_path / "blobs"), []
    with open_ray_executor(cluster.address, None, Resources()) as executor:
        # Ray returns a checkpoint of under 100 kB inline, so only a larger one stays on its node.
        checkpoint = run_task(executor, Task(0, NoOpJob(0, 1 << 20), {})).checkpoint
        for pack_id in (1, 2, 3):
            executor.submit(Task(pack_id, HashingJob(pack_id, 1, gate), {}))
        poll_until(executor, gate.list_blocked_pids)
        node.freeze()
        checkpoint.save(blobs, lambda: ended_saves.append(blobs.contains(checkpoint.digest)))
        poll_until(executor, lambda: checkpoint.is_lost)
        for pack_id in (1, 2, 3):
            executor.cancel_pack(pack_id)
        cluster.add_node()
        assert run_task(executor, Task(4, HashingJob(4, 1), {})).attempt_id == 4
        poll_until(executor, lambda: ended_saves)
        assert ended_saves == [False]


def test_nodes_that_join_get_jobs_unless_their_code_differs(
    cluster, gate, gated_jobs, reference, tmp_path, caplog
):
    cluster.add_node()
    with start_driver(cluster, tmp_path / "run", gated_jobs) as (_, driver):
        wait_until(gate.list_blocked_pids)
        cluster.add_node(PYTHONPATH=install_edited_code(tmp_path))
        wait_until(lambda: "gets no jobs: a worker process loaded evo worker code" in caplog.text)
        cluster.add_node(PYTHONPATH=install_empty_workers(tmp_path))
        wait_until(lambda: "gets no jobs: it cannot import evo's workers" in caplog.text)
        cluster.add_node()
        wait_until(lambda: len(gate.list_blocked_pids()) == 2)
        gate.open()
        gate.release()
        assert read_outcome(driver.result(TIMEOUT_SECONDS).path) == reference


def test_running_out_of_memory_stops_the_run(cluster, gated_jobs, tmp_path):
    # With this threshold, the memory monitor kills every worker that it sees running.
    cluster.add_node(RAY_memory_usage_threshold="0.00001", RAY_memory_monitor_refresh_ms="2000")
    with (
        start_driver(cluster, tmp_path / "run", gated_jobs[:1], attempts=2) as (_, driver),
        pytest.raises(EvoError, match=r"failed 2 times.*out of memory"),
    ):
        driver.result(TIMEOUT_SECONDS)
    assert list_recorded_keys(tmp_path / "run") == []


def install_edited_code(directory):
    code = shutil.copytree(ROOT / "workers", directory / "edited/workers")
    (code / "seeds.py").write_text((code / "seeds.py").read_text() + "# Edited.\n")
    return str(code.parent)


def install_empty_workers(directory):
    (directory / "bare/workers").mkdir(parents=True)
    (directory / "bare/workers/__init__.py").touch()
    return str(directory / "bare")


def get_input_error(address, tmp_path):
    with pytest.raises(InputError) as caught:
        evo.run("smoke", out=tmp_path / "run", address=address, quiet=True)
    assert not (tmp_path / "run").exists()
    return str(caught.value)


def test_a_wrong_token_is_rejected(cluster, tmp_path, monkeypatch):
    monkeypatch.setenv("RAY_AUTH_TOKEN", "0" * 64)
    monkeypatch.setenv("RAY_ADDRESS", cluster.address)
    assert f"at {cluster.address} needs its token" in get_input_error("auto", tmp_path)


def test_an_address_where_nothing_listens_is_rejected(tmp_path):
    with socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))
        assert "Cannot reach Ray" in get_input_error(f"127.0.0.1:{closed.getsockname()[1]}", tmp_path)


def test_a_short_soak_equals_a_fault_free_run(cluster, tmp_path):
    soak = run_soak(cluster, tmp_path, ["worker", "driver", "node", "worker"], seed=0)
    assert soak.kill_counts == {"worker": 2, "driver": 1, "node": 1}
    assert read_outcome(tmp_path / f"run-{soak.run_count}") == read_outcome(tmp_path / "reference")


def test_an_autoscaler_adds_nodes_for_a_waiting_run_and_removes_them(
    gate, gated_jobs, reference, tmp_path, caplog, monkeypatch
):
    with start_local_cluster(autoscaled_node_count=2) as cluster:
        set_environment(monkeypatch, cluster)
        with start_driver(cluster, tmp_path / "run", gated_jobs) as (executor, driver):
            wait_until(lambda: len(gate.list_blocked_pids()) == 2)
            assert (
                "Waiting for a node that can run a job: it needs 1 CPU, and nodes have 0 CPU" in caplog.text
            )
            gate.open()
            gate.release()
            assert read_outcome(driver.result(TIMEOUT_SECONDS).path) == reference
            poll_until(executor, lambda: len(executor.slots) == 1)


@pytest.mark.parametrize("fault", ["kill", "freeze"])
def test_a_lost_head_stops_the_run_and_says_how_to_resume(tmp_path, monkeypatch, fault):
    with start_local_cluster() as cluster:
        set_environment(monkeypatch, cluster)

        def fail_head(progress, status):
            if status.slot_count is not None:
                monkeypatch.setattr("evo.execution.ray_executor.HEARTBEAT_TIMEOUT_SECONDS", 2)
                getattr(cluster.head, fault)()

        monkeypatch.setattr("evo.execution.progress.ProgressDisplay.update", fail_head)
        with pytest.raises(EvoError, match=r"(?s)Ray.*Continue with: evo resume"):
            evo.run(
                "smoke", out=tmp_path / "run", overrides=TINY_OVERRIDES, address=cluster.address, quiet=True
            )
    assert evo.open_run(tmp_path / "run").status == "failed"
