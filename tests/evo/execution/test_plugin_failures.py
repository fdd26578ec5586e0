"""Searches whose plug-in fails, and their resumption with a corrected one."""

from pathlib import Path

import pytest

import evo
from evo.errors import JobFailedError
from scripts.experiments.soak import read_outcome

SOURCE = Path(__file__).parents[1].joinpath("levers.py").read_text()
TRAIN = "    def train(self, until):\n"
REWARDS = ("two", "7*one", "one")


@pytest.fixture
def write_plugin(tmp_path):
    """Write the levers plug-in with `statement` at the start of training."""

    def write(statement="pass"):
        path = tmp_path / "levers.py"
        path.write_text(SOURCE.replace(TRAIN, f"{TRAIN}        import os, sys\n        {statement}\n"))
        return str(path)

    return write


def list_failed_candidates(run):
    return [run.candidate(candidate["id"]) for candidate in run.candidates if candidate["state"] == "failed"]


def resume(path, **overrides):
    return evo.resume(path, overrides=overrides, serial=True, quiet=True)


@pytest.mark.parametrize(
    ("statement", "cause"),
    [("1 / 0", "ZeroDivisionError"), ("sys.exit(0)", "SystemExit: 0"), ("os._exit(0)", "os._exit(0)")],
)
def test_one_failing_candidate_does_not_end_the_search(levers, write_plugin, statement, cause):
    run = levers(*REWARDS, plugin=write_plugin(f"if self.action_rewards.max() == 7: {statement}"))
    assert run.status == "finished"
    assert run.goals["high"]["survivors"][0]["mean"] == 22
    (failed,) = list_failed_candidates(run)
    assert failed["reward"] == "7*one"
    summary, _, traceback = failed["goals"]["high"]["why"].partition("\n")
    assert summary.startswith("failed at rung 1 (10 steps): levers.py, line")
    assert cause in summary
    assert statement in traceback
    assert 'File "workers/jobs/training.py"' in traceback


@pytest.mark.parametrize("error", ["MemoryError", "OSError", "ImportError", "RuntimeError('CUDA error')"])
def test_an_infrastructure_error_never_fails_a_candidate(levers, write_plugin, tmp_path, error):
    with pytest.raises(evo.EvoError, match="Continue with: evo resume"):
        levers(
            *REWARDS, plugin=write_plugin(f"if self.action_rewards.max() == 7: raise ValueError from {error}")
        )
    assert not any(result.failure for result in evo.open_run(tmp_path / "run").results.values())


@pytest.mark.parametrize("statement", ["1 / 0", "raise DivergedError('overflow')"])
def test_a_corrected_plugin_completes_a_search_in_which_all_failed(levers, write_plugin, tmp_path, statement):
    with pytest.raises(JobFailedError, match=r"evo resume \S+ --set plugin=FILE") as caught:
        levers(*REWARDS, plugin=write_plugin(statement))
    assert "Continue with" not in str(caught.value)
    run = resume(tmp_path / "run", plugin=write_plugin())
    (change,) = run.summary()["changes"]
    assert "corrected plug-in, levers.py" in change
    corrected = read_outcome(run.path.rename(tmp_path / "corrected"))
    assert corrected == read_outcome(levers(*REWARDS, plugin=write_plugin()).path)


def test_a_corrected_plugin_retries_failed_finals_but_keeps_search_decisions(levers, write_plugin):
    # The first of two evaluations in finals is at step 5, where no search job stops.
    run = levers(*REWARDS, plugin=write_plugin("assert self.action_rewards.max() != 7 and self.steps != 5"))
    assert "AssertionError" in run.goals["high"]["survivors"][0]["failure"]
    run = resume(run, plugin=write_plugin())
    assert (run.status, run.goals["high"]["survivors"][0]["mean"]) == ("finished", 22)
    assert [candidate["reward"] for candidate in list_failed_candidates(run)] == ["7*one"]


def test_a_corrected_plugin_permits_no_other_change(levers, write_plugin):
    run = levers()
    with pytest.raises(evo.InputError, match=r"^seed: cannot change"):
        resume(run, plugin=write_plugin(), seed=1)
    assert evo.open_run(run).summary()["changes"] == []


def test_an_error_in_an_analysis_stops_it_and_is_not_recorded(levers, write_plugin):
    run = levers("7*two + one", plugin=write_plugin("assert self.action_rewards.max() != 1"))
    with pytest.raises(JobFailedError, match="AssertionError"):
        evo.analyze(run, serial=True, quiet=True)
    assert not any(result.failure for result in run.read_analysis_results("ablation").values())


@pytest.mark.parametrize("line", ["    def step(self, actions):\n", "    def seat_count(self):\n"])
def test_sys_exit_during_validation_is_an_error(command, tmp_path, line):
    (tmp_path / "levers.py").write_text(SOURCE.replace(line, f"{line}        raise SystemExit(0)\n"))
    (tmp_path / "search.yaml").write_text(
        "{plugin: levers.py, environment: {name: pettingzoo, make: Levers}, learner: {name: greedy}, "
        "goals: {high: {fitness: score, opponents: [random]}}, space: {name: fixed, signals: [action]}}"
    )
    result = command("run", tmp_path / "search.yaml", "--dry-run")
    assert result.exit_code != 0
    assert "levers.py, line" in result.stderr
    assert "SystemExit: 0" in result.stderr
