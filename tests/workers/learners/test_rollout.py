import numpy as np
import pytest

from workers.environments.interface import CONTINUES, RESTARTED, TERMINATED, Description
from workers.learners.evaluation import evaluate_policy
from workers.learners.interface import DivergedError
from workers.learners.rollout import RolloutCollector, compute_rewards

DESCRIPTION = Description(1, 100, 0, {"action": ""}, {"total": "action"}, [])


class CounterEnv:
    """Observes the episode's step count, reports the action as a feature, and terminates at `lengths`."""

    def __init__(self, *lengths):
        self.lengths = np.array(lengths)
        self.observations = np.zeros((1, len(lengths)), np.float32)
        self.step_count = 0

    def step(self, actions, features, step_types):
        self.step_count += 1
        restarted = self.observations[0] == self.lengths
        self.observations[0] = np.where(restarted, 0, self.observations[0] + 1)
        features[0] = np.where(restarted, 0, actions)
        terminated = self.observations[0] == self.lengths
        step_types[:] = np.select([restarted, terminated], [RESTARTED, TERMINATED], CONTINUES)


def add_ten(observations, actions):
    actions[:] = observations[0] + 10


def test_a_rollout_records_every_step_and_the_next_one_continues_it():
    collector = RolloutCollector(CounterEnv(2), DESCRIPTION, 3)
    first, second = collector.collect_rollout(add_ten).copy(), collector.collect_rollout(add_ten, 1)
    assert [array.ravel().tolist() for array in first] == [
        [0, 1, 2, 0],
        [10, 11, 12],
        [10, 11, 0],
        [CONTINUES, TERMINATED, RESTARTED],
    ]
    assert [array.ravel().tolist() for array in second] == [[0, 1], [10], [10], [CONTINUES]]


def test_the_policy_receives_observations_that_are_not_recorded():
    collector = RolloutCollector(CounterEnv(5), DESCRIPTION, 3, record_observations=False)
    rollout = collector.collect_rollout(add_ten)
    assert (rollout.observations.size, rollout.actions.ravel().tolist()) == (0, [10, 11, 12])


def test_more_steps_than_the_rollout_length_are_rejected():
    with pytest.raises(ValueError, match="step_count=4 must be from 0 to 3"):
        RolloutCollector(CounterEnv(5), DESCRIPTION, 3).collect_rollout(add_ten, 4)


def test_an_unexpected_number_of_env_slots_is_rejected():
    with pytest.raises(ValueError, match=r"has shape \(1, 1\), expected \(1, 4\)"):
        RolloutCollector(CounterEnv(5), DESCRIPTION, 3, num_envs=4)


def test_only_the_reward_of_a_restart_may_be_non_finite():
    features = np.float32([[[1, np.nan]]])
    rewards = compute_rewards(lambda array: array[:, 0], features, np.int32([[CONTINUES, RESTARTED]]), 2)
    assert rewards[0, 0] == 1
    with pytest.raises(DivergedError, match="by step 2"):
        compute_rewards(lambda array: array[:, 0], features, np.int32([[RESTARTED, TERMINATED]]), 2)


@pytest.mark.parametrize("rollout_length", [1, 3, 200])
def test_evaluation_measures_only_the_first_episode_of_each_slot(rollout_length):
    result = evaluate_policy(
        add_ten,
        CounterEnv(1, 4, 9, 2),
        DESCRIPTION,
        episode_count=3,
        max_episode_steps=4,
        rollout_length=rollout_length,
        trace_indices=[0, 2],
    )
    assert {name: sums.tolist() for name, sums in result.metrics.items()} == {
        "total": [10, 46, 46],
        "steps": [1, 4, 4],
        "capped": [0, 0, 1],
    }
    assert [trace.ravel().tolist() for trace in result.traces] == [[10], [10, 11, 12, 13]]


@pytest.mark.parametrize(("rollout_length", "expected_step_count"), [(1, 5), (4, 8)])
def test_evaluation_stops_after_the_rollout_that_ends_the_last_episode(rollout_length, expected_step_count):
    env = CounterEnv(2, 5)
    evaluate_policy(
        add_ten, env, DESCRIPTION, episode_count=2, max_episode_steps=99, rollout_length=rollout_length
    )
    assert env.step_count == expected_step_count
