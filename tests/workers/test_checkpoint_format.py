"""Checkpoint layouts are pinned, so that none changes without a new CHECKPOINT_FORMAT."""

import hashlib

import pytest
from safetensors.numpy import load

from workers.checkpoints import CHECKPOINT_FORMAT
from workers.environments.adapters.settings import Gymnasium
from workers.feedback.settings import FEEDBACK_LEARNERS, Tamer
from workers.jobs.interface import CHECKPOINT
from workers.jobs.training import Train
from workers.learners.dqn.settings import DQN
from workers.learners.ppo.settings import PPO
from workers.pong.environment import Pong

SMALL_DQN = DQN(seats=16, replay=2_048, hidden=(16,), batch=32)
CASES = {
    "pong": (Pong(), "robot", "won*rally_step", SMALL_DQN.heritable()),
    "gymnasium": (Gymnasium(id="CartPole-v1"), "none", "reward", SMALL_DQN),
    "ppo": (Pong(), "robot", "won", PPO(seats=2, n_steps=4, hidden=(16,))),
    **{
        learner().name: (Pong(), "robot", "won", learner(normaliser="window"))
        for learner in FEEDBACK_LEARNERS
    },
    "cumulative-normaliser": (Pong(), "robot", "won", Tamer()),
}
LAYOUT_DIGESTS = {
    1: {
        "pong": "b602beea",
        "gymnasium": "77a57100",
        "ppo": "8c866f1f",
        "tamer": "9a22d1ff",
        "coach": "d48d5169",
        "episodic-coach": "be2b6c9c",
        "vr-coach": "5ad62ae3",
        "deep-tamer": "7dbd85f9",
        "deep-coach": "7dbd85f9",
        "deep-vr-coach": "cde3565e",
        "cumulative-normaliser": "d216379b",
    },
}


@pytest.mark.parametrize("case", CASES)
def test_the_layout_matches_the_format_version(case):
    environment, opponent, reward, algorithm = CASES[case]
    job = Train(environment, algorithm, reward, (opponent,), 0, 8, 8, None, frozenset([CHECKPOINT]))
    arrays = load(job.run({}).files[CHECKPOINT])
    layout = sorted((name, array.dtype.name, array.shape[1:]) for name, array in arrays.items())
    assert hashlib.sha256(repr(layout).encode()).hexdigest()[:8] == LAYOUT_DIGESTS[CHECKPOINT_FORMAT][case]
