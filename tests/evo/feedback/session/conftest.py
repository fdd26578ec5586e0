import pytest
from rich.console import Console

from evo.feedback.session.initialization import open_session

ENV_SOURCE = '''
import gymnasium, numpy as np

class Counter(gymnasium.Env):
    """Episodes of 12 steps that reward action 1. The image's red channel is the frame number."""

    observation_space = gymnasium.spaces.Box(0, 12, (1,))
    action_space = gymnasium.spaces.Discrete(2)

    def __init__(self, render_mode=None, fail_at_frame=None):
        self.frame, self.fail_at_frame = -1, render_mode and fail_at_frame

    def reset(self, *, seed=None, options=None):
        self.frame, self.time = self.frame + 1, 0
        return np.zeros(1, np.float32), {}

    def step(self, action):
        self.frame, self.time = self.frame + 1, self.time + 1
        if self.frame == self.fail_at_frame:
            raise RuntimeError("the env failed")
        return np.full(1, self.time, np.float32), float(action), self.time == 12, False, {}

    def render(self):
        return np.full((8, 8, 3), (self.frame % 256, 0, 0), np.uint8)
'''
STUDY_YAML = """
plugin: counter.py
environment: {name: gymnasium, make: Counter}
trainer: {feedback: reward}
learners:
  tamer:
  sparse: {name: tamer, trainer: {rate: 0.1}}
  "<i>mine</i>": {name: deep-vr-coach, greedy: false}
study: {trials: 2, games: 1}
"""


@pytest.fixture
def counter_config(tmp_path):
    """Return the path of a study config for a minimal environment."""
    (tmp_path / "counter.py").write_text(ENV_SOURCE)
    (tmp_path / "counter.yaml").write_text(STUDY_YAML)
    return str(tmp_path / "counter.yaml")


@pytest.fixture
def open_test_session(tmp_path, counter_config, monkeypatch):
    """Return a function that opens a session under `tmp_path`."""
    monkeypatch.setattr("evo.feedback.session.encoders.user_cache_path", lambda _: tmp_path / "cache")
    return lambda task=counter_config, directory="session", learner=None, overrides=None: open_session(
        task, tmp_path / directory, learner, overrides or {}, Console(stderr=True)
    )
