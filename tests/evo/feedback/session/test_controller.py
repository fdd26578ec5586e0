import base64
import io
import os
import re

import gymnasium
import numpy as np
import pytest
from PIL import Image

import evo
from evo.config.loading import load_study_config
from evo.errors import InputError
from evo.feedback.session.agent import LOOKAHEAD_STEPS
from evo.feedback.session.config import SessionConfig
from evo.feedback.session.controller import ProtocolError
from evo.paths import RECORDING_FILE
from evo.storage.recording import read_recording
from tests.evo.feedback.session.messages import advance_frames, send_message
from workers.environments.adapters.ui_hints import HINTS_BY_ID


def decode_image(frame):
    return np.asarray(Image.open(io.BytesIO(base64.b64decode(frame["picture"]))))


def test_step_is_learned_with_its_feedback_after_the_next_frame_is_drawn(open_test_session, monkeypatch):
    with open_test_session() as (_, controller):
        learned = []
        monkeypatch.setattr(controller.agent.learner, "learn", learned.append)
        assert [frame["number"] for frame in controller.build_initial_messages()[1:]] == list(
            range(LOOKAHEAD_STEPS + 1)
        )
        (newest,) = send_message(controller, "drawn", frame=1, after=5)
        assert decode_image(newest)[0, 0, 0] == newest["number"] == 1 + LOOKAHEAD_STEPS
        send_message(controller, "press", frame=1, feedback=1, after=0.25)
        (confirmation,) = send_message(controller, "press", frame=1, feedback=1, after=0.75)
        assert (confirmation["good"], confirmation["bad"], learned) == (2, 0, [])
        send_message(controller, "drawn", frame=2, after=1)
        (step,) = learned
        assert (step.feedback_events, step.seconds) == ([(1, 0.25), (1, 0.75)], 1)
        assert step.next_observations.item() == pytest.approx(1 / 6 - 1)


@pytest.mark.parametrize(
    "text",
    [
        '{"type": "press", "frame": 1, "feedback": 1, "after": 0}',
        '{"type": "press", "frame": 3, "feedback": 1, "after": 0}',
        '{"type": "press", "frame": 2, "feedback": 100, "after": 0}',
        '{"type": "press", "frame": 2, "feedback": 1, "after": NaN}',
        '{"type": "drawn", "frame": 4, "after": 0}',
        '{"type": "drawn", "frame": 3, "after": -1}',
        "[",
    ],
)
def test_invalid_or_out_of_order_message_changes_nothing(open_test_session, tmp_path, text):
    with open_test_session() as (_, controller):
        advance_frames(controller, 2)
        before = (tmp_path / "session" / RECORDING_FILE).read_bytes()
        with pytest.raises(ProtocolError):
            controller.handle_message(text)
    assert (tmp_path / "session" / RECORDING_FILE).read_bytes() == before


def test_continued_session_equals_an_uninterrupted_one(open_test_session, tmp_path):
    with open_test_session(directory="uninterrupted", learner="<i>mine</i>") as (_, uninterrupted):
        advance_frames(uninterrupted, 40)
    for frame_count in (0, 1, 11, 1, 27):
        with open_test_session(learner="<i>mine</i>") as (_, continued):
            advance_frames(continued, frame_count)
    assert (tmp_path / "uninterrupted" / RECORDING_FILE).read_bytes() == (
        tmp_path / "session" / RECORDING_FILE
    ).read_bytes()
    np.testing.assert_equal(continued.agent.learner.state(), uninterrupted.agent.learner.state())
    continued.store.directory = uninterrupted.store.directory
    assert continued.build_initial_messages() == uninterrupted.build_initial_messages()
    assert len(uninterrupted.agent.scores) == 3


def test_display_time_accumulates_across_connections(open_test_session):
    with open_test_session() as (_, controller):
        advance_frames(controller, 1)
        send_message(controller, "press", frame=1, feedback=1, after=2)
        controller.build_initial_messages()
        send_message(controller, "drawn", frame=2, after=0.5)
        assert controller.steps[0].seconds == 2.5


def test_generated_study_replays_the_recording_to_every_learner(open_test_session, tmp_path):
    with open_test_session() as (_, controller):
        advance_frames(controller, 60)
    (tmp_path / "counter.py").unlink()
    moved = (tmp_path / "session").rename(tmp_path / "moved")
    assert load_study_config(moved / "study.yaml").trainer == read_recording(moved)
    study = evo.run(moved / "study.yaml", out=tmp_path / "replay", serial=True, quiet=True)
    learners = study.summary()["learners"]
    assert set(learners) == {"tamer", "<i>mine</i>"}
    assert learners["tamer"]["mean"] == 12


@pytest.mark.parametrize(
    "change", [{"task": "pong"}, {"learner": "coach"}, {"overrides": {"learner.learning_rate": 0.5}}]
)
def test_continued_session_rejects_changed_settings(open_test_session, change):
    with open_test_session(overrides={"learner.learning_rate": 0.1}) as (session, _):
        assert session.learner.learning_rate == 0.1
    with pytest.raises(InputError, match="settings cannot change"), open_test_session(**change):
        pass
    with open_test_session(learner="tamer", overrides={"learner.learning_rate": 0.1}) as (reopened, _):
        assert reopened == session


def test_overrides_apply_to_a_learner_label_with_a_dot(open_test_session):
    learners = {"rate 0.5": {"name": "coach"}, "rate 0_5": {"name": "coach"}}
    learner_overrides = {"learner.learning_rate": 0.5}
    with open_test_session(learner="rate 0.5", overrides={"learners": learners, **learner_overrides}) as (
        session,
        _,
    ):
        rates = [(label, learner.learning_rate) for label, learner in session.config.learners.items()]
        assert rates == [("rate 0.5", 0.5), ("rate 0_5", 0.0025)]
    with open_test_session(overrides=learner_overrides) as (reopened, _):
        assert reopened == session
    with (
        pytest.raises(InputError, match="cannot change"),
        open_test_session(overrides={"learner.learning_rate": 1}),
    ):
        pass


@pytest.mark.parametrize(
    ("task", "overrides", "expected"),
    [("bowling", {}, "0.2-4 s"), ("bowling", {"learner.delay": 0.5}, "0.5 s"), ("navigation", {}, "None")],
)
def test_credit_window_suits_the_task(task, overrides, expected):
    assert str(SessionConfig.create(task, None, overrides).learner.delay) == expected


def test_diverging_environment_cannot_be_continued(open_test_session, tmp_path):
    with open_test_session() as (_, controller):
        advance_frames(controller, 5)
    recording_file = tmp_path / "session" / RECORDING_FILE
    recording_file.write_text(recording_file.read_text().replace("float(action)", "7.0"))
    with pytest.raises(InputError, match="diverged from the recording at step 1"), open_test_session():
        pass


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"task": "bowlin"}, 'Did you mean "bowling"'),
        ({"task": "Nothing-v0"}, "Nothing"),
        ({"task": "Pendulum-v1"}, "Discrete"),
        ({"task": "smoke"}, "needs a feedback study"),
        ({"learner": "dqn"}, 'unknown learner "dqn"'),
        ({"overrides": {"learner.rate": 1}}, 'unknown key "rate"'),
        ({"overrides": {"study.action_names": ["one"]}}, "has 1 names, but the environment has 2 actions"),
        ({"task": "/"}, "holds no session to continue"),
        ({"directory": "."}, "already in use"),
        ({"directory": "counter.py"}, "already in use"),
        ({"directory": "counter.py/below"}, "Cannot write"),
    ],
)
def test_invalid_input_is_rejected_and_creates_no_files(open_test_session, tmp_path, options, message):
    with pytest.raises(InputError, match=message), open_test_session(**options):
        pass
    assert {path.name for path in tmp_path.iterdir()} == {"counter.py", "counter.yaml"}


def test_environment_without_rendering_is_rejected(open_test_session, tmp_path):
    env_file = tmp_path / "counter.py"
    env_file.write_text(env_file.read_text().replace("return np.full((8", "np.full((8"))
    with pytest.raises(InputError, match="cannot be shown"), open_test_session():
        pass


def test_session_directory_is_locked(open_test_session):
    with open_test_session(), pytest.raises(InputError, match="Another `evo teach`"), open_test_session():
        pass


def test_pong_rendering_matches_the_features(open_test_session, tmp_path):
    with open_test_session("pong") as (_, controller):
        advance_frames(controller, 30)
        features = controller.agent.transitions[0].features[:, 0]
        court = decode_image(controller.build_initial_messages()[1])
    rows, columns = np.nonzero(court.min(axis=2) > 220)
    ball = 2 * np.array([columns.mean(), rows.mean()]) / court.shape[1::-1] - 1
    assert ball == pytest.approx(features[:2], abs=0.01)
    assert load_study_config(tmp_path / "session" / "study.yaml").study.opponent == "robot"


@pytest.mark.parametrize(
    ("options", "expected"),
    [
        ({"task": "CartPole-v1"}, ["← push left", "push right →"]),
        ({"overrides": {"study.action_names": ["wait", "count"]}}, ["wait", "count"]),
    ],
)
def test_actions_are_named(open_test_session, options, expected):
    with open_test_session(**options) as (_, controller):
        assert controller.build_initial_messages()[0]["actions"] == expected


@pytest.mark.filterwarnings("ignore::DeprecationWarning")
def test_built_in_action_names_match_the_action_count():
    env_ids = [env_id for env_id in HINTS_BY_ID if "/" not in env_id and env_id in gymnasium.registry]
    assert len(env_ids) > 8
    for env_id in env_ids:
        assert len(HINTS_BY_ID[env_id].action_names) == gymnasium.make(env_id).action_space.n, env_id


def test_encoder_is_cached(open_test_session, tmp_path, capsys):
    overrides = {"encoder.frames": 100, "encoder.epochs": 1, "encoder.code_size": 8}
    for directory, expects_training in ("first", True), ("second", False):
        with open_test_session("navigation", directory, overrides=overrides) as (_, controller):
            assert controller.agent.transitions[1].step.observations.shape == (1, 8)
        bars = re.findall(r"(Collecting frames|2/2 Training).*100%", capsys.readouterr().err)
        assert bars == ["Collecting frames", "2/2 Training"] * expects_training
    os.truncate(tmp_path / "second" / "encoder.safetensors", 100)
    with pytest.raises(InputError, match="corrupt"), open_test_session("navigation", "second"):
        pass


def test_mountain_car_is_learned_from_sparse_delayed_feedback(open_test_session, monkeypatch):
    """A simulated teacher rates every eighth frame, with a delay of 0.4 s."""
    monkeypatch.setattr("evo.feedback.session.rendering._encode_frame", lambda _: "")
    monkeypatch.setattr("workers.environments.interface._render_first_env", lambda _: None)
    pending_feedback = {}
    with open_test_session("mountain-car") as (_, controller):
        for frame in range(1, 2001):
            send_message(controller, "drawn", frame=frame, after=0.05)
            step = controller.agent.transitions[0].step
            if frame % 8 == 0:
                pending_feedback[frame + 8] = (
                    1 if step.actions[0] == 2 * (step.observations[0, 1] >= 0) else -1
                )
            if frame in pending_feedback:
                send_message(controller, "press", frame=frame, feedback=pending_feedback[frame], after=0.02)
    assert np.mean(controller.agent.scores[-4:]) > -170
