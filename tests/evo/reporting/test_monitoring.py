"""Callbacks and live TensorBoard logs."""

import re
import runpy
import socket
from collections import Counter
from pathlib import Path

import pytest
from tensorboard.backend.event_processing.plugin_event_multiplexer import EventMultiplexer

import evo
from evo.reporting import events, tensorboard
from tests.evo.conftest import LEVERS
from tests.evo.results.test_extensions import BANDIT

PAGE = Path(__file__).parents[3] / "docs" / "monitoring.md"
FILES = dict(re.findall(r"^```\w+ file=(\S+)\n(.*?)^```", PAGE.read_text("utf-8"), re.MULTILINE | re.DOTALL))
OVERRIDES = {
    "space.signals": ["one", "two", "200*one"],
    "search.rungs": [{"steps": steps, "games": 1, "game_steps": 1} for steps in (5, 10)],
    "finals.baselines": ["zero"],
}


@pytest.fixture
def run_search(tmp_path):
    return lambda *callbacks, name="run": evo.run(
        LEVERS, out=tmp_path / name, overrides=OVERRIDES, serial=True, quiet=True, callbacks=callbacks
    )


def select_events(received, event_type):
    return [event for event in received if isinstance(event, event_type)]


def interrupt_at_promotion(event):
    if isinstance(event, events.CandidatePromoted):
        raise KeyboardInterrupt


def test_events_describe_a_search(run_search):
    received = []
    run = run_search(received.append)
    assert (received[0].path, received[0].is_resumed, received[-1]) == (
        run.path,
        False,
        events.RunFinished(run),
    )
    assert [event.key for event in select_events(received, events.JobFinished)] == list(run.results)
    scores = {
        (event.reward, event.rung): event.fitness for event in select_events(received, events.CandidateScored)
    }
    assert scores == {("one", 1): 12, ("two", 1): 22, ("two", 2): 22}
    assert [(event.reward, event.steps) for event in select_events(received, events.CandidatePromoted)] == [
        ("two", 5)
    ]
    eliminations = {
        event.reward: event.has_failed for event in select_events(received, events.CandidateEliminated)
    }
    assert eliminations == {"one": False, "200*one": True}
    assert [
        (event.reward, event.is_baseline, event.mean, event.verdicts)
        for event in select_events(received, events.FinalsScored)
    ] == [("two", False, 22, {"zero": "better"}), ("0", True, 2, {})]


def test_callbacks_get_the_seeds_that_finals_add(tmp_path):
    # The action 5 is close to the mean of random actions, so that verdict stays open.
    received, overrides = [], {"space": {"name": "fixed", "signals": ["5*reward"]}, "finals.max_seeds": 10}
    evo.run(
        BANDIT,
        out=tmp_path / "run",
        overrides=overrides,
        serial=True,
        quiet=True,
        callbacks=[received.append],
    )
    scores = select_events(received, events.FinalsScored)
    assert {score.name: len(score.by_seed) for score in scores if score.is_baseline} == {
        "zero": 5,
        "idle": 5,
        "random": 10,
    }


def test_a_resume_repeats_no_event(run_search, tmp_path):
    before, after = [], []
    with pytest.raises(KeyboardInterrupt):
        run_search(before.append, interrupt_at_promotion)
    run = evo.resume(tmp_path / "run", serial=True, quiet=True, callbacks=[after.append])
    assert isinstance(before[-1].error, KeyboardInterrupt)
    assert after[0].is_resumed
    assert Counter(event.key for event in select_events(before + after, events.JobFinished)) == Counter(
        list(run.results)
    )


def test_a_failing_callback_is_reported_once_and_changes_nothing(run_search, caplog):
    def corrupt_event(event):
        if isinstance(event, events.JobFinished):
            for metrics in event.metrics.values():
                metrics["score"] = 0
            raise ValueError("the server is down")

    received = []
    run = run_search(corrupt_event, received.append)
    assert select_events(received, events.CandidatePromoted)[0].reward == "two"
    assert received[-1].run.status == run.status == "finished"
    [message] = caplog.messages
    assert "corrupt_event failed on JobFinished: ValueError: the server is down" in message


@pytest.mark.parametrize("callbacks", [print, ["print"]])
def test_invalid_callbacks_are_rejected_before_the_run(tmp_path, callbacks):
    with pytest.raises(evo.InputError, match="callbacks must be a list of functions"):
        evo.run(LEVERS, out=tmp_path / "run", callbacks=callbacks)
    assert not (tmp_path / "run").exists()


def test_events_describe_a_study(tmp_path):
    received = []
    overrides = {
        "learners": {"mine": {"name": "tamer"}},
        "environment.time_limit": 10,
        "study": {"trials": 2, "steps": 60, "games": 1},
        "published": [],
    }
    study = evo.run(
        "mountain-car",
        out=tmp_path / "run",
        overrides=overrides,
        serial=True,
        quiet=True,
        callbacks=[received.append],
    )
    assert list(map(type, received[:2])) == [events.RunStarted, events.JobFinished]
    assert received[2:] == [events.LearnerScored("mine", -10, -10, -10, None), events.RunFinished(study)]


def read_points(viewer, directory):
    viewer.AddRunsFromDirectory(str(directory)).Reload()
    return {
        (name, tag): [(event.step, event.tensor_proto) for event in viewer.Tensors(name, tag)]
        for name, tags in viewer.Runs().items()
        for tag in tags["tensors"]
    }


def test_a_running_tensorboard_sees_each_point_once_across_a_resume(run_search, tmp_path, monkeypatch):
    expected = read_points(EventMultiplexer(), run_search(name="expected").path / "tensorboard")
    monkeypatch.setattr(tensorboard, "MIN_UPDATE_INTERVAL_SECONDS", 0)
    monkeypatch.setattr(tensorboard, "MAX_UPDATE_TIME_FRACTION", float("inf"))
    viewer, directory, point_counts = EventMultiplexer(), tmp_path / "run" / "tensorboard", []

    def reload_viewer(event):
        if isinstance(event, events.JobFinished):
            point_counts.append(sum(map(len, read_points(viewer, directory).values())))

    with pytest.raises(KeyboardInterrupt):
        run_search(reload_viewer, interrupt_at_promotion)
    evo.resume(tmp_path / "run", serial=True, quiet=True, callbacks=[reload_viewer])
    assert len(set(point_counts)) >= 3
    assert read_points(viewer, directory) == read_points(EventMultiplexer(), directory) == expected


def test_the_mlflow_example_logs_offline(run_search, tmp_path, monkeypatch, caplog):
    attempts = []
    monkeypatch.setattr(socket, "getaddrinfo", lambda *arguments, **_: attempts.append(arguments))
    monkeypatch.setattr(socket.socket, "connect", lambda *arguments: attempts.append(arguments))
    for name, value in re.findall(r"(\w+)=(\S+)", FILES["environment.sh"]):
        monkeypatch.setenv(name, value)
    monkeypatch.chdir(tmp_path)
    Path("tracking.py").write_text(FILES["tracking.py"])
    example = runpy.run_path("tracking.py")
    run_search(example["log_to_mlflow"])
    logged = example["mlflow"].last_active_run()
    assert (logged.info.status, attempts) == ("FINISHED", [])
    assert "callback" not in caplog.text
    assert (logged.data.metrics["high/rung_2"], logged.data.metrics["high/finals/zero"]) == (22, 2)
