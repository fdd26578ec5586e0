from dataclasses import replace

import numpy as np
import pytest
import safetensors.numpy

from workers.environments.actions import ActionSpec
from workers.environments.interface import CONTINUES, Description
from workers.learners.dqn.settings import DQN
from workers.networks.backends import build_network

NUM_ENVS = 16
NORMALIZED = DQN(hidden=(16,), seats=NUM_ENVS, batch=32, steps_per_update=16, norm_obs=True, norm_reward=True)
MATCHING = Description(1, 2, 0, {"correct": ""}, {}, [])


class Matching:
    """The observation is `scale * (5 + target)`, and the action that equals `target` is correct."""

    def __init__(self, scale=1):
        self.scale, self.step_index = scale, 0
        self.observations = np.zeros((1, NUM_ENVS), np.float32)
        self.sample_targets()

    def sample_targets(self):
        self.targets = np.random.default_rng(self.step_index).integers(2, size=NUM_ENVS)
        self.observations[0] = self.scale * (5 + self.targets)

    def step(self, actions, features, step_types):
        features[0], step_types[:] = actions == self.targets, CONTINUES
        self.step_index += 1
        self.sample_targets()


def build_learner(settings, env, reward_scale=1):
    return settings.start(
        MATCHING, env, lambda features: reward_scale * features[:, 0], horizon=8_192, seed=0
    )


@pytest.mark.parametrize("observation_scale", [1e-4, 1e4])
@pytest.mark.parametrize("reward_scale", [1e-4, 1e4])
def test_it_learns_at_any_scale_of_observations_and_rewards(observation_scale, reward_scale):
    env, actions = Matching(observation_scale), np.zeros(NUM_ENVS, np.int32)
    learner = build_learner(NORMALIZED, env, reward_scale)
    learner.train(8_192)
    policy = NORMALIZED.policy(MATCHING, learner.weights(), seats=NUM_ENVS, randomness=0, seed=0)
    policy(env.observations, actions)
    assert actions.tolist() == env.targets.tolist()


@pytest.mark.parametrize("settings", [NORMALIZED, NORMALIZED.heritable()])
def test_a_checkpoint_restores_the_statistics(settings):
    uninterrupted, env = build_learner(settings, Matching()), Matching()
    first, second = build_learner(settings, env), build_learner(settings, env)
    uninterrupted.train(3_000)
    first.train(1_000)
    second.restore(first.state())
    second.train(3_000)
    assert safetensors.numpy.save(second.state()) == safetensors.numpy.save(uninterrupted.state())


def test_a_warm_start_recomputes_the_return_statistics():
    env = Matching()
    parent, child = (build_learner(NORMALIZED.heritable(), env, scale) for scale in (1_024, 1))
    parent.train(1_000)
    child.restore(parent.state())
    child.train(1_000)
    parent_moments, moments = (learner.state()["normalizer.return_moments"] for learner in (parent, child))
    np.testing.assert_allclose(moments * [1, 1_024, 1_024**2], parent_moments)


@pytest.mark.parametrize(("epsilon", "expected_frequencies"), [(0, [0, 0, 1]), (0.4, [0.2, 0, 0.8])])
def test_the_policy_selects_only_allowed_actions(epsilon, expected_frequencies):
    description = Description(3, 3, 0, {}, {}, [], actions=ActionSpec.discrete(3, mask_offset=0))
    weights = {"0.weight": np.zeros((3, 3), np.float32), "0.bias": np.float32([-2, 5, -1])}
    policy = DQN(hidden=()).policy(description, weights, seats=10_000, randomness=epsilon, seed=0)
    actions = np.zeros(10_000, np.int32)
    policy(np.tile(np.float32([[1], [0], [1]]), 10_000), actions)
    np.testing.assert_allclose(np.bincount(actions, minlength=3) / 10_000, expected_frequencies, atol=0.012)
    assert 1 not in actions


class OneAllowedAction:
    observations = np.tile(np.float32([[1], [0]]), NUM_ENVS)

    def step(self, actions, features, step_types):
        assert not actions.any()
        features[0], step_types[:] = -1, CONTINUES


def test_td_targets_ignore_masked_actions():
    """The masked action keeps its initial value of 0, so an unmasked maximum would give -1 + 0.5 * 0."""
    description = replace(MATCHING, observation_size=2, actions=ActionSpec.discrete(2, mask_offset=0))
    settings = DQN(hidden=(), seats=NUM_ENVS, steps_per_update=8, n_steps=1, discount=0.5, learning_rate=0.02)
    learner = settings.start(description, OneAllowedAction(), lambda rows: rows[:, 0], horizon=8_192, seed=0)
    learner.train(8_192)
    q_values = np.empty((2, NUM_ENVS), np.float32)
    build_network("compiled", learner.weights()).forward(OneAllowedAction.observations, q_values)
    np.testing.assert_allclose(q_values[:, 0], [-2, 0], atol=0.02)
