from functools import partial

import pytest
from pettingzoo.test import parallel_api_test, parallel_seed_test

from workers.pong import parallel_env
from workers.pong.names import FEATURES

pytestmark = pytest.mark.filterwarnings("error::UserWarning")


@pytest.mark.parametrize("opponent", ["self", "robot"])
@pytest.mark.parametrize("backend", ["twin", "atari"])
def test_passes_pettingzoo_api_and_seed_tests(backend, opponent):
    make_env = partial(parallel_env, backend, opponent=opponent)
    parallel_api_test(make_env(), num_cycles=200)
    parallel_seed_test(make_env, num_cycles=200)


def run_episode(env, seed):
    """Return the result of every `step` of one episode in which all agents always move up."""
    env.reset(seed=seed)
    steps = []
    while env.agents:
        steps.append(env.step(dict.fromkeys(env.agents, 1)))
    return steps


def test_episode_terminates_at_21_and_rewards_each_point():
    env = parallel_env()
    observations, rewards, terminations, truncations, infos = zip(*run_episode(env, seed=0), strict=True)
    assert terminations[-1] == {"first_0": True, "second_0": True}
    assert not any(truncations[-1].values())
    assert max(sum(reward[agent] == 1 for reward in rewards) for agent in env.possible_agents) == 21
    assert all(reward["first_0"] == -reward["second_0"] for reward in rewards)
    assert list(infos[-1]["second_0"]) == list(FEATURES)
    assert all(
        observation in env.observation_space(agent)
        for step in observations
        for agent, observation in step.items()
    )


def test_max_cycles_truncates():
    env = parallel_env(opponent="tracker", max_cycles=50)
    steps = run_episode(env, seed=0)
    _, _, terminations, truncations, _ = steps[-1]
    assert (len(steps), terminations, truncations) == (50, {"first_0": False}, {"first_0": True})
    with pytest.raises(RuntimeError, match="reset"):
        env.step({"first_0": 0})


def test_unseeded_resets_are_derived_from_the_last_seed():
    def collect_paddle_positions():
        env = parallel_env(max_cycles=10)
        return [
            [infos["first_0"]["paddle_y"] for *_, infos in run_episode(env, seed)] for seed in (7, None, None)
        ]

    first, second, third = collect_paddle_positions()
    assert first != second != third
    assert collect_paddle_positions() == [first, second, third]


@pytest.mark.parametrize(
    "actions", [{"first_0": 0}, {"first_0": 0, "second_0": 3}, {"first_0": 0, "second_0": 0.5}]
)
def test_missing_or_invalid_action_is_rejected(actions):
    env = parallel_env()
    env.reset()
    with pytest.raises(ValueError, match="action of second_0"):
        env.step(actions)
