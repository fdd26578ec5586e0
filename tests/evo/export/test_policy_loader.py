"""The exported policy chooses actions as the policy of the final evaluation does."""

import runpy
from types import SimpleNamespace

import numpy as np
import pytest
from safetensors.numpy import save_file

from evo.export.policy_loader import render_policy_loader
from workers.feedback.settings import FEEDBACK_LEARNERS
from workers.jobs.evaluation import EVAL_EPSILON
from workers.learners.dqn.settings import DQN
from workers.learners.rllib.settings import RLlibDQN, RLlibPPO
from workers.pong import Pong

SAMPLE_COUNT = 6_000
# Actions 0 and 2 tie for the largest output, so only a random action selects action 1.
WEIGHTS = {
    "0.weight": np.zeros((16, 8), np.float32),
    "0.bias": np.zeros(16, np.float32),
    "1.weight": np.zeros((3, 16), np.float32),
    "1.bias": np.float32([1, 0, 1]),
}


@pytest.fixture
def load_policy(tmp_path):
    save_file(WEIGHTS, tmp_path / "policy.safetensors")
    (tmp_path / "policy.py").write_text(
        render_policy_loader(WEIGHTS, SimpleNamespace(environment=Pong(), learner=DQN()), "won")
    )
    return runpy.run_path(tmp_path / "policy.py")["load_policy"]


def sample_actions(policy, sample_count=SAMPLE_COUNT):
    return [policy(np.zeros(8)) for _ in range(sample_count)]


def assert_evaluation_distribution(actions):
    """Action 1 has probability 0.01 / 3, so 20 +- 4.5 samples. The others have 2,990 +- 39 each."""
    first_count, random_count, last_count = np.bincount(actions, minlength=3)
    assert random_count == pytest.approx(20, abs=13)
    assert [first_count, last_count] == pytest.approx([2_990, 2_990], abs=150)


def test_default_exported_policy_has_the_evaluation_distribution(load_policy):
    assert_evaluation_distribution(sample_actions(load_policy(seed=0)))


@pytest.mark.parametrize("algorithm", [DQN, RLlibDQN, RLlibPPO, *FEEDBACK_LEARNERS])
def test_every_built_in_learner_is_evaluated_with_that_distribution(algorithm):
    policy = algorithm().policy(
        Pong().describe(), WEIGHTS, seats=SAMPLE_COUNT, randomness=EVAL_EPSILON, seed=0
    )
    actions = np.zeros(SAMPLE_COUNT, np.int32)
    policy(np.zeros((8, SAMPLE_COUNT), np.float32), actions)
    assert_evaluation_distribution(actions)


def test_zero_randomness_selects_only_greedy_actions(load_policy):
    assert set(sample_actions(load_policy(randomness=0, seed=0))) == {0, 2}


def test_seed_determines_the_actions(load_policy):
    first, repeated, other = (sample_actions(load_policy(seed=seed), 100) for seed in (1, 1, 2))
    assert first == repeated != other


def test_randomness_must_be_a_probability(load_policy):
    with pytest.raises(ValueError, match="from 0 to 1, not 5"):
        load_policy(randomness=5)
