"""Finals of extended runs. In the bandit, the reward `n*reward` scores n plus noise that a seed fixes."""

import json
import re
import shutil
from pathlib import Path

import pytest

import evo
from evo.analysis.stored_results import stored_ablation
from evo.analysis.verification.jobs import list_verification_targets
from evo.analysis.verification.statistics import stored_verification
from evo.execution.serial_executor import SerialExecutor
from evo.plans import JobResult
from evo.reporting.terminal.verification import print_verification

BANDIT = {
    "plugin": str(Path(__file__).with_name("bandit.py")),
    "environment": {"name": "gymnasium", "make": "NoisyBandit"},
    "learner": {"name": "copier"},
    "goals": {"high": {"fitness": "score"}},
    "space": {"name": "rules", "weights": {"reward": [2, 4, 8]}, "initial": ["2*reward", "4*reward"]},
    "search": {"population": 2, "mutations": 0, "top": 2, "seeds": 1, "rungs": [10]},
    "finals": {"max_seeds": 5, "games": 1, "game_steps": 2, "checkpoints": 1},
}
"""c0 is 2*reward and c1 is 4*reward. One mutation adds c2 = 8*reward, which displaces c0."""
EXTENDED_BY_0_3_0 = Path(__file__).parents[1] / "storage" / "stored" / "format-1-extended"
FIRST_NOISE = [0.875, 0.25, 0.75, 0.5, 0.0]
SECOND_NOISE = [0.875, 0.625, 0.875, 0.625, 0.125]


def add_noise(action, noise):
    return [action + value for value in noise]


def resume_run(path, mutations=None):
    overrides = {} if mutations is None else {"search.mutations": mutations}
    return evo.resume(path, overrides=overrides, serial=True, quiet=True)


def map_fitness_by_id(scores):
    return {score["id"]: score["by_seed"] for score in scores}


def truncate_journal(path, key_prefix, job_count):
    """Leave the journal as a kill would, after `job_count` jobs whose keys start with `key_prefix`."""
    lines = (path / "journal").read_text().splitlines(keepends=True)
    indices = [index for index, line in enumerate(lines) if f'"{key_prefix}' in line]
    (path / "journal").write_text("".join(lines[: indices[job_count]]))


@pytest.fixture(scope="module")
def finished(tmp_path_factory):
    return evo.run(BANDIT, out=tmp_path_factory.mktemp("bandit") / "run", serial=True, quiet=True)


@pytest.fixture
def finished_copy(finished, tmp_path):
    return shutil.copytree(finished.path, tmp_path / "run")


@pytest.fixture
def legacy_path(tmp_path):
    return shutil.copytree(EXTENDED_BY_0_3_0, tmp_path / "legacy")


def test_an_extension_trains_only_the_new_survivor(finished, finished_copy, submitted):
    goal = resume_run(finished_copy, 1).goals["high"]
    assert len(submitted) == 1 + 5
    assert map_fitness_by_id(goal["survivors"]) == {
        "c2": add_noise(8, FIRST_NOISE),
        "c1": add_noise(4, FIRST_NOISE),
    }
    assert [goal["survivors"][1], *goal["earlier_survivors"]] == finished.goals["high"]["survivors"]
    assert goal["controls"] == finished.goals["high"]["controls"]


def test_results_do_not_depend_on_whether_finals_had_finished(finished_copy, tmp_path):
    unfinished = shutil.copytree(finished_copy, tmp_path / "unfinished")
    truncate_journal(unfinished, "finals-1", 2)
    assert resume_run(unfinished, 1).goals == resume_run(finished_copy, 1).goals


@pytest.mark.parametrize("is_legacy", [False, True])
def test_an_earlier_survivor_stays_reachable(is_legacy, finished_copy, legacy_path, command, tmp_path):
    run = evo.open_run(legacy_path) if is_legacy else resume_run(finished_copy, 1)
    assert "c0 (earlier)  2*reward" in command("show", run.path).stdout
    assert "Finals for high: 2.5 [2.0, 2.9]" in command("show", run.path, "c0").stdout
    output = json.loads(command("show", run.path, "c0", "--json").stdout)
    assert output["finals"]["high"]["by_seed"] == add_noise(2, FIRST_NOISE)
    assert "finals,high,c0,2*reward,,10,2.475," in command("show", run.path, "--csv").stdout
    assert run.weights("high", candidate="c0", seed=4)["action"].tolist() == [2]
    assert "scored 2.9 for high" in " ".join(evo.export(run, "c0", out=tmp_path / "export").notes)
    assert "c0 (earlier)" in evo.report(run, out=tmp_path / "report.html").read_text()


def test_results_stay_reachable_while_an_extension_searches(finished, finished_copy, command, monkeypatch):
    def interrupt(executor, task):
        raise KeyboardInterrupt

    monkeypatch.setattr(SerialExecutor, "submit", interrupt)
    with pytest.raises(KeyboardInterrupt):
        resume_run(finished_copy, 1)
    run = evo.open_run(finished_copy)
    assert run.goals["high"]["earlier_survivors"] == finished.goals["high"]["survivors"]
    assert run.weights("high")["action"].tolist() == [4]
    for text in (command("show", run.path).stdout, evo.report(run).read_text()):
        assert "c1 (earlier)" in text
        assert "No survivor" not in text


def test_ablations_survive_an_extension(finished_copy, command):
    before = evo.analyze(finished_copy, serial=True, quiet=True)["ablation"]["high"]
    run = resume_run(finished_copy, 1)
    assert stored_ablation(run)["high"] == before
    assert "--ablate" in evo.report(run).read_text()
    assert "c0 (earlier)" in command("analyze", run.path, "--serial").stdout
    assert [ablation["id"] for ablation in stored_ablation(run)["high"]] == ["c2", "c1", "c0"]
    assert "--ablate" not in evo.report(run).read_text()


def test_the_verification_of_an_earlier_survivor_survives_an_extension(legacy_path, monkeypatch, capsys):
    run, metrics = evo.open_run(legacy_path), {"none": {"score": 3, "steps": 1, "capped": 0}}
    *_, earlier_targets = list_verification_targets(run, "high")
    keys = [
        key
        for target in earlier_targets
        for key in (target.simulator_key, target.get_reference_key("none", 0))
    ]
    assert all(key.startswith("finals-1/") for key in keys)
    results = {key: JobResult(key, metrics, {}, None, 0, 0) for key in keys}
    monkeypatch.setattr(type(run), "read_analysis_results", lambda run, name: results)
    verification = stored_verification(run)
    goal = verification["goals"]["high"]
    assert (goal["atari"], goal["survivors"]) == (None, [])
    assert [(score["id"], score["atari"]["mean"]) for score in goal["earlier_survivors"]] == [("c0", 3)]
    print_verification(run, verification)
    assert "c0 (earlier)" in capsys.readouterr().out
    assert "c0 (earlier): the intervals overlap" in evo.report(run).read_text()


def test_seed_sets_of_0_3_0_are_pooled_and_compared_in_pairs(legacy_path, command):
    run = evo.open_run(legacy_path)
    goal = run.goals["high"]
    finalists = goal["survivors"] + goal["earlier_survivors"]
    assert map_fitness_by_id(finalists) == {
        "c2": add_noise(8, SECOND_NOISE),
        "c1": add_noise(4, SECOND_NOISE + FIRST_NOISE),
        "c0": add_noise(2, FIRST_NOISE),
    }
    assert goal["controls"]["zero"]["by_seed"] == SECOND_NOISE + FIRST_NOISE
    # The noise cancels only if each seed is paired with itself.
    differences = [score["versus"]["zero"] for score in finalists]
    assert [(difference["low"], difference["high"]) for difference in differences] == [(8, 8), (4, 4), (2, 2)]
    assert run.frame("finals").query("id == 'c0'").seed.tolist() == [5, 6, 7, 8, 9]
    assert run.weights("high", place=1, seed=5)["seed"] == run.weights("high", candidate="c0")["seed"]
    assert run.weights("high", place=1)["seed"] == run.weights("high", candidate="c2")["seed"]
    assert re.search(r"\n  c2 +5 +8.6 .*\n  c1 +10 +4.5 ", command("show", run.path).stdout)


def test_second_finals_that_0_3_0_began_resume_without_repeating_a_job(legacy_path, submitted):
    expected = evo.open_run(legacy_path)
    truncate_journal(legacy_path, "finals-2", 7)
    assert resume_run(legacy_path).goals == expected.goals
    assert len(submitted) == 5 * 5 - 7


def test_a_further_extension_reuses_the_newest_seed_set_of_0_3_0(legacy_path):
    before = evo.open_run(legacy_path)
    run = resume_run(legacy_path, 7)
    assert map_fitness_by_id(run.goals["high"]["survivors"][:1]).popitem()[1] == add_noise(9, SECOND_NOISE)
    assert sum(key.startswith("finals") for key in run.results.keys() - before.results.keys()) == 5
    assert {"c0", "c1"} <= {score["id"] for score in run.goals["high"]["earlier_survivors"]}
