"""`evo evaluate`. In the bandit, the reward `n*reward` scores n plus noise that a seed fixes."""

import json
import shutil

import pytest
from safetensors.numpy import load_file

import evo
from evo.execution.serial_executor import SerialExecutor
from tests.evo.results.test_extensions import BANDIT, EXTENDED_BY_0_3_0, FIRST_NOISE, SECOND_NOISE, add_noise

OVERRIDES = {"goals.high.standard": "reward", "search.top": 1, "finals.baselines": ["zero"]}
"""The survivor is c1 = 4*reward."""


def evaluate_run(path, **options):
    return evo.evaluate(path, serial=True, quiet=True, **options)["goals"]["high"]


@pytest.fixture(scope="module")
def finished(tmp_path_factory):
    directory = tmp_path_factory.mktemp("bandit") / "run"
    return evo.run(BANDIT, out=directory, overrides=OVERRIDES, serial=True, quiet=True)


@pytest.fixture
def path(finished, tmp_path):
    return shutil.copytree(finished.path, tmp_path / "run")


def test_a_reward_trains_on_the_survivors_seeds_once_and_is_stored(finished, path, submitted, command):
    goal = evaluate_run(path, rewards=["3*reward + 3*reward", "4*reward"])
    better, same = goal["evaluated"]
    assert len(submitted) == 5
    assert (better["id"], better["reward"], better["by_seed"]) == (
        "e0",
        "6*reward",
        add_noise(6, FIRST_NOISE),
    )
    differences = {name: (entry["low"], entry["high"]) for name, entry in better["versus"].items()}
    assert differences == {"c1": (2, 2), "standard": (5, 5), "zero": (6, 6)}
    assert same["versus"]["c1"]["verdict"] == "not distinguishable"
    assert goal["survivors"] == finished.goals["high"]["survivors"]

    repeated = command("evaluate", path, "--reward", "6*reward", "--json", "--serial")
    assert json.loads(repeated.stdout)["goals"]["high"] == evo.open_run(path).goals["high"] == goal
    assert len(submitted) == 5
    assert (
        "e0 is better than c1, standard, zero.\n    minus c1: 2.0 [2.0, 2.0] on 5"
        in command("show", path).stdout
    )
    assert "finals,high,e0,6*reward,,10,6.475," in command("show", path, "--csv").stdout
    assert evo.open_run(path).weights("high", candidate="e0", seed=4)["action"].tolist() == [6]


def test_an_evaluated_reward_is_exported_with_its_policy(path, command, tmp_path):
    evaluate_run(path, rewards="6*reward")
    exported = evo.export(path, "e0", out=tmp_path / "export", seed=1)
    assert exported.reward == "6*reward"
    assert "The policy is that of finals seed 1, which scored 6.2 for high." in exported.notes
    assert load_file(exported.path / "policy.safetensors")["action"].tolist() == [6]
    assert "`evo show` without an id" in command("show", path, "e0").stderr


def test_added_seeds_join_every_score_as_a_further_look(path, submitted, tmp_path):
    evaluate_run(path, rewards="6*reward")
    goal = evaluate_run(path, seeds=7)
    assert len(submitted) == 5 + 2 * 4
    (survivor,), noise = goal["survivors"], goal["controls"]["zero"]["by_seed"]
    assert (len(noise), noise[:5]) == (7, FIRST_NOISE)
    assert (survivor["by_seed"], goal["evaluated"][0]["by_seed"]) == (
        add_noise(4, noise),
        add_noise(6, noise),
    )
    assert survivor["versus"]["standard"]["seed_count"] == 7
    assert 0.98 < survivor["versus"]["standard"]["confidence_level"] < 0.996
    assert "finals seed 6" in " ".join(evo.export(path, "standard", out=tmp_path / "export", seed=6).notes)
    assert len(evaluate_run(path, rewards="5*reward")["evaluated"][1]["by_seed"]) == 7


def test_an_interrupted_evaluation_changes_no_result_and_continues(finished, path, submitted, monkeypatch):
    submit = SerialExecutor.submit

    def interrupt_third_task(executor, task):
        if len(submitted) == 2:
            raise KeyboardInterrupt
        submit(executor, task)

    with monkeypatch.context() as patch:
        patch.setattr(SerialExecutor, "submit", interrupt_third_task)
        with pytest.raises(KeyboardInterrupt, match=r"evo evaluate \S+ '--reward=6 \* reward' --serial"):
            evaluate_run(path, rewards="6 * reward")
    assert evo.open_run(path).goals == finished.goals
    assert evaluate_run(path, rewards="6*reward")["evaluated"][0]["by_seed"] == add_noise(6, FIRST_NOISE)
    assert len(submitted) < 2 + 5


def test_an_evaluated_reward_is_compared_with_the_survivor_of_an_extension(path):
    evaluate_run(path, rewards="3*reward", seeds=6)
    goal = evo.resume(path, overrides={"search.mutations": 1}, serial=True, quiet=True).goals["high"]
    comparison = goal["evaluated"][0]["versus"][goal["survivors"][0]["id"]]
    assert (comparison["mean"], comparison["seed_count"], comparison["verdict"]) == (3 - 8, 5, "worse")


def test_a_run_of_0_3_0_gains_seeds_in_its_newest_seed_set(tmp_path):
    goal = evaluate_run(shutil.copytree(EXTENDED_BY_0_3_0, tmp_path / "run"), rewards="reward", seeds=6)
    (evaluated,), zero = goal["evaluated"], goal["controls"]["zero"]
    assert (zero["by_seed"][:10], zero["seeds"]) == (SECOND_NOISE + FIRST_NOISE, list(range(11)))
    assert evaluated["seeds"] == [0, 1, 2, 3, 4, 10]
    differences = [evaluated["versus"][name] for name in ("c2", "c1", "zero")]
    assert [(entry["low"], entry["high"]) for entry in differences] == [(-7, -7), (-3, -3), (1, 1)]


def test_a_reward_trains_with_the_hyperparameters_of_the_survivor_and_of_standard(tmp_path, command):
    # The action is the weight plus `bonus`, and 5 is best: 4 + 1 for the survivor, and 2 + 3 for `standard`.
    overrides = {
        "goals.high.fitness": "-abs(score - 5.5)",
        "goals.high.standard": "2*reward",
        "search.population": 3,
        "space": {"name": "fixed", "signals": ["4*reward"], "hyperparameters": {"bonus": [1, 3]}},
    }
    run = evo.run(BANDIT, out=tmp_path / "run", overrides=OVERRIDES | overrides, serial=True, quiet=True)
    evaluated = evaluate_run(run.path, rewards="reward")["evaluated"]
    assert [(entry["hyperparameters_from"], entry["metrics"]["score"]) for entry in evaluated] == [
        (run.goals["high"]["survivors"][0]["id"], 2.475),
        ("standard", 4.475),
    ]
    output = command("show", run.path).stdout
    assert "4*reward  with bonus=1\n" in output
    assert "e1        reward  with bonus=3 (as standard)\n  standard  2*reward  with bonus=3" in output
    assert set(run.frame("finals").query("id == 'standard'").hyperparameters) == {'{"bonus": 3}'}


@pytest.mark.parametrize(
    ("arguments", "expected"),
    [
        (["--reward", "6*reward", "--reward", "rewrad"], 'unknown feature "rewrad". Did you mean "reward"?'),
        (["--reward", "2*"], "--reward: "),
        (["--seeds", 4], "--seeds must be from 5 to 100, not 4."),
        (["--goal", "hihg"], 'Did you mean "high"?'),
        ([], "Pass --reward FORMULA"),
    ],
)
def test_bad_input_is_rejected_before_anything_is_stored(path, command, arguments, expected):
    result = command("evaluate", path, *arguments, "--serial")
    assert (result.exit_code, expected in result.stderr) == (2, True)
    assert not (path / "follow-ups").exists()
