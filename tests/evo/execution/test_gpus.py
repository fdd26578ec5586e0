"""GPUs here are logical ones, which Ray schedules as it does real ones. No job computes on them."""

import os
import subprocess
import sys

import pytest
import torch
from typer.testing import CliRunner

from evo.cli import app
from evo.config.resources import Resources
from evo.errors import InputError
from evo.execution import options
from evo.execution.options import ExecutionOptions
from evo.plans import Job, StaticPlan
from scripts.benchmarks.simulation import run_on_executor
from scripts.local_cluster import ROOT, create_private_environment
from tests.evo.execution.fake_jobs import TINY_OVERRIDES, EnvironmentVariablesJob
from workers.devices import prepare_torch_device


def mock_gpus(monkeypatch, gpu_count, *, is_driver_usable=True):
    monkeypatch.setattr(torch.backends.cuda, "is_built", lambda: True)
    monkeypatch.setattr(torch.cuda, "device_count", lambda: gpu_count)
    monkeypatch.setattr(torch.cuda, "is_available", lambda: gpu_count > 0 and is_driver_usable)


def test_gpu_with_unusable_driver_is_skipped_by_auto_and_rejected_by_cuda(monkeypatch):
    mock_gpus(monkeypatch, 1, is_driver_usable=False)
    monkeypatch.setattr(options, "count_usable_cpus", lambda: 16)
    assert prepare_torch_device("auto").type == "cpu"
    assert ExecutionOptions().with_devices({"auto"}, Resources()).count_workers(Resources()) == 16
    with pytest.raises(InputError, match=r"cannot initialise CUDA .* with the installed driver"):
        ExecutionOptions().with_devices({"cuda"}, Resources())


def test_nondeterministic_operation_raises_an_error_that_names_it(monkeypatch, request):
    mock_gpus(monkeypatch, 1)
    monkeypatch.setattr("os.environ", dict(os.environ))
    monkeypatch.setattr(torch.backends.cudnn, "deterministic", False)
    request.addfinalizer(lambda: torch.use_deterministic_algorithms(False))
    prepare_torch_device("cuda")
    # put_ has no deterministic kernel on any device.
    with pytest.raises(RuntimeError, match="put_ does not have a deterministic implementation"):
        torch.zeros(2).put_(torch.tensor([0]), torch.ones(1))


@pytest.mark.parametrize("options", [[], ["--serial"]])
def test_cuda_without_a_gpu_is_rejected_before_anything_starts(options, tmp_path, monkeypatch):
    monkeypatch.setattr(torch.cuda, "device_count", lambda: 0)
    result = CliRunner().invoke(app, ["run", "pong-pixels", "--out", str(tmp_path / "run"), *options])
    assert (result.exit_code, (tmp_path / "run").exists()) == (2, False)
    assert "device: cuda needs a GPU, but torch" in result.stderr


@pytest.mark.parametrize(
    ("options", "message"),
    [
        (["--set", "learner.device=cuda"], "Add network: torch"),
        (["--set", "learner={network: torch, device: cuda}", "--address", "127.0.0.1:1"], "resources.gpus"),
    ],
)
def test_cuda_needs_torch_and_on_a_cluster_a_reservation(options, message, tmp_path):
    result = CliRunner().invoke(app, ["run", "smoke", "--out", str(tmp_path / "run"), *options])
    assert (result.exit_code, message in result.stderr) == (2, True)


@pytest.mark.parametrize(
    ("execution_options", "device", "gpus", "requested", "reserved", "workers"),
    [
        ({}, "auto", 2, 0, 0.25, 8),
        ({}, "cuda", 1, 0, 0.25, 4),
        ({"workers": 12}, "auto", 2, 0, 0.1666, 12),
        ({}, "auto", 2, 0.4, 0.5, 4),
        ({}, "auto", 2, 1, 1, 2),
        ({}, "auto", 0, 0, 0, 16),
        ({}, "cpu", 2, 0, 0, 16),
        ({"requested_address": "127.0.0.1:1"}, "auto", 2, 0, 0, 16),
    ],
)
def test_gpu_reservation_and_worker_count(
    execution_options, device, gpus, requested, reserved, workers, monkeypatch
):
    mock_gpus(monkeypatch, gpus)
    monkeypatch.setattr(options, "count_usable_cpus", lambda: 16)
    monkeypatch.setattr(options, "open_ray_executor", lambda address, workers, resources, devices: resources)
    resolved, resources = ExecutionOptions(**execution_options), Resources(gpus=requested)
    resolved = resolved.with_devices({device}, resources)
    assert (resolved.open_executor(resources).gpus, resolved.count_workers(resources)) == (reserved, workers)


def test_embedded_ray_assigns_the_local_gpu_to_jobs(tmp_path, monkeypatch):
    mock_gpus(monkeypatch, 1)
    monkeypatch.setenv("RAY_OVERRIDE_RESOURCES", '{"GPU": 1}')
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "3")
    resolved = ExecutionOptions(workers=1)
    resolved = resolved.with_devices({"auto"}, Resources())
    with create_private_environment() as environment:
        for name, value in environment.items():
            monkeypatch.setenv(name, value)
        with resolved.open_executor(Resources()) as executor:
            directory = run_on_executor(
                tmp_path / "run", StaticPlan([Job("a", EnvironmentVariablesJob())]), executor
            )
    assert directory.blobs.get(directory.read_state().results["a"].files["CUDA_VISIBLE_DEVICES"]) == b"3"


def test_serial_needs_no_ray_and_without_it_the_advice_is_serial(tmp_path):
    script = f"""
import sys
sys.modules["ray"] = None
import evo, evo.cli
print(evo.run("smoke", out="serial", overrides={TINY_OVERRIDES!r}, serial=True, quiet=True).status)
sys.argv[1:] = ["run", "smoke", "--out", "embedded"]
evo.cli.main()
"""
    environment = {**os.environ, "PYTHONPATH": str(ROOT)}
    process = subprocess.run(
        [sys.executable, "-c", script], cwd=tmp_path, env=environment, capture_output=True, text=True
    )
    assert (process.stdout, process.returncode) == ("finished\n", 2), process.stderr
    assert "Ray is not installed. Install it, or run with --serial." in process.stderr
