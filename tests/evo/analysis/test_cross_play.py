import pytest

import evo
from evo.analysis.api import analyze
from evo.analysis.stored_results import stored_cross_play
from tests.evo.execution.fake_jobs import TINY_OVERRIDES

GOALS = {
    "high": {"fitness": "score", "opponents": ["always_two"], "standard": "0"},
    "middle": {"fitness": "-abs(score - 12)", "opponents": ["always_two"]},
}


def run_cross_play(run, **options):
    return analyze(run.path, cross_play=True, serial=True, quiet=True, **options)["cross_play"]


def test_matrix_scores_each_player_against_each_opponent(levers):
    run = levers("two + 0.1*timestep", "one", goals=GOALS)
    high, middle = (f"{goal['survivors'][0]['id']} ({name})" for name, goal in run.goals.items())
    result = run_cross_play(run)
    assert result["opponents"] == [high, middle, "standard (high)", "self", "random", "always_two"]
    means = {
        player: [cell["mean"] for cell in row.values()] for player, row in result["goals"]["high"].items()
    }
    assert means == {
        high: [22, 21, 20, 22, pytest.approx(21, abs=0.9), 22],
        middle: [12, 11, 10, 11, pytest.approx(11, abs=0.9), 12],
    }
    assert result["goals"]["middle"][high][middle]["mean"] == -9


def test_goal_filter_keeps_stored_results_of_other_goals(levers):
    run = levers("two", "one", goals=GOALS)
    for count, goal in enumerate(GOALS, 1):
        assert {name: len(rows) for name, rows in run_cross_play(run, goals=goal)["goals"].items()} == {
            goal: 1
        }
        assert len(stored_cross_play(run)["goals"]["high"]) == count


def test_undefined_fitness_has_no_mean(levers, command):
    run = levers(
        "two",
        **{
            "goals.high.fitness": "1 / (score - 22)",
            "goals.high.opponents": ["random"],
            "finals.games": 30,
            "search.rungs": [{"steps": 10, "games": 30, "game_steps": 1}],
        },
    )
    assert run_cross_play(run)["goals"]["high"]["c0 (high)"]["self"]["mean"] is None
    assert "undefined" in command("analyze", run.path, "--cross-play", "--serial").stdout


def test_single_agent_environment_has_only_ablation(levers, command):
    run = levers(**{"environment.kwargs": {"players": 1}, "goals.high": {"fitness": "score"}})
    rejected = command("analyze", run.path, "--cross-play", "--serial")
    assert (rejected.exit_code, "single-agent" in rejected.stderr) == (2, True)
    result = analyze(run.path, serial=True, quiet=True)
    assert (result["cross_play"], result["ablation"]["high"][0]["simplest"]["reward"]) == (None, "two")


def test_pong_policies_with_and_without_timestep_can_be_paired(tmp_path):
    overrides = {
        **TINY_OVERRIDES,
        "goals": {"move": {"fitness": "moves / steps", "opponents": ["robot"], "standard": "-moved"}},
        "space": {"name": "fixed", "signals": ["moved + 0.001*rally_step"]},
    }
    run = evo.run("smoke", out=tmp_path, overrides=overrides, serial=True, quiet=True)
    row = run_cross_play(run)["goals"]["move"]["c0 (move)"]
    assert list(row) == ["c0 (move)", "standard (move)", "self", "robot", "tracker", "weak-tracker"]
    assert (
        min(cell["mean"] for cell in row.values()) > 0.8 > run.goals["move"]["controls"]["standard"]["mean"]
    )
