from dataclasses import replace

import pytest

import evo
from evo.analysis.ablation import run_ablations
from evo.analysis.api import analyze
from evo.analysis.non_inferiority import NonInferiorityResult
from evo.analysis.runner import AnalysisRunner
from evo.analysis.ties import find_ties
from evo.execution.options import ExecutionOptions
from evo.results.score import Score
from evo.search.finals import list_survivors
from tests.evo.execution.fake_jobs import TINY_OVERRIDES
from workers.jobs.training import Train
from workers.seeds import derive_seed


def run_ablation(run, **options):
    (result,) = analyze(run.path, ablate=True, serial=True, quiet=True, **options)["ablation"]["high"]
    return result


def map_verdicts(result):
    return {term["term"]: term["verdict"] for term in result["terms"]}


@pytest.mark.parametrize(
    ("changes", "verdict"),
    [
        ([-0.1, 0.1, 0, 0.1, -0.1], "as good"),
        ([-0.5, -0.4, -0.5, -0.6, -0.5], "as good"),
        ([0.5, 0.4, 0.5, 0.6, 0.5], "as good"),
        ([-5, 5, 0, 5, -5], "unclear"),
        ([-3, -4, -3, -2, -3], "worse"),
        ([3, 4, 3, 2, 3], "better"),
    ],
)
@pytest.mark.parametrize("sign", [1, -1])
def test_non_inferiority_verdict_depends_on_interval_and_margin(changes, verdict, sign):
    reference = Score((0, 100, 200, 300, 400))
    score = Score(
        tuple(value + sign * change for value, change in zip(reference.by_seed, changes, strict=True))
    )
    assert NonInferiorityResult.from_scores(score, reference, sign=sign, margin=1).verdict == verdict


def test_one_of_two_redundant_terms_is_kept(levers, command):
    run = levers()
    result = run_ablation(run)
    assert map_verdicts(result) == {"twin": "as good", "two": "as good", "0.5*one": "as good"}
    assert result["allowance"] == pytest.approx(0.05 * (22 - 2))
    assert {tried["reward"]: tried["mean"] for tried in result["tried"]} == {"0": 2, "0.5*one": 12, "two": 22}
    assert (result["simplest"]["reward"], result["simplest"]["verdict"]) == ("two", "as good")
    assert "does as well: two\n" in command("analyze", run.path, "--ablate", "--serial").stdout


def test_removing_a_term_can_be_neutral_fail_or_improve(levers):
    result = run_ablation(levers("101*two - 100*twin + 2*one"))
    assert map_verdicts(result) == {"101*two": "as good", "-100*twin": "failed", "2*one": "better"}
    assert result["terms"][1]["failure"] == "a reward exceeds 100"
    assert result["terms"][2]["difference"]["mean"] == 10


def test_minimized_goal_and_removed_timestep_feature(levers):
    goal = {"fitness": "-score", "direction": "minimize", "opponents": ["always_two"]}
    result = run_ablation(levers("two + 0.1*timestep", **{"goals.high": goal}))
    assert map_verdicts(result) == {"two": "worse", "0.1*timestep": "as good"}
    assert [term["hides_clock"] for term in result["terms"]] == [False, True]
    assert result["simplest"]["reward"] == "two"


def test_a_term_that_was_always_zero_is_not_credited(levers, command, monkeypatch):
    run = levers(space={"name": "rules", "weights": {"two": [1], "action > 5": [1]}})
    train = Train.run
    # Stands in for noise: the learner happens to do badly without the term.
    monkeypatch.setattr(
        Train,
        "run",
        lambda spec, inputs: train(replace(spec, reward="0") if spec.reward == "two" else spec, inputs),
    )
    terms = {term["term"]: (term["verdict"], term["always_zero"]) for term in run_ablation(run)["terms"]}
    assert terms == {"two": ("worse", False), "(action > 5)": ("worse", True)}
    output = command("analyze", run.path, "--ablate", "--serial").stdout
    assert (output.count("matters"), output.count("always zero")) == (1, 1)


def test_standard_reward_is_selected_if_simpler(levers):
    result = run_ablation(levers("2*(action > 0) - one", **{"goals.high.standard": "two"}))
    assert set(map_verdicts(result).values()) == {"worse"}
    assert result["simplest"]["reward"] == "two"


def test_validation_on_fresh_seeds_rejects_selection_bias(levers, command, monkeypatch):
    run, train = levers(), Train.run
    finals_seeds = {derive_seed(0, "finals-1", "training", seed) for seed in range(5)}

    def train_well_only_on_finals_seeds(spec, inputs):
        return train(
            replace(spec, reward="0") if spec.reward == "two" and spec.seed not in finals_seeds else spec,
            inputs,
        )

    monkeypatch.setattr(Train, "run", train_well_only_on_finals_seeds)
    simplest = run_ablation(run)["simplest"]
    assert (simplest["mean"], simplest["survivor"]["mean"], simplest["verdict"]) == (2, 22, "worse")
    assert "not shown to do as well: two\n" in command("analyze", run.path, "--ablate", "--serial").stdout


def test_more_seeds_train_only_missing_jobs(levers, submitted):
    run = levers("two + 0.5*one")
    run_ablation(run)
    submitted.clear()
    assert len(run_ablation(run, seeds=6)["by_seed"]) == 6
    # The survivor and two ablations, then two training runs for validation: each is one learner of two jobs.
    assert len(submitted) == 5 * 2


def test_ties_use_search_scores_and_exclude_worse_candidates(levers):
    run = levers("two", "twin", "action", "one", **{"search.keep": 1})
    result = find_ties(run)["high"]
    tied = {candidate["reward"] for candidate in result["tied"]} | {
        run.goals["high"]["survivors"][0]["reward"]
    }
    assert (tied, result["compared"]) == ({"two", "twin", "action"}, 3)


def test_ties_are_unknown_with_one_search_seed(levers, command):
    run = levers("two", "twin", **{"search.seeds": 1})
    assert "unknown: the search used one seed" in command("analyze", run.path, "--serial").stdout


def test_retraining_reproduces_finals_with_a_league(tmp_path):
    overrides = {
        **TINY_OVERRIDES,
        "goals": {"win": {"fitness": "margin + moves", "opponents": ["self"], "training": ["league"]}},
        "space": {"name": "fixed", "signals": ["distance", "-distance"]},
        "finals": {"max_seeds": 5, "games": 2, "game_steps": 100, "checkpoints": 2},
    }
    run = evo.run("smoke", out=tmp_path, overrides=overrides, serial=True, quiet=True)
    finals_fitness, training_run = (
        run.goals["win"]["survivors"][0]["by_seed"],
        list_survivors(run.config, run.population, "win")[0].training_run,
    )
    for key in [training_run.get_job_key(seed, steps) for seed in range(5) for steps in (4_096, 8_192)]:
        del run.results[key]
    (result,) = run_ablations(
        AnalysisRunner(run, ExecutionOptions(serial=True), [], quiet=True), ["win"], seed_count=5, tolerance=0
    )["win"]
    assert result["by_seed"] == finals_fitness
    assert len(set(finals_fitness)) > 1
