"""Exports of sessions and studies, against the frozen learners that they come from."""

import json
import runpy
import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from rich.console import Console
from safetensors.numpy import load_file

import evo
from evo.config.loading import load_study_config
from evo.export.templates import policy as policy_template
from evo.feedback.plan import build_encoder_job
from evo.feedback.session.initialization import open_session
from evo.feedback.session.store import read_saved_policy
from evo.paths import ENCODER_FILE, RECORDING_FILE, STUDY_FILE, WEIGHTS_FILE
from tests.evo.feedback.session.messages import advance_frames
from workers.feedback.settings import FeedbackAlgorithm
from workers.jobs.pretraining import Pretrain, wrap_with_encoder

STORED_DIRECTORY = Path(__file__).parents[1] / "storage" / "stored"
STEP_COUNT = 40

# Observations depend on the actions but not on the seed.
PLUGIN = """
import gymnasium, numpy as np

class Drift(gymnasium.Env):
    action_space = gymnasium.spaces.Discrete(3)

    def __init__(self, shape, render_mode=None):
        dtype, self.high = ("uint8", 256) if len(shape) == 3 else ("float32", 3)
        self.observation_space = gymnasium.spaces.Box(0, 255, tuple(shape), dtype)

    def reset(self, *, seed=None, options=None):
        self.rng = np.random.default_rng(0)
        return self.step(0)[0], {}

    def step(self, action):
        scale, space = self.high * self.rng.random(3)[action], self.observation_space
        return (scale * self.rng.random(space.shape)).astype(space.dtype), 1.0, False, False, {}

    def render(self):
        return np.zeros((4, 4, 3), np.uint8)
"""
ISOLATED_CONSUMER = f"""
import sys
sys.modules["evo"] = sys.modules["workers"] = sys.modules["torch"] = None
from policy import load_policy
from reward import GymnasiumReward, make_game
from view import GymnasiumView

env, policy, actions = GymnasiumView(GymnasiumReward(make_game())), load_policy(), []
observation = env.reset()[0]
for _ in range({STEP_COUNT}):
    actions.append(policy(observation))
    observation = env.step(actions[-1])[0]
print(actions)
"""
PUBLISHED_DEEP_TAMER = {
    "learning_rate": 0.00025,
    "batch": 16,
    "replay_interval": 10,
    "replay": "window",
    "exploration": 0,
    "temperature": None,
}
SETTINGS = {
    "vector": {"shape": [4], "learners": {"tamer": {}}},
    "image": {
        "shape": [100, 60, 2],
        "learners": {"deep-tamer": PUBLISHED_DEEP_TAMER},
        "encoder": {"frames": 100, "epochs": 1, "code_size": 8},
    },
}


@pytest.fixture
def open_drift_session(tmp_path, monkeypatch):
    monkeypatch.setattr("evo.feedback.session.encoders.user_cache_path", lambda _: tmp_path / "cache")

    def open_kind(kind="vector", learner=None, overrides=None, **environment):
        settings = dict(SETTINGS[kind])
        environment |= {
            "name": "gymnasium",
            "make": "Drift",
            "time_limit": 50,
            "kwargs": {"shape": settings.pop("shape")},
        }
        settings |= {"plugin": "drift.py", "environment": environment, "trainer": {"feedback": "0"}}
        settings["study"] = {"trials": 2, "games": 1, "game_steps": 2, "steps": 100}
        (tmp_path / "drift.py").write_text(PLUGIN)
        (tmp_path / "drift.yaml").write_text(json.dumps(settings))
        return open_session(
            str(tmp_path / "drift.yaml"), tmp_path / "session", learner, overrides or {}, Console(quiet=True)
        )

    return open_kind


def play_export(directory):
    command = [sys.executable, "-c", ISOLATED_CONSUMER]
    return json.loads(subprocess.run(command, cwd=directory, stdout=subprocess.PIPE, check=True).stdout)


def play_frozen_learner(learner, config, encoder, trial_count):
    """Return the last trial's actions."""
    envs = config.environment.open(["none"] * trial_count, 0)
    if encoder:
        envs = wrap_with_encoder(envs, config.environment, config.encoder, encoder)
    features = np.zeros((len(config.environment.describe().features), trial_count), np.float32)
    actions = []
    for _ in range(STEP_COUNT):
        actions.append(learner.act(envs.observations.T.copy())[0])
        envs.step(actions[-1], features, np.zeros(trial_count, np.int32))
    return [int(trial_actions[-1]) for trial_actions in actions]


@pytest.mark.parametrize("kind", SETTINGS)
def test_session_and_its_replay_export_policies_that_act_as_the_frozen_learners(
    open_drift_session, tmp_path, monkeypatch, kind
):
    directory = tmp_path / "session"
    with open_drift_session(kind) as (session, controller):
        # Negative feedback for every action keeps their values close, so the observation decides.
        advance_frames(controller, 30, good_action=None)
    encoder = (directory / ENCODER_FILE).read_bytes() if kind == "image" else None
    expected = play_frozen_learner(controller.agent.learner, session.config, encoder, 1)
    assert len(set(expected)) > 1
    exported = evo.export(directory, out=tmp_path / "taught")
    assert "after 30 steps and 10 feedback events" in exported.notes[0]
    assert play_export(exported.path) == expected

    learners, open_learner = [], FeedbackAlgorithm.open

    def record_learner(*arguments, **options):
        learners.append(open_learner(*arguments, **options))
        return learners[-1]

    monkeypatch.setattr(FeedbackAlgorithm, "open", record_learner)
    monkeypatch.setattr(Pretrain, "run", lambda *_: pytest.fail("The replay trained the encoder again."))
    study = evo.run(directory / STUDY_FILE, out=tmp_path / "replay", serial=True, quiet=True)
    exported = evo.export(study, session.label, seed=1, out=tmp_path / "replayed")
    assert play_export(exported.path) == play_frozen_learner(learners[-1], session.config, encoder, 2)
    if encoder:
        assert study.summary()["encoder"]["missed"] > 0
        other_config = load_study_config(directory / STUDY_FILE, {"encoder.epochs": 2})
        assert isinstance(build_encoder_job(other_config).spec, Pretrain)


@pytest.mark.parametrize("shape", [(84, 84, 2), (210, 160, 3), (40, 168, 1)])
def test_exported_encoder_gives_the_latents_of_the_torch_encoder(shape, monkeypatch):
    import torch

    from workers.feedback.encoder import Encoder, to_frames

    torch.manual_seed(0)
    encoder = Encoder(shape[2], 8)
    encoder.background.uniform_(0, 255)
    image = (np.random.default_rng(0).integers(256, size=shape) / 127.5 - 1).astype(np.float32)
    weights = {f"encoder.{name}": array for name, array in encoder.get_weights().items()}
    monkeypatch.setattr(policy_template, "ENCODER_STRIDES", (4, 2, 1))
    expected = encoder(to_frames(image.reshape(-1, 1), shape))[0].numpy(force=True)
    np.testing.assert_allclose(policy_template._encode_image(image, weights), expected, atol=2e-5)


def test_sampling_learner_exports_its_action_probabilities(open_drift_session, tmp_path):
    with open_drift_session(learner="coach", overrides={"learner.learning_rate": 0.02}) as (_, controller):
        advance_frames(controller, 30)
    evo.export(tmp_path / "session", out=tmp_path / "out")
    policy = runpy.run_path(str(tmp_path / "out" / "policy.py"))["load_policy"](seed=0)
    observation = np.full(4, -0.9, np.float32)
    expected = controller.agent.learner.act(observation[None])[1][0]
    frequencies = np.bincount([policy(observation) for _ in range(2000)]) / 2000
    assert 0.4 < expected.max() < 0.95
    assert frequencies == pytest.approx(expected, abs=0.035)


def test_policy_is_saved_during_a_session_and_a_replay_rebuilds_it(open_drift_session, tmp_path):
    directory = tmp_path / "session"
    with open_drift_session() as (_, controller):
        advance_frames(controller, 7)
        running = evo.export(directory, out=tmp_path / "running")
        np.testing.assert_equal(load_file(running.path / WEIGHTS_FILE), controller.agent.learner.weights(0))
        advance_frames(controller, 2)
        before_last_feedback = controller.agent.learner.weights(0)
    expected = read_saved_policy(directory).weights
    assert any((expected[name] != before_last_feedback[name]).any() for name in expected)
    (directory / WEIGHTS_FILE).write_bytes(b"corrupt")
    rebuilt = evo.export(directory, out=tmp_path / "rebuilt")
    np.testing.assert_equal(load_file(rebuilt.path / WEIGHTS_FILE), expected)
    assert (directory / WEIGHTS_FILE).read_bytes() == b"corrupt"


def test_session_that_cannot_be_replayed_exports_only_its_saved_policy(open_drift_session, tmp_path):
    with open_drift_session(repeatable=False) as (_, controller):
        advance_frames(controller, 4)
    recording = tmp_path / "session" / RECORDING_FILE
    recording.write_text(
        recording.read_text().replace("import gymnasium", "raise SystemExit; import gymnasium")
    )
    assert WEIGHTS_FILE in evo.export(tmp_path / "session", out=tmp_path / "saved").files
    recording.write_text(recording.read_text().replace("raise SystemExit; ", ""))
    (tmp_path / "session" / WEIGHTS_FILE).unlink()
    with pytest.raises(evo.InputError, match="cannot be replayed: its environment has repeatable: false"):
        evo.export(tmp_path / "session", out=tmp_path / "unsaved")


def test_session_and_study_of_0_3_0_are_exported(tmp_path):
    directory = shutil.copytree(STORED_DIRECTORY / "format-1-session", tmp_path / "session")
    with open_session(None, directory, None, {}, Console(quiet=True)):
        pass
    exported = evo.export(STORED_DIRECTORY / "format-1-session", out=tmp_path / "taught")
    np.testing.assert_equal(load_file(exported.path / WEIGHTS_FILE), read_saved_policy(directory).weights)
    assert not (STORED_DIRECTORY / "format-1-session" / WEIGHTS_FILE).exists()

    study = evo.open_run(STORED_DIRECTORY / "format-1-study")
    label = next(iter(study.learners))
    exported = evo.export(study, label, seed=1, out=tmp_path / "study")
    np.testing.assert_equal(load_file(exported.path / WEIGHTS_FILE), study.weights(label, trial=1))


@pytest.mark.parametrize(
    ("name", "options", "message"),
    [
        ("format-1-session", {"seed": 1}, "a session has one policy"),
        ("format-1-session", {"candidate": "coach"}, 'taught "tamer", not "coach"'),
        ("format-1-session", {"goal": "win"}, "Remove --goal"),
        ("format-1-study", {"candidate": "nobody"}, 'unknown learner "nobody"'),
        ("format-1-interrupted-study", {"seed": 9}, "from 0 to 1, not 9"),
        ("format-1-interrupted-study", {}, "evo resume"),
        ("format-1", {}, "Name a candidate"),
    ],
)
def test_invalid_request_is_rejected(tmp_path, name, options, message):
    with pytest.raises(evo.InputError, match=message):
        evo.export(STORED_DIRECTORY / name, out=tmp_path / "out", **options)
    assert not (tmp_path / "out").exists()
