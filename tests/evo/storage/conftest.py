import shutil

import pytest

import evo
from evo.execution.serial_executor import SerialExecutor
from tests.evo.conftest import LEVERS
from tests.evo.execution.fake_jobs import TINY_OVERRIDES


class Runner:
    """Runs the tiny search serially, counts its jobs, and raises KeyboardInterrupt before job `stop_at`."""

    def __init__(self, monkeypatch):
        self.job_count, self.stop_at, self.before_job = 0, None, lambda: None
        submit = SerialExecutor.submit

        def submit_and_count(executor, task):
            if self.job_count == self.stop_at:
                raise KeyboardInterrupt
            self.before_job()
            submit(executor, task)
            self.job_count += 1

        monkeypatch.setattr(SerialExecutor, "submit", submit_and_count)

    def run(self, path, overrides=None):
        self.job_count = 0
        return evo.run(
            "smoke", out=path, overrides={**TINY_OVERRIDES, **(overrides or {})}, serial=True, quiet=True
        ).path

    def run_until_interrupted(self, path, job_count):
        self.stop_at = job_count
        with pytest.raises(KeyboardInterrupt, match="evo resume"):
            self.run(path)
        self.stop_at = None
        return path

    def resume(self, path, overrides=None, **options):
        self.job_count = 0
        return evo.resume(path, overrides=overrides, serial=True, quiet=True, **options).path


@pytest.fixture
def runner(monkeypatch):
    return Runner(monkeypatch)


@pytest.fixture(scope="session")
def reference_run(tmp_path_factory):
    path = tmp_path_factory.mktemp("reference_run") / "run"
    return evo.run("smoke", out=path, overrides=TINY_OVERRIDES, serial=True, quiet=True).path


def run_levers(path, **options):
    """Run a search that takes a fraction of the tiny one's time, and has no checkpoints."""
    return evo.run(LEVERS, out=path, serial=True, quiet=True, **options).path


@pytest.fixture(scope="session")
def levers_run(tmp_path_factory):
    return run_levers(tmp_path_factory.mktemp("levers_run") / "run")


@pytest.fixture
def run_copy(reference_run, tmp_path):
    return shutil.copytree(reference_run, tmp_path / "copy")
