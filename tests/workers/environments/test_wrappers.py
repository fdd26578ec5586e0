import numpy as np

from workers.environments.interface import LEAGUE, SELF
from workers.environments.wrappers.league import LeagueWrapper
from workers.environments.wrappers.time_aware import wrap_for_reward
from workers.pong.description import TIMESTEP_SCALE
from workers.pong.environment import Pong
from workers.pong.names import FEATURES

STAY, UP, DOWN = range(3)


def repeat_actions(env, actions, step_count):
    features = np.zeros((len(FEATURES), len(actions)), np.float32)
    for _ in range(step_count):
        env.step(np.array(actions, np.int32), features, np.zeros(len(actions), np.int32))
    return dict(zip(FEATURES, features, strict=True))


def make_constant_policy(action):
    return lambda num_envs: lambda observations, actions: actions.fill(action)


def test_timestep_is_appended_to_unchanged_observations():
    wrapped_env, base_env = (
        wrap_for_reward(Pong(), "rally_step").open(["robot"], 0),
        Pong().open(["robot"], 0),
    )
    timestep = repeat_actions(wrapped_env, [STAY], 25)["rally_step"][0]
    repeat_actions(base_env, [STAY], 25)
    assert timestep > 0
    assert np.array_equal(wrapped_env.observations[:-1], base_env.observations)
    assert np.isclose(wrapped_env.observations[-1, 0], 2 * timestep / (timestep + TIMESTEP_SCALE))


def test_league_policies_divide_the_opponent_slots():
    env = LeagueWrapper(
        Pong(), [LEAGUE, SELF, LEAGUE], [make_constant_policy(UP), make_constant_policy(DOWN)], seed=0
    )
    # The slots are: self, league, league, and the second slot of self.
    features = repeat_actions(env, [DOWN, STAY, STAY, UP], 40)
    assert np.round(features["other_y"]).tolist() == [-1, -1, 1, 1]
    assert np.array_equal(env.observations[0], features["ball_x"])
