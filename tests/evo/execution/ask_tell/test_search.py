import dataclasses
import json
import math
import pickle
import random
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pytest

import evo
from evo.storage.journal import JournalWriter
from evo.storage.run_directory import RunDirectory

CONFIG = {
    "environment": {"name": "external", "features": ["x", "y", "z"], "metrics": ["score", "time"]},
    "goals": {"high": {"fitness": "score", "standard": "y + 3*z + x*y"}},
    "learner": {"batch": 32, "rate": 1},
    "space": {"weights": {"x": {"low": 0, "high": 1}, "2*y": [-1, 1]}, "hyperparameters": {"rate": [1, 2]}},
    "search": {"population": 4, "mutations": 3, "rungs": [10, 30], "seeds": 2, "job_steps": 4},
}


@pytest.fixture
def make_search(tmp_path):
    return lambda name="run", **overrides: evo.Search(CONFIG, out=tmp_path / name, overrides=overrides)


def measure_trial(trial):
    noise = random.Random(f"{trial.seed} {trial.reward}").random()
    return {"score": 100 * trial.weights["x"] + trial.hyperparameters["rate"] + noise}


def finish_search(search):
    trials = []
    while trial := search.ask():
        search.tell(trial, measure_trial(trial))
        trials.append(trial)
    return trials


def read_results(search):
    run = evo.open_run(search)
    return run.status, run.goals, run.candidates, run.cost["train_steps"]


def test_trials_describe_rungs_and_finals(make_search):
    search = make_search()
    trials = finish_search(search)
    by_id = {trial.id: trial for trial in trials}
    assert len(by_id) == len(trials)
    assert json.loads(json.dumps(dataclasses.asdict(trials[0])))["weights"] == trials[0].weights
    assert {(trial.stage, trial.steps, trial.total_steps) for trial in trials} == {
        ("search", 10, 30),
        ("search", 30, 30),
        ("finals", 30, 30),
    }
    promoted = next(trial for trial in trials if trial.previous_id)
    previous = by_id[promoted.previous_id]
    assert (previous.reward, previous.seed, previous.steps) == (promoted.reward, promoted.seed, 10)
    assert {tuple(trial.hyperparameters.items()) for trial in trials} == {
        (("batch", 32), ("rate", rate)) for rate in (1, 2)
    }
    weights = {trial.reward: trial.weights for trial in trials if trial.stage == "finals"}
    assert weights["0"] == {"x": 0, "y": 0, "z": 0, "2*y": 0}
    assert weights["3*z + x*y + y"] == {"x": 0, "y": 0, "z": 3, "2*y": 0.5, "x*y": 1}
    seeds = [{trial.seed for trial in trials if trial.stage == stage} for stage in ("search", "finals")]
    assert seeds[0].isdisjoint(seeds[1])
    [survivor] = evo.open_run(search).goals["high"]["survivors"]
    assert [entry["verdict"] for entry in survivor["versus"].values()] == ["better", "better"]
    assert search.is_finished


def test_results_depend_neither_on_order_nor_on_restarts(make_search):
    finish_search(expected := make_search("expected"))
    search, rng, outstanding = make_search(), random.Random(0), []
    while outstanding := [*outstanding, *iter(search.ask, None)]:
        assert not search.is_finished
        assert {trial.id for trial in search.list_outstanding_trials()} == {trial.id for trial in outstanding}
        trial = outstanding.pop(rng.randrange(len(outstanding)))
        (evo.Search.open(search) if rng.random() < 0.2 else search).tell(trial.id, measure_trial(trial))
    assert read_results(search) == read_results(expected)


def test_concurrent_clients_get_distinct_trials_and_lose_no_result(make_search):
    expected, search = make_search("expected"), make_search()
    expected_ids = sorted(trial.id for trial in finish_search(expected))
    with ThreadPoolExecutor(3) as pool:
        trials = pool.map(finish_search, [evo.Search.open(search) for _ in range(3)])
    assert sorted(trial.id for batch in trials for trial in batch) == expected_ids
    assert read_results(search) == read_results(expected)


def test_a_client_reads_only_the_records_that_others_have_appended(make_search, monkeypatch):
    # With two checkpoints in finals, a failure at the first also fails the job that continues it.
    def tell_trial(client, trial):
        if trial.reward == "0":
            client.tell(trial, failure="diverged")
        else:
            client.tell(trial, measure_trial(trial))

    expected, search = (make_search(name, **{"finals.checkpoints": 2}) for name in ("expected", "run"))
    trial_count = len([tell_trial(expected, trial) for trial in iter(expected.ask, None)])
    clients, rng = [search, evo.Search.open(search), evo.Search.open(search)], random.Random(0)
    with monkeypatch.context() as patch:
        patch.delattr(RunDirectory, "read_state")
        for _ in range(trial_count):
            trial = rng.choice(clients).ask()
            tell_trial(rng.choice(clients), trial)
    assert read_results(search) == read_results(expected)


def test_another_process_tells_by_id(make_search):
    trial = (search := make_search()).ask()
    script = "import sys, evo; evo.Search.open(sys.argv[1]).tell(sys.argv[2], {'score': 7}, cpu_seconds=2)"
    subprocess.run([sys.executable, "-c", script, search, trial.id], check=True)
    assert search.list_outstanding_trials() == []
    assert evo.open_run(search).cost["train_cpu_seconds"] == 2


def test_a_search_can_be_pickled_and_a_trial_hashed(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    trial = (search := evo.Search(CONFIG, out="run")).ask()
    monkeypatch.chdir("/")
    assert set(pickle.loads(pickle.dumps(search)).list_outstanding_trials()) == {trial}


def test_resume_reissues_outstanding_trials_and_extends(make_search):
    trial = (search := make_search()).ask()
    assert evo.Search.open(search).ask() != trial
    assert finish_search(evo.Search.resume(search))[0] == trial
    assert evo.Search.resume(search).ask() is None
    extended = evo.Search.resume(search, overrides={"search.mutations": 5})
    assert not search.is_finished
    finish_search(extended)
    run = evo.open_run(search)
    assert (run.status, len(run.candidates)) == ("finished", 9)


def test_a_truncated_result_can_be_told_again(make_search):
    trial = (search := make_search()).ask()
    search.tell(trial, measure_trial(trial))
    journal = search.path / "journal"
    journal.write_bytes(journal.read_bytes()[:-5])
    assert finish_search(evo.Search.resume(search))[0] == trial
    assert evo.open_run(search).status == "finished"


def test_a_corrupt_result_of_a_finished_search_is_asked_again(make_search):
    finish_search(search := make_search())
    expected, journal = read_results(search), search.path / "journal"
    head, _, tail = journal.read_bytes().rpartition(b'"score"')
    journal.write_bytes(head + b'"sc0re"' + tail)
    resumed = evo.Search.resume(search)
    assert evo.open_run(search).status != "finished"
    assert len(finish_search(resumed)) == 1
    assert read_results(search) == expected


def test_a_result_that_could_not_be_written_can_be_told_again(make_search, monkeypatch):
    def raise_disk_full(*_):
        raise OSError(28, "No space left on device")

    trial = (search := make_search()).ask()
    with monkeypatch.context() as patch:
        patch.setattr(JournalWriter, "append", raise_disk_full)
        with pytest.raises(evo.EvoError, match="No space left"):
            search.tell(trial, {"score": 1})
    search.tell(trial, {"score": 1})
    assert evo.open_run(search).cost["train_steps"] == 10


def test_invalid_tells_change_nothing(make_search):
    search = make_search()
    told, trial, foreign = search.ask(), search.ask(), make_search("other", seed=1).ask()
    search.tell(told, {"score": np.float32(1), "time": True})
    journal = (search.path / "journal").read_bytes()
    for arguments, options, message in [
        ((told, {"score": 2}), {}, "already been told"),
        ((foreign, {"score": 2}), {}, f"has no trial '{foreign.id}'"),
        ((None, {"score": 2}), {}, "Expected a trial from ask"),
        ((trial, {"scores": 2}), {}, r"lacks score.*\['scores'\]"),
        ((trial, {"score": math.nan}), {}, r"metrics\['score'\] must be a finite number, not nan"),
        ((trial, {"score": 1, "time": -math.inf}), {}, "not -inf"),
        ((trial, {"score": "1"}), {}, "not '1'"),
        ((trial, {"score": 1, "capped": 7}), {}, "from 0 to 1, not 7"),
        ((trial, {"score": 10**400}), {}, "must be a finite number"),
        ((trial, {"score": 1}), {"term_totals": {"x": 1, "2*y": 1}}, "metrics lacks steps"),
        ((trial, {"score": 1, "steps": 9}), {"term_totals": {"x": 1}}, r"term_totals lacks 2\*y"),
        ((trial, 0.5), {}, "must be a mapping"),
        ((trial,), {}, "either metrics"),
        ((trial, {"score": 1}), {"failure": "diverged"}, "either metrics"),
        ((trial, {"score": 1}), {"cpu_seconds": -1}, "cpu_seconds"),
    ]:
        with pytest.raises(evo.InputError, match=message):
            search.tell(*arguments, **options)
    assert (search.path / "journal").read_bytes() == journal
    assert search.list_outstanding_trials() == [trial]
    search.tell(trial, {"score": 1})


def test_term_totals_reach_the_search(make_search):
    search = make_search()
    while trial := search.ask():
        search.tell(trial, measure_trial(trial) | {"steps": 50}, term_totals={"x": 300, "2*y": 0})
    statistics = evo.open_run(search).population.term_statistics
    assert (statistics.compute_scales()[0], statistics.list_zero_terms()) == (300, ["2*y"])


def test_a_failure_eliminates_its_candidate(make_search, command):
    search = make_search()
    search.tell(search.ask(), failure="the solver diverged")
    finish_search(search)
    assert evo.open_run(search).candidate("c0")["state"] == "failed"
    assert "the solver diverged" in command("show", search.path).stdout


def test_the_search_stops_if_every_candidate_fails(make_search):
    search = make_search()
    for trial in list(iter(search.ask, None)):
        search.tell(trial, failure="no licence")
    for client in (search, evo.Search.open(search)):
        with pytest.raises(evo.EvoError, match="no licence"):
            client.ask()
    assert evo.open_run(search).status == "failed"


def test_a_built_in_environment_takes_metrics_by_opponent(tmp_path):
    overrides = {
        "search.population": 2,
        "search.mutations": 0,
        "finals.baselines": ["idle"],
        "finals.max_seeds": 5,
    }
    search = evo.Search("smoke", out=tmp_path / "run", overrides=overrides)
    trials = []
    while trial := search.ask():
        metrics = dict.fromkeys(["margin", "lost", "won", "steps", "hits", "points"], 1)
        if len(trial.opponents) > 1 and not trial.fixed_policy:
            with pytest.raises(evo.InputError, match="opponents robot, tracker"):
                search.tell(trial, metrics)
        search.tell(trial, dict.fromkeys(trial.opponents, metrics))
        trials.append(trial)
    assert {(trial.fixed_policy, trial.steps) for trial in trials if trial.stage == "finals"} == {
        (None, 60_000),
        ("idle", 0),
    }
    assert evo.open_run(search).goals["cooperate"]["controls"]["idle"]["mean"] == 0.5


def test_commands_read_the_run_or_explain_why_not(make_search, command, tmp_path):
    path = (search := make_search()).path
    for status in ("running", "finished"):
        assert f"{path}: {status}" in command("show", path).stdout
        assert [command(name, path).exit_code for name in ("report", "tensorboard")] == [0, 0]
        finish_search(search)
    (config_path := tmp_path / "search.yaml").write_text(json.dumps(CONFIG))
    for arguments in [("resume", path), ("analyze", path), ("run", config_path, "--out", tmp_path / "new")]:
        result = command(*arguments)
        assert (result.exit_code, "evo.Search" in result.stderr) == (2, True), result.stderr
    assert "evo.Search" in command("export", path, "high", "--out", tmp_path / "export").stdout
    with pytest.raises(evo.InputError, match=r"evo\.Search"):
        evo.open_run(path).weights("high")


def test_other_directories_and_configs_are_rejected(make_search, tmp_path):
    with pytest.raises(evo.InputError, match="evo resume"):
        evo.Search.open(Path(__file__).parents[2] / "storage" / "stored" / "format-1")
    make_search()
    with pytest.raises(evo.InputError, match=r"Search\.resume"):
        make_search()
    with pytest.raises(evo.InputError, match="reward search"):
        evo.Search("mountain-car", out=tmp_path / "study")
    with pytest.raises(evo.InputError, match="from 0 to 1, not 'high'"):
        make_search("discount", **{"learner.discount": "high"})
    with pytest.raises(evo.InputError, match="league"):
        evo.Search("pong-league", out=tmp_path / "league")
