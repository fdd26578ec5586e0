"""A session and an interrupted study written by evo 0.3.0, beside its results. Never regenerate them."""

import json
import shutil
from pathlib import Path

import pytest
from rich.console import Console

import evo
from evo.feedback.session.initialization import open_session
from evo.paths import RECORDING_FILE, STUDY_FILE

STORED_DIRECTORY = Path(__file__).parents[1] / "storage" / "stored"


def copy_fixture(name, tmp_path):
    expected = json.loads((STORED_DIRECTORY / f"{name}.json").read_text())
    return shutil.copytree(STORED_DIRECTORY / name, tmp_path / name), expected


def approx_weights(values):
    """Allow for the rounding differences between CPU types."""
    return pytest.approx(values, rel=1e-3, abs=1e-6)


def test_stored_session_restores_its_learner_and_appends_to_its_recording(tmp_path):
    directory, expected = copy_fixture("format-1-session", tmp_path)
    stored_recording = (directory / RECORDING_FILE).read_text()
    with open_session("CartPole-v1", directory, None, {}, Console(quiet=True)) as (_, controller):
        assert (controller.agent.scores, controller.count_feedback()) == (
            expected["scores"],
            expected["feedback"],
        )
        assert controller.agent.learner.weights(0)["2.bias"] == approx_weights(expected["weights"]["2.bias"])
        controller.handle_message('{"type": "drawn", "frame": 61, "after": 0.25}')
        controller.handle_message('{"type": "press", "frame": 61, "feedback": -1, "after": 0.1}')
    frame, feedback = (directory / RECORDING_FILE).read_text().removeprefix(stored_recording).splitlines()
    assert json.loads(frame)["action"] == expected["next_actions"][0]
    assert feedback == '{"feedback":-1,"after":0.1}'


def test_stored_session_replays_to_every_learner(tmp_path):
    directory, expected = copy_fixture("format-1-session", tmp_path)
    study = evo.run(directory / STUDY_FILE, out=tmp_path / "replay", serial=True, quiet=True)
    assert study.learners.keys() == expected["replay"].keys()
    for label, result in expected["replay"].items():
        assert study.learners[label]["fresh"]["by_trial"] == result["by_trial"]
        assert study.learners[label]["feedbacks"] == result["feedbacks"]
        assert study.weights(label, trial=1)["2.bias"] == approx_weights(result["output_bias"])


def test_interrupted_study_resumes_from_its_stored_checkpoint(tmp_path):
    directory, expected = copy_fixture("format-1-interrupted-study", tmp_path)
    assert evo.open_run(directory).learner("deep-vr-coach")["steps"] == 40
    study = evo.resume(directory, serial=True, quiet=True)
    learner = study.learner("deep-vr-coach")
    assert learner["feedbacks"] == expected["learner"]["feedbacks"]
    for phase in ("training", "fresh"):
        assert learner[phase]["by_trial"] == pytest.approx(expected["learner"][phase]["by_trial"])
    assert study.weights("deep-vr-coach", trial=1)["2.bias"] == approx_weights(expected["output_bias"])


def test_exploration_does_not_change_the_evaluation_of_a_replay(tmp_path):
    directory, _ = copy_fixture("format-1-session", tmp_path)
    learners = {f"noise-{scale}": {"name": "deep-tamer", "exploration": scale} for scale in (0, 1000)}
    study = evo.run(
        directory / STUDY_FILE,
        out=tmp_path / "replay",
        overrides={"learners": learners},
        serial=True,
        quiet=True,
    )
    assert study.learners["noise-0"]["fresh"] == study.learners["noise-1000"]["fresh"]
