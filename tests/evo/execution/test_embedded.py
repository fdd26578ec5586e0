"""The `evo` command on an embedded Ray."""

import contextlib
import os
import re
import shutil
import signal
import subprocess
import sys
from pathlib import Path

import psutil
import pytest

import evo
from evo.config.resources import Resources
from evo.errors import InputError
from evo.execution.ray_executor import open_ray_executor
from scripts.experiments.soak import list_recorded_keys, read_outcome
from scripts.local_cluster import create_private_environment, wait_until
from tests.evo.execution.fake_jobs import TINY_OVERRIDES

LOOPBACK = {"127.0.0.1", "::1", "::ffff:127.0.0.1"}
# Enough jobs that a run cannot end between a read of its journal and a signal.
LONG_RUN_OVERRIDES = {**TINY_OVERRIDES, "finals": {**TINY_OVERRIDES["finals"], "seeds": 15}}


@pytest.fixture(scope="module")
def reference(tmp_path_factory):
    directory = tmp_path_factory.mktemp("serial")
    run = evo.run("smoke", out=directory / "run", overrides=LONG_RUN_OVERRIDES, serial=True, quiet=True)
    (directory / "config.yaml").write_text(run.config.model_dump_json())
    return run.path


@pytest.fixture
def temp_directory(monkeypatch):
    """Ray inherits variables that ask for no token and for every interface, and must not obey them."""
    insecure_variables = {"RAY_AUTH_MODE": "disabled", "RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "1"}
    with create_private_environment() as environment:
        for name, value in {**environment, **insecure_variables}.items():
            monkeypatch.setenv(name, value)
        yield Path(environment["TMPDIR"])


@pytest.fixture
def launch(temp_directory, reference, tmp_path):
    drivers = []

    def start(*options, prefix=()):
        run = tmp_path / "run"
        command = ["resume"] if run.exists() else ["run", reference.with_name("config.yaml"), "--out"]
        drivers.append(
            subprocess.Popen(
                [*prefix, sys.executable, "-m", "evo", *command, run, *options],
                stdout=subprocess.DEVNULL,
                stderr=subprocess.PIPE,
                text=True,
                start_new_session=True,
            )
        )
        return drivers[-1]

    yield start
    for driver in drivers:
        if driver.poll() is None:
            os.killpg(driver.pid, signal.SIGKILL)
            driver.communicate()


def list_live_processes(processes, session):
    """Return those of `processes` that still run, and any others in Ray's session."""
    live_processes = []
    for process in psutil.process_iter():
        with contextlib.suppress(psutil.Error, OSError):
            is_ray_process = process in processes or os.getsid(process.pid) == session
            if is_ray_process and process.status() != psutil.STATUS_ZOMBIE:
                live_processes.append(process)
    return live_processes


def test_ray_listens_on_loopback_only_behind_a_token_and_without_a_dashboard(temp_directory, monkeypatch):
    monkeypatch.setenv("SLURM_CPUS_PER_TASK", "1")
    existing_children = set(psutil.Process().children())
    with open_ray_executor(None, None, Resources()) as cluster:
        assert list(cluster.slots.values()) == [1]
        (bridge,) = set(psutil.Process().children()) - existing_children
        commands, hosts = "", set()
        for process in [bridge, *bridge.children(recursive=True)]:
            with contextlib.suppress(psutil.NoSuchProcess):
                commands += " ".join(process.cmdline()) + "\n"
                hosts |= {connection.laddr.ip for connection in process.net_connections("inet")}
        assert {"127.0.0.1"} <= hosts <= LOOPBACK
        assert "gcs_server" in commands
        assert "dashboard.py" not in commands
        assert Path(bridge.cwd()).stat().st_mode & 0o777 == 0o700

        address = re.search(r"--gcs-address=(\S+)", commands)[1]
        with (
            pytest.raises(InputError, match="needs its token"),
            open_ray_executor(address, None, Resources()),
        ):
            pass


@pytest.mark.skipif(not shutil.which("strace"), reason="needs strace")
def test_one_worker_equals_a_serial_run_and_contacts_no_other_host(launch, reference, tmp_path):
    trace = tmp_path / "trace"
    calls = "trace=bind,connect,sendto,sendmmsg"
    driver = launch(
        "--workers", "1", prefix=["strace", "-fqq", "--seccomp-bpf", "-s0", "-e", calls, "-o", trace]
    )
    _, message = driver.communicate()
    if "ptrace" in message.lower():
        pytest.skip("this system forbids tracing")
    assert driver.returncode == 0, message
    assert read_outcome(tmp_path / "run") == read_outcome(reference)
    hosts = set(re.findall(r'(?:inet_addr\(|inet_pton\(AF_INET6, )"([^"]+)"', trace.read_text()))
    assert {"127.0.0.1"} <= hosts <= LOOPBACK


def test_two_workers_equal_a_serial_run_and_leave_nothing_behind(launch, reference, temp_directory, tmp_path):
    driver = launch("--workers", "2")
    wait_until(lambda: list_recorded_keys(tmp_path / "run") or driver.poll() is not None)
    ray = psutil.Process(driver.pid).children(recursive=True)
    _, message = driver.communicate()
    assert driver.returncode == 0, message
    assert read_outcome(tmp_path / "run") == read_outcome(reference)
    assert wait_until(lambda: not list_live_processes(ray, ray[0].pid))
    assert list(temp_directory.iterdir()) == []


def test_a_run_stopped_by_each_signal_equals_the_reference_and_repeats_no_job(
    launch, reference, temp_directory, tmp_path
):
    run = tmp_path / "run"
    for options, signal_number, exit_code in [
        (["--workers", "2"], signal.SIGINT, 130),
        (["--workers", "1"], signal.SIGTERM, 130),
        (["--workers", "2"], signal.SIGKILL, -signal.SIGKILL),
        (["--serial"], signal.SIGINT, 130),
    ]:
        expected_count = len(list_recorded_keys(run)) + 8
        driver = launch(*options)
        wait_until(lambda: len(list_recorded_keys(run)) >= expected_count or driver.poll() is not None)  # noqa: B023
        ray = psutil.Process(driver.pid).children(recursive=True)
        # To the whole group, as a terminal or a scheduler sends it.
        os.killpg(driver.pid, signal_number)
        _, message = driver.communicate()
        assert driver.returncode == exit_code, message
        assert signal_number == signal.SIGKILL or f"evo resume {run}" in message
        assert "Traceback" not in message
        assert evo.open_run(run).status == "interrupted"
        assert wait_until(lambda: not list_live_processes(ray, ray[0].pid if ray else None))  # noqa: B023
        assert list(temp_directory.iterdir()) == []

    evo.resume(run, serial=True, quiet=True)
    assert read_outcome(run) == read_outcome(reference)
    assert sorted(list_recorded_keys(run)) == sorted(list_recorded_keys(reference))


def test_a_driver_killed_while_ray_starts_leaves_nothing_behind(launch, temp_directory, tmp_path):
    driver = launch()
    wait_until(lambda: list(temp_directory.glob("evo-*/r/session_*")))
    ray = psutil.Process(driver.pid).children(recursive=True)
    driver.kill()
    driver.communicate()
    assert wait_until(lambda: not list_live_processes(ray, ray[0].pid))
    assert list(temp_directory.iterdir()) == []
    assert evo.open_run(tmp_path / "run").status == "interrupted"
