"""Checkpoints survive code changes, and a missing one is recomputed by jobs of bounded length."""

import shutil

import pytest

import evo
from evo.storage.run_directory import RunDirectory
from scripts.experiments.soak import read_outcome
from tests.evo.execution.fake_jobs import TINY_OVERRIDES
from workers.checkpoints import CHECKPOINT_FORMAT
from workers.jobs.interface import CHECKPOINT, Output
from workers.jobs.training import Train

JOB_STEPS = 2_048
ONE_LEARNER = {
    **TINY_OVERRIDES,
    "goals": {"win": {"fitness": "margin", "opponents": ["robot"]}},
    "space": {"name": "fixed", "signals": ["won - lost"]},
    "search.seeds": 1,
    "search.job_steps": JOB_STEPS,
    "search.rungs": [{"steps": 5 * JOB_STEPS, "games": 1, "game_steps": 10}],
}


class TrainingLog:
    """Records the target step of each training job, and interrupts the run before `interrupt_at`."""

    def __init__(self, monkeypatch):
        self.targets, self.interrupt_at = [], None
        run_job = Train.run

        def run_logged_job(spec, inputs):
            if spec.target_timesteps // JOB_STEPS == self.interrupt_at:
                raise KeyboardInterrupt
            output = run_job(spec, inputs)
            assert output.train_steps == JOB_STEPS
            self.targets.append(spec.target_timesteps // JOB_STEPS)
            return output

        monkeypatch.setattr(Train, "run", run_logged_job)

    def resume_until(self, path, job_number):
        self.targets, self.interrupt_at = [], job_number
        with pytest.raises(KeyboardInterrupt):
            evo.resume(path, serial=True, quiet=True)
        return self.targets


@pytest.fixture
def training(monkeypatch):
    return TrainingLog(monkeypatch)


@pytest.fixture
def run_path(training, tmp_path):
    """A run that was interrupted after the third job of its only learner."""
    training.interrupt_at = 4
    with pytest.raises(KeyboardInterrupt):
        evo.run("smoke", out=tmp_path / "run", overrides=ONE_LEARNER, serial=True, quiet=True)
    return tmp_path / "run"


def test_a_code_change_keeps_checkpoints(training, run_path, monkeypatch):
    versions = RunDirectory(run_path).read_state().starts[0].versions
    monkeypatch.setattr(
        "evo.execution.runner.get_versions", lambda: {**versions, "evo worker code": "edited"}
    )
    assert training.resume_until(run_path, 5) == [4]


def test_a_format_change_recomputes_checkpoints_one_job_at_a_time(training, run_path, monkeypatch, caplog):
    versions = RunDirectory(run_path).read_state().starts[0].versions
    monkeypatch.setattr("evo.execution.runner.get_versions", lambda: {**versions, "checkpoint format": "99"})
    assert training.resume_until(run_path, 5) == [1, 2, 3, 4]
    assert f"checkpoint format {CHECKPOINT_FORMAT} (here 99)" in caplog.text


def test_an_interrupted_recomputation_continues_from_its_latest_checkpoint(training, run_path):
    shutil.rmtree(run_path / "blobs")
    assert training.resume_until(run_path, 3) == [1, 2]
    assert training.resume_until(run_path, 5) == [3, 4]
    assert len(list((run_path / "blobs").iterdir())) == 1


def test_a_recomputed_checkpoint_with_other_bytes_is_recorded(training, run_path, monkeypatch):
    shutil.rmtree(run_path / "blobs")
    run_job = Train.run

    def run_in_padded_format(spec, inputs):
        output = run_job(spec, {name: data.removesuffix(b"padding") for name, data in inputs.items()})
        return Output(files={CHECKPOINT: output.files[CHECKPOINT] + b"padding"})

    monkeypatch.setattr(Train, "run", run_in_padded_format)
    assert training.resume_until(run_path, 4) == [1, 2, 3]
    assert training.resume_until(run_path, 5) == [4]


def test_a_failed_recomputation_fails_the_job_that_needs_it(run_path, monkeypatch):
    shutil.rmtree(run_path / "blobs")
    monkeypatch.setattr(Train, "run", lambda spec, inputs: Output(failure="diverged"))
    with pytest.raises(evo.EvoError, match="diverged"):
        evo.resume(run_path, serial=True, quiet=True)
    failures = [result.failure for result in evo.open_run(run_path).results.values()]
    assert failures == [None, None, None, "diverged", "diverged"]


def test_warm_starts_and_leagues_are_recomputed_exactly(runner, tmp_path):
    overrides = {"search.inherit": 1, "goals": {"win": {"fitness": "margin", "opponents": ["robot"]}}}
    overrides["goals"]["win"]["training"] = ["league", "robot"]
    expected = read_outcome(runner.run(tmp_path / "expected", overrides))

    def delete_checkpoints():
        results = RunDirectory(tmp_path / "run").read_state().results.values()
        if runner.job_count % 5 == 0 and runner.job_count < 40:
            for digest in {result.files[CHECKPOINT] for result in results if CHECKPOINT in result.files}:
                (tmp_path / "run" / "blobs" / digest).unlink(missing_ok=True)

    job_count, runner.before_job = runner.job_count, delete_checkpoints
    assert read_outcome(runner.run(tmp_path / "run", overrides)) == expected
    assert runner.job_count > job_count
