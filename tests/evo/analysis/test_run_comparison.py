import json
import shutil
from pathlib import Path

import pytest

import evo
from evo.analysis.config_differences import find_plugin_differences
from workers.plugin_files import encode_content
from workers.plugins import Plugin

STORED = Path(__file__).parents[1] / "storage" / "stored"
CONFIG = {
    "environment": {"name": "external", "features": ["x"], "metrics": ["score"]},
    "goals": {"high": {"fitness": "score"}},
    "space": {"name": "fixed", "signals": ["x"]},
    "search": {"rungs": [10], "seeds": 1},
    "finals": {"max_seeds": 5},
}


@pytest.fixture
def make_run(tmp_path):
    """Return a function that stores a run whose survivor has `scores` in finals. `zero` scores -100."""

    def run_search(name, scores=(1, 2, 3, 4, 5), **overrides):
        search = evo.Search(CONFIG, out=tmp_path / name, overrides=overrides)
        finals_scores = iter(scores)
        while trial := search.ask():
            is_survivor = trial.stage == "finals" and trial.reward != "0"
            search.tell(trial, {"score": next(finals_scores) if is_survivor else -100})
        return search.path

    return run_search


def get_survivor(outcome):
    return next(score for score in outcome["scores"] if score["role"] == "survivor")


@pytest.mark.parametrize(("direction", "verdict"), [("maximize", "better"), ("minimize", "worse")])
def test_survivors_are_compared_by_welchs_interval(make_run, direction, verdict):
    overrides = {"goals.high.direction": direction}
    comparison = evo.compare(
        make_run("a", **overrides), make_run("b", (6, 8, 10, 12, 14), seed=1, **overrides)
    )
    reference, other = comparison["goals"]["high"]
    assert get_survivor(reference)["versus_reference"] is None
    # The variances of the means are 0.5 and 2, which give 5.88 degrees of freedom and t = 2.4588.
    expected = {"id": "c0", "mean": 7, "low": 3.1123, "high": 10.8877, "verdict": verdict}
    assert get_survivor(other)["versus_reference"] == pytest.approx(expected, abs=1e-3)
    assert comparison["config_differences"] == {"seed": [0, 1]}
    assert [run["cost"]["train_steps"] for run in comparison["runs"]] == [110, 110]


def test_command_prints_scores_verdicts_and_differences(make_run, command):
    paths = (
        make_run("a", [3] * 5),
        make_run("b", [3] * 5, **{"search.rungs": [20], "goals.[red]": {"fitness": "score"}}),
    )
    output = command("compare", *paths).stdout
    assert f"{paths[1]}: c0 is not distinguishable from c0 of {paths[0]} (difference 0 [0, 0])." in output
    assert f"{paths[0]}: c0 is better than zero." in output
    assert "[red]: maximize score" in output
    assert f"Not a goal of {paths[0]}." in output
    assert ["search.job_steps", "10", "20"] in [line.split() for line in output.splitlines()]
    assert json.loads(command("compare", *paths, "--json").stdout) == evo.compare(*paths)


@pytest.mark.parametrize(
    ("key", "value", "reason"),
    [
        ("goals.high.fitness", "2 * score", "the fitness is 2 * score, not score"),
        ("goals.high.direction", "minimize", "the direction is minimize, not maximize"),
        ("finals.game_steps", 7, "finals.game_steps is 7, not 20000"),
        ("environment.opponents", ["none", "bot"], "the environment differs in environment.opponents"),
    ],
)
def test_scores_that_measure_something_else_get_no_verdict(make_run, command, key, value, reason):
    paths = make_run("a"), make_run("b", **{key: value})
    assert get_survivor(evo.compare(*paths)["goals"]["high"][1])["versus_reference"] is None
    assert f"{paths[1]} is not comparable with {paths[0]}: {reason}." in command("compare", *paths).stdout


def test_equivalent_fitness_and_added_names_stay_comparable(make_run):
    overrides = {"goals.high.fitness": "1 * score", "environment.features": ["x", "y"]}
    assert not evo.compare(make_run("a"), make_run("b", **overrides))["goals"]["high"][1]["not_comparable"]


def test_plugin_source_is_diffed(make_run, command, tmp_path):
    paths = []
    for gravity in (1, 2):
        (plugin := tmp_path / f"physics{gravity}.py").write_text(f"GRAVITY = {gravity}\n")
        paths.append(make_run(f"run{gravity}", plugin=str(plugin)))
    output = command("compare", *paths).stdout
    assert "-GRAVITY = 1\n  +GRAVITY = 2" in output
    assert "the plug-in differs, and it may define the environment" in output


def test_binary_plugin_files_are_compared_by_digest():
    config = evo.Run(STORED / "format-1").config
    plugins = (
        Plugin(file="a.py", text="", files={"map.bin": encode_content(data)}) for data in (b"\xff", b"\0\0")
    )
    differences = find_plugin_differences(
        *(config.model_copy(update={"plugin": plugin}) for plugin in plugins)
    )
    assert list(differences) == ["map.bin"]
    assert "+2 bytes of binary data" in differences["map.bin"]


def test_released_and_unfinished_runs_are_compared(command, tmp_path):
    unfinished = shutil.copytree(STORED / "format-1", tmp_path / "unfinished")
    lines = (unfinished / "journal").read_bytes().splitlines(keepends=True)
    for line_count, expected in [(1, "no scores yet"), (40, "the search is not over"), (-12, "pending")]:
        (unfinished / "journal").write_bytes(b"".join(lines[:line_count]))
        output = command("compare", STORED / "format-1", unfinished).stdout
        assert all(text in output for text in ["interrupted", expected, "The configs have equal settings."])


def test_studies_are_compared_by_learner(command):
    study = STORED / "format-1-study"
    scores = evo.compare(study, study)["goals"]["study"][1]["scores"]
    assert {score["id"]: score["versus_reference"]["mean"] for score in scores} == dict.fromkeys(
        evo.open_run(study).learners, 0
    )
    assert "pending" in command("compare", study, STORED / "format-1-interrupted-study").stdout


@pytest.mark.parametrize(
    ("names", "message"),
    [
        (["format-1"], "two or more runs"),
        (["format-1", "format-1-study"], "Compare searches with searches"),
        (["format-1", "missing"], "is not a run directory"),
    ],
)
def test_invalid_arguments_are_explained(command, names, message):
    result = command("compare", *(STORED / name for name in names))
    assert (result.exit_code, message in result.stderr) == (2, True)
