"""`evo analyze` end to end: interruption, resumption and stored results."""

import json
from contextlib import nullcontext

import pytest

import evo
from evo.analysis.api import analyze
from evo.analysis.stored_results import stored_ablation, stored_cross_play
from evo.analysis.ties import find_ties
from evo.execution.options import ExecutionOptions
from evo.execution.serial_executor import SerialExecutor
from evo.reporting.html.analysis import build_analysis_context
from evo.storage.run_directory import RunDirectory
from workers.jobs.interface import Output
from workers.jobs.training import Train
from workers.plugins import Plugin

MARKUP_GOAL_NAME = "[bold]../x"


def read_stored_results(path):
    run = evo.open_run(path)
    return {"ablation": stored_ablation(run), "ties": find_ties(run), "cross_play": stored_cross_play(run)}


def test_stored_results_are_read_without_jobs_or_plugin(levers, command, submitted, monkeypatch):
    run = levers(goals={MARKUP_GOAL_NAME: {"fitness": "score", "opponents": ["always_two"]}})
    assert (stored_ablation(run), stored_cross_play(run)) == (None, None)
    output = json.loads(command("analyze", run.path, "--json", "--serial").stdout)
    submitted.clear()
    repeated = command("analyze", run.path, "--serial")
    assert (submitted, repeated.stderr) == ([], "")
    assert f"c0 ({MARKUP_GOAL_NAME})" in repeated.stdout
    monkeypatch.delattr(Plugin, "load")
    assert read_stored_results(run.path) == output
    assert evo.open_run(run.path).summary() == run.summary()


def test_interrupted_analysis_resumes(levers, command, submitted, monkeypatch):
    run, submit = levers(), SerialExecutor.submit
    submitted.clear()

    def submit_or_interrupt(executor, task):
        if len(submitted) == 35:
            raise KeyboardInterrupt
        submit(executor, task)

    with monkeypatch.context() as patch:
        patch.setattr(SerialExecutor, "submit", submit_or_interrupt)
        interrupted = command("analyze", run.path, "--ablate", "--goal", "high", "--serial")
    assert interrupted.exit_code == 130
    assert stored_ablation(run) is None
    resume_arguments = interrupted.stderr.split("Continue with: evo ")[1].split()
    assert "does as well: two" in command(*resume_arguments).stdout
    # Only the job that had not been recorded yet runs repeated.
    assert len(submitted) <= len(run.read_analysis_results("ablation")) + 1


def test_results_accumulate_by_goal_and_survive_extension(levers):
    goals = {name: {"fitness": "score", "opponents": ["always_two"]} for name in ("high", "same")}
    space = {"name": "rules", "weights": {"one": [0, 1], "two": [2, 3]}}
    run = levers(goals=goals, space=space, **{"search.population": 1, "search.mutations": 0})
    for goal in reversed(goals):
        assert list(analyze(run.path, goals=goal, serial=True, quiet=True)["ablation"]) == [goal]
    assert list(stored_ablation(run)) == list(goals)
    before = stored_ablation(run), stored_cross_play(run)
    run = evo.resume(run.path, overrides={"search.mutations": 1}, serial=True, quiet=True)
    assert (stored_ablation(run), stored_cross_play(run)) == before
    assert analyze(run.path, serial=True, quiet=True) == read_stored_results(run.path)


def test_goal_flag_may_be_repeated(levers, command):
    goals = {name: {"fitness": "score", "opponents": ["always_two"]} for name in ("a", "b", "c")}
    run = levers("two", goals=goals, **{"finals.games": 1})
    output = command("analyze", run.path, "--goal=c", "--goal=a", "--goal=c", "--serial").stdout
    assert [line[0] for line in output.splitlines() if "maximize" in line] == ["c", "a"]
    assert "each of 1 episode." in output


def test_run_and_its_path_are_interchangeable(levers):
    run = levers("two")
    result = evo.analyze(run, goals="high", serial=True, quiet=True)
    for argument in (run, run.path, str(run.path)):
        assert evo.stored_ablation(argument) == result["ablation"]
        assert evo.stored_cross_play(argument) == result["cross_play"]
        assert evo.stored_verification(argument) is None
        assert evo.write_tensorboard(argument) == run.path / "tensorboard"
        assert evo.open_run(argument).path == evo.resume(argument, serial=True, quiet=True).path == run.path


def test_completed_analysis_needs_no_write_access(levers, monkeypatch):
    run = levers()
    result = analyze(run, serial=True, quiet=True)
    # Every write takes the lock first. File modes would not stop root.
    monkeypatch.delattr(RunDirectory, "acquire_lock")
    assert analyze(run, serial=True, quiet=True) == result


def test_report_ties_use_stored_tolerance(levers):
    run = levers("two", "one", **{"search.keep": 1})
    assert build_analysis_context(run)["ties"]["high"]["tied"] == []
    analyze(run, ablate=True, tolerance=0.6, serial=True, quiet=True)
    result = build_analysis_context(run)["ties"]["high"]
    assert (result["allowance"], [candidate["reward"] for candidate in result["tied"]]) == (12, ["one"])


def test_margin_is_zero_if_zero_baseline_has_no_score(levers, command):
    run = levers("two", **{"goals.high.fitness": "score / (score > 2)"})
    assert "Allowance: 0, as zero has no score" in command("analyze", run.path, "--serial").stdout
    assert "Allowance: 0, as zero has no score" in evo.report(run).read_text("utf-8")
    assert stored_ablation(run)["high"][0]["allowance"] == find_ties(run)["high"]["allowance"] == 0


def test_survivor_that_failed_in_finals_is_not_retrained(levers, command, submitted, monkeypatch):
    train = Train.run

    def fail_in_finals(spec, inputs):
        return (
            Output(failure="it broke")
            if spec.evaluation and spec.evaluation.episode_count == 2
            else train(spec, inputs)
        )

    monkeypatch.setattr(Train, "run", fail_in_finals)
    run = levers()
    submitted.clear()
    assert "It failed when retrained: it broke." in command("analyze", run.path, "--serial").stdout
    assert not submitted


@pytest.mark.parametrize(
    ("arguments", "expected_message"),
    [
        (["--goal", "hihg"], 'Did you mean "high"'),
        (["--seeds", "2"], "from 5 to 100"),
        (["--tolerance", "5"], "from 0 to 1"),
        (["--tolerance", "nan"], "from 0 to 1"),
        (["--workers", "2"], "takes no --address or --workers"),
    ],
)
def test_invalid_arguments_exit_with_2_and_write_nothing(levers, command, arguments, expected_message):
    run = levers()
    result = command("analyze", run.path, "--serial", *arguments)
    assert (result.exit_code, expected_message in result.stderr) == (2, True)
    assert not (run.path / "follow-ups").exists()


def test_unfinished_search_is_rejected(levers, command):
    journal = levers().path / "journal"
    journal.write_bytes(b"".join(journal.read_bytes().splitlines(keepends=True)[:-3]))
    result = command("analyze", journal.parent, "--serial")
    assert (result.exit_code, "evo resume" in result.stderr) == (2, True)
    assert read_stored_results(journal.parent) == {"ablation": None, "ties": None, "cross_play": None}


def test_rounds_share_one_worker_pool_and_report_own_progress(levers, command, monkeypatch):
    run, starts = levers(), []
    monkeypatch.setattr(
        ExecutionOptions, "open_executor", lambda *_: starts.append(1) or nullcontext(SerialExecutor())
    )
    stderr = command("analyze", run.path).stderr
    rounds = [line for line in stderr.splitlines() if "| ablation: " in line]
    assert len(rounds) > 1
    assert rounds[-1].startswith("0% |")
    assert len(starts) == stderr.count("starting workers") == 1
