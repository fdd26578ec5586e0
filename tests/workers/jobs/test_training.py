from dataclasses import replace

import numpy as np
import pytest
from safetensors.numpy import load

from workers.environments.interface import LEAGUE, SELF
from workers.jobs.evaluation import EvaluationConfig
from workers.jobs.interface import CHECKPOINT
from workers.jobs.training import POLICY_ARTIFACT, TRACE_ARTIFACT, Train, assign_opponents
from workers.learners.dqn.settings import DQN
from workers.pong.environment import Pong
from workers.pong.names import FEATURES

LEARNER = DQN(seats=16, replay=2_048, hidden=(16,), batch=32)
JOB = Train(
    environment=Pong(),
    algorithm=LEARNER,
    reward="won - lost",
    opponents=("robot", SELF),
    seed=1,
    target_timesteps=8_192,
    total_timesteps=16_384,
    evaluation=EvaluationConfig(("tracker", SELF), episode_count=2, max_episode_steps=300, seed=2),
    files=frozenset([CHECKPOINT, POLICY_ARTIFACT, TRACE_ARTIFACT]),
)


def are_outputs_equal(first, second):
    return (first.metrics, first.files, first.failure) == (second.metrics, second.files, second.failure)


@pytest.mark.parametrize("reward", ["won - lost", "hit*(rally_step > 20) - lost"])
@pytest.mark.parametrize("algorithm", [LEARNER, LEARNER.heritable()], ids=["plain", "heritable"])
def test_resuming_from_a_checkpoint_equals_one_job(reward, algorithm):
    job = replace(JOB, reward=reward, algorithm=algorithm)
    first = replace(job, target_timesteps=3_000).run({})
    second = job.run({CHECKPOINT: first.files[CHECKPOINT]})
    assert are_outputs_equal(second, job.run({}))
    assert first.train_steps + second.train_steps == 8_192


def test_different_seeds_learn_different_weights():
    assert JOB.run({}).files[POLICY_ARTIFACT] != replace(JOB, seed=2).run({}).files[POLICY_ARTIFACT]


@pytest.mark.parametrize("reward", ["1 / won", "exp(1000*ball_x)", "log(ball_x)"])
def test_an_undefined_reward_is_a_failure_and_not_a_score(reward):
    output = replace(JOB, reward=reward).run({})
    assert "stopped being finite" in output.failure
    assert output.metrics == {}


def test_the_timestep_is_observed_only_if_the_reward_uses_it():
    def count_inputs(reward):
        return load(replace(JOB, reward=reward).run({}).files[POLICY_ARTIFACT])["0.weight"].shape[1]

    assert (count_inputs("won"), count_inputs("won*(rally_step < 30)")) == (8, 9)


def test_a_warm_start_relabels_the_parents_replay_buffer():
    # While every action is random, the rollouts do not depend on the reward.
    random_learner = LEARNER.model_copy(update={"epsilon_end": 1.0}).heritable()
    parent = replace(JOB, algorithm=random_learner, reward="won - lost", target_timesteps=4_096)
    child = replace(parent, reward="hit - distance", target_timesteps=5_120)
    warm_started = load(child.run({CHECKPOINT: parent.run({}).files[CHECKPOINT]}).files[CHECKPOINT])
    from_scratch = load(child.run({}).files[CHECKPOINT])
    assert np.array_equal(
        warm_started["learner.replay.transitions"], from_scratch["learner.replay.transitions"]
    )
    assert not np.array_equal(
        warm_started["learner.online.0.weight"], from_scratch["learner.online.0.weight"]
    )


def test_a_warm_start_trains_against_its_own_league_pool():
    league_policies = {
        name: replace(JOB, seed=seed).run({}).files[POLICY_ARTIFACT] for seed, name in enumerate("ab")
    }
    parent = replace(
        JOB, algorithm=LEARNER.heritable(), opponents=(LEAGUE, SELF), target_timesteps=4_096, pool=("a",)
    )
    child = replace(parent, reward="hit", target_timesteps=8_192, pool=("a", "b"))
    inputs = {**league_policies, CHECKPOINT: parent.run(league_policies).files[CHECKPOINT]}
    assert are_outputs_equal(child.run(inputs), child.run(inputs))
    assert not are_outputs_equal(replace(child, pool=("a",)).run(inputs), child.run(inputs))


def test_metrics_are_the_sums_of_the_traced_features():
    output = replace(
        JOB, evaluation=EvaluationConfig(("tracker",), episode_count=1, max_episode_steps=500, seed=2)
    ).run({})
    totals = dict(zip(FEATURES, load(output.files[TRACE_ARTIFACT])["tracker"].sum(axis=0), strict=True))
    metrics = output.metrics["tracker"]
    assert metrics["points"] == totals["won"] + totals["lost"] > 0
    assert metrics["hits"] == totals["hit"] + totals["other_hit"]
    assert (metrics["steps"], metrics["capped"]) == (500, 1)


def test_a_self_play_env_fills_two_slots():
    assert assign_opponents(("robot", SELF), 5) == ["robot", SELF, "robot", "robot"]
    with pytest.raises(ValueError, match="even number"):
        assign_opponents((SELF,), 3)
