import numpy as np
import pytest
from safetensors.numpy import save

from workers.environments.actions import ActionSpec
from workers.environments.interface import SELF, Description
from workers.jobs.baselines import build_baseline_policy
from workers.jobs.evaluation import EvaluationConfig
from workers.jobs.policy_evaluation import BaselineAgent, Evaluate, TrainedAgent
from workers.learners.dqn.settings import DQN
from workers.pong.environment import Pong

NUM_ENVS = 4_000


def sample_baseline_actions(name, spec, observation=(0,)):
    description = Description(len(observation), 0, 0, {}, {}, [], actions=spec)
    actions = spec.allocate_batch(NUM_ENVS)
    observations = np.repeat(np.float32(observation)[:, None], NUM_ENVS, axis=1)
    build_baseline_policy(description, name, NUM_ENVS, 0)(observations, actions)
    return actions


@pytest.mark.parametrize(
    ("spec", "expected_random_mean"),
    [
        (ActionSpec.discrete(3, noop=2), 1),
        (ActionSpec.multi_discrete([2, 4], noop=[1, 0]), [0.5, 1.5]),
        (ActionSpec.multi_binary(2), [0.5, 0.5]),
        (ActionSpec.box([-1, 2], [3, 4]), [1, 3]),
    ],
    ids=["discrete", "multi_discrete", "multi_binary", "box"],
)
def test_baselines_support_every_action_space(spec, expected_random_mean):
    np.testing.assert_allclose(
        sample_baseline_actions("random", spec).mean(axis=-1), expected_random_mean, atol=0.06
    )
    is_noop = (sample_baseline_actions("idle", spec) == spec.allocate_batch(NUM_ENVS)).reshape(-1, NUM_ENVS)
    assert 0.98 < is_noop.all(axis=0).mean() < 1


@pytest.mark.parametrize("name", ["idle", "random"])
def test_baselines_take_only_allowed_actions_if_the_noop_is_masked(name):
    actions = sample_baseline_actions(name, ActionSpec.discrete(4, mask_offset=1), [9, 0, 1, 0, 1])
    np.testing.assert_allclose(np.bincount(actions) / NUM_ENVS, [0, 0.5, 0, 0.5], atol=0.03)


def test_idle_keeps_the_noop_in_each_dimension_that_allows_it():
    spec = ActionSpec.multi_discrete([2, 3], noop=[1, 1], mask_offset=0)
    first_dimension, second_dimension = sample_baseline_actions("idle", spec, [1, 1, 1, 0, 1])
    assert first_dimension.mean() > 0.98
    assert set(second_dimension) == {0, 2}


def test_idle_loses_whole_episodes_and_does_not_cooperate():
    evaluation = EvaluationConfig(("robot", SELF), 20, 20_000, seed=0)
    metrics = Evaluate(Pong(), (BaselineAgent("idle"),), evaluation).run({}).metrics
    assert (metrics["robot"]["lost"], metrics["robot"]["capped"]) == (21, 0)
    assert metrics[SELF]["hits"] / (metrics[SELF]["points"] + 1) < 10


def test_each_agent_receives_its_own_slots_and_only_its_own_observations(monkeypatch):
    shapes = set()

    def build_policy(self, description, weights, *, seats, randomness, seed):
        return lambda observations, actions: shapes.add(
            (weights["id"].item(), observations.shape, actions.shape)
        )

    monkeypatch.setattr(DQN, "policy", build_policy)
    agents = TrainedAgent(DQN(), "won", "first"), TrainedAgent(DQN(), "won*rally_step", "second")
    inputs = {"first": save({"id": np.array([1])}), "second": save({"id": np.array([2])})}
    Evaluate(Pong(), agents, EvaluationConfig((SELF,), 3, 2, seed=0)).run(inputs)
    assert shapes == {(1, (8, 3), (3,)), (2, (9, 3), (3,))}
