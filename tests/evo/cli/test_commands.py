"""The commands and the Python API, on one real search."""

import csv
import importlib.metadata
import io
import json

import pytest
from typer.testing import CliRunner

import evo
from evo.cli import app
from evo.config.presets import list_presets
from evo.execution.estimates.search import (
    DurationEstimate,
    estimate_search_duration,
    estimate_search_resources,
)
from evo.execution.estimates.throughput import Throughput
from evo.execution.options import ExecutionOptions
from evo.search.finals import list_survivors

MARKUP_GOAL_NAME = "=[bold]cmd"


def invoke_cli(*arguments):
    return CliRunner().invoke(app, list(map(str, arguments)), catch_exceptions=False)


@pytest.fixture(scope="module")
def run(tmp_path_factory):
    overrides = {
        f"goals.{MARKUP_GOAL_NAME}": {
            "fitness": "moves / steps",
            "direction": "minimize",
            "opponents": ["self"],
        },
        "goals.win.held_out": ["weak-tracker"],
        "finals.checkpoints": 2,
    }
    return evo.run("smoke", out=tmp_path_factory.mktemp("run"), overrides=overrides, serial=True, quiet=True)


def test_json_has_the_public_keys(run):
    output = json.loads(invoke_cli("show", run.path, "--json").stdout)
    assert output == run.summary()
    assert output["status"] == "finished"
    for name in ("win", "lose", "cooperate"):
        goal = output["goals"][name]
        assert list(goal["controls"]) == ["standard", "zero", "idle", "random"]
        assert all(
            s["low"] <= s["mean"] <= s["high"] for s in [*goal["survivors"], *goal["controls"].values()]
        )
        (survivor,) = goal["survivors"]
        (candidate,) = (entry for entry in output["candidates"] if entry["id"] == survivor["id"])
        assert (candidate["reward"], candidate["state"]) == (survivor["reward"], "survivor")
    assert any(candidate["parent"] for candidate in output["candidates"])
    assert 0 < output["cost"]["train_cpu_seconds"] < output["cost"]["wall_seconds"]


def test_standard_rewards_teach_their_goals(run):
    for name in ("win", "lose", "cooperate"):
        controls = run.goals[name]["controls"]
        assert controls["standard"]["mean"] > controls["zero"]["high"]


def test_show_prints_formulas_intervals_and_plain_verdicts(run):
    output = invoke_cli("show", run.path).stdout
    for goal in run.goals.values():
        (survivor,) = goal["survivors"]
        assert survivor["reward"] in output
        tied = [
            name for name, entry in survivor["versus"].items() if entry["verdict"] == "not distinguishable"
        ]
        assert not tied or f"not distinguishable from {', '.join(tied)}" in output
    assert "not distinguishable" in output
    assert "weak-tracker (held out)" in output
    assert f"{MARKUP_GOAL_NAME}: minimize moves / steps against self" in output


def test_a_goal_name_selects_its_survivor(run):
    survivor = run.goals["win"]["survivors"][0]
    output = invoke_cli("show", run.path, "win").stdout
    assert output == invoke_cli("show", run.path, survivor["id"]).stdout
    assert output.startswith(f"{survivor['id']}: {survivor['reward']}")


def test_csv_keeps_formulas_and_names_as_text(run):
    rows = list(csv.DictReader(io.StringIO(invoke_cli("show", run.path, "--csv").stdout)))
    assert "'-lost - won" in {row["reward"] for row in rows}
    assert f"'{MARKUP_GOAL_NAME}" in {row["goal"] for row in rows}
    assert float(rows[0]["fitness"]) == run.goals["win"]["survivors"][0]["mean"]


def test_a_stored_policy_reproduces_its_recorded_score(run):
    config, description = run.config, run.config.environment.describe()
    training_run, weights = (
        list_survivors(config, run.population, "cooperate")[0].training_run,
        run.weights("cooperate", seed=1),
    )

    def policy(env, seed):
        seats = env.observations.shape[-1]
        return config.learner.policy(description, weights, seats=seats, randomness=0.01, seed=seed)

    metrics, _ = training_run.build_evaluation_config(
        config, 1, config.finals.games, config.finals.game_steps
    ).run_episodes(config.environment, policy)
    assert (
        config.goals["cooperate"].compute_fitness(metrics)
        == run.goals["cooperate"]["survivors"][0]["by_seed"][1]
    )
    assert run.trace("win")["robot"].shape[1] == len(description.features)


def test_the_estimate_is_near_what_the_run_took(run):
    expected = estimate_search_resources(run.config, ExecutionOptions(serial=True))
    assert expected.job_count == pytest.approx(run.cost["jobs"], rel=0.3)
    assert expected.steps == pytest.approx(run.cost["train_steps"], rel=0.3)
    on_disk = sum(path.stat().st_size for path in run.path.rglob("*") if path.is_file())
    assert expected.final_disk == pytest.approx(on_disk, rel=0.5)
    # Loosely: the machine's speed drifts.
    assert (
        1 / 3
        < estimate_search_duration(run.config, expected.options).cpu_seconds / run.cost["train_cpu_seconds"]
        < 3
    )


@pytest.mark.parametrize("preset", list_presets())
def test_a_printed_preset_is_a_config_that_dry_runs(preset, tmp_path, monkeypatch):
    # Timing every preset's learner would take half a minute.
    monkeypatch.setattr(
        "evo.execution.estimates.search.measure_throughput", lambda *_: Throughput(0, 0, 0, 0, None)
    )
    monkeypatch.setattr("evo.api.estimate_study_duration", lambda *_: DurationEstimate(0, 0, 1, None))
    path = tmp_path / "mine.yaml"
    path.write_text(invoke_cli("init", preset).stdout, "utf-8")
    assert path.read_bytes() == list_presets()[preset].read_bytes()
    result = invoke_cli("run", path, "--dry-run", "--out", tmp_path / "out")
    assert result.exit_code == 0
    assert all(word in result.stdout for word in ("jobs", "steps", "memory", "disk"))
    assert not (tmp_path / "out").exists()
    assert preset in invoke_cli("init").stdout


def test_input_errors_exit_with_2_and_change_nothing(run, tmp_path):
    (tmp_path / "notes.txt").write_text("mine")
    for arguments, expected_message in [
        (["run", "smoke", "--out", tmp_path], "already in use"),
        (["run", "smoke", "--out", run.path], "evo resume"),
        (["run", "pnog"], 'Did you mean "pong"'),
        (["run", "smoke", "--set", "search.seed=2"], 'Did you mean "seeds"'),
        (["run", "smoke", "--out", tmp_path, "--dry-run"], "already in use"),
        (["show", tmp_path], "not a run"),
        (["show", run.path, "wni"], 'Did you mean "win"'),
        (["show", run.path, "--json", "--csv"], "Choose one"),
        (["init", "somke"], 'Did you mean "smoke"'),
    ]:
        result = invoke_cli(*arguments)
        assert (result.exit_code, result.stdout) == (2, "")
        assert expected_message in result.stderr
    assert [path.name for path in tmp_path.iterdir()] == ["notes.txt"]
    assert evo.open_run(run.path).summary() == run.summary()


def test_the_version_is_the_distributions():
    assert invoke_cli("--version").stdout == f"{importlib.metadata.version('evo-rewards')}\n"


def test_a_session_directory_is_not_opened_as_a_run(tmp_path):
    (tmp_path / "recording.jsonl").touch()
    assert "is a feedback session" in invoke_cli("show", tmp_path).stderr


def test_progress_shows_before_workers_start_and_an_input_error_leaves_no_directory(tmp_path, monkeypatch):
    def raise_input_error(*_):
        raise evo.InputError("No node can run a job.")

    monkeypatch.setattr(ExecutionOptions, "open_executor", raise_input_error)
    result = invoke_cli("run", "smoke", "--out", tmp_path / "new")
    assert result.exit_code == 2
    assert "0% | 0 of 6 candidates | 0 jobs done | starting workers" in result.stderr
    assert not list(tmp_path.iterdir())
