"""How failed candidates and truncated episodes are shown."""

import shutil
from types import SimpleNamespace

import numpy as np
import pytest

import evo
from evo.results.finals import average_metrics
from tests.evo.results.test_extensions import BANDIT, EXTENDED_BY_0_3_0, resume_run
from workers.environments.interface import CONTINUES, TERMINATED, TRUNCATED, Description
from workers.jobs.evaluation import EvaluationConfig
from workers.jobs.interface import Output
from workers.jobs.training import Train

FAILURE = 'its code raised KeyError\nTraceback (most recent call last):\n  File "plugin.py", line 7'


def test_show_lists_failed_candidates_and_prints_one_traceback(levers, command, monkeypatch):
    train = Train.run
    monkeypatch.setattr(
        Train,
        "run",
        lambda spec, inputs: train(spec, inputs) if spec.reward == "two" else Output(failure=FAILURE),
    )
    run = levers("two", *(f"{weight}*one" for weight in range(2, 9)))
    failed = next(candidate for candidate in run.candidates if candidate["state"] == "failed")
    overview = command("show", run.path).stdout
    assert f"{failed['id']:8}  {failed['reward']}\n            its code raised KeyError.\n" in overview
    assert "and 2 more" in overview
    assert "zero failed: its code raised KeyError.\n" in overview
    assert "Traceback" not in overview + evo.report(run).read_text()
    assert command("show", run.path, failed["id"]).stdout.count('  File "plugin.py", line 7\n') == 1


def test_a_resume_with_other_code_is_shown(tmp_path, command):
    run = resume_run(shutil.copytree(EXTENDED_BY_0_3_0, tmp_path / "run"), mutations=2)
    assert "Resumed with " in command("show", run.path).stdout
    assert "Resumed with " in evo.report(run).read_text()


def test_episodes_that_reach_the_time_limit_are_shown(tmp_path, command):
    # No policy reaches the flag within 3 steps.
    environment = {"name": "gymnasium", "id": "MountainCar-v0", "time_limit": 3}
    config = {**BANDIT, "environment": environment, "space": {"name": "fixed", "signals": ["reward"]}}
    run = evo.run(config, out=tmp_path / "run", overrides={"finals.game_steps": 9}, serial=True, quiet=True)
    survivor = run.goals["high"]["survivors"][0]
    assert (survivor["capped"], survivor["truncated"]) == (0, 1)
    output = " ".join(command("show", run.path).stdout.split())
    assert "capped time limit" in output
    assert " 0% 100% " in output
    assert "100% of its episodes reached the environment's time limit" in evo.report(run).read_text()


@pytest.mark.parametrize(("time_limit", "expected"), [(1, 0.5), (None, None)])
def test_truncations_are_counted_in_any_environment_with_a_time_limit(time_limit, expected):
    def step(actions, features, step_types):
        step_types[:] = TRUNCATED, TRUNCATED, TERMINATED, CONTINUES

    environment = SimpleNamespace(
        describe=lambda: Description(1, 2, 0, {"x": ""}, {}, ["none"], time_limit=time_limit),
        open=lambda opponents, seed: SimpleNamespace(observations=np.zeros((1, 4)), step=step),
    )
    metrics, _ = EvaluationConfig(("none",), 4, 3, 0).run_episodes(
        environment, lambda env, seed: lambda *arrays: None
    )
    assert (metrics["none"].get("truncated"), metrics["none"]["capped"]) == (expected, 0.25)


def test_a_metric_that_older_results_lack_is_omitted():
    assert average_metrics([{"steps": 1, "truncated": 1}, {"steps": 3}]) == {"steps": 2}
