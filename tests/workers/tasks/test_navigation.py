import gymnasium
import numpy as np
import pytest
from gymnasium.utils.env_checker import check_env
from scipy.spatial.distance import pdist

from workers.tasks.ray_caster import render_antialiased_view
from workers.tasks.room import FREE_CELLS, GRID, Action, Pose, count_actions_to_goal

POSES = [Pose(x, z, yaw) for x, z in FREE_CELLS for yaw in (0, 90, 180, 270)]


def make_env(**options):
    return gymnasium.make("workers.tasks:evo/Navigation-v0", **options)


def make_env_at(pose):
    env = make_env()
    env.reset(seed=0)
    env.unwrapped.pose = pose
    return env


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("continuous", [False, True])
def test_passes_gymnasium_check_env(continuous):
    check_env(make_env(continuous=continuous, render_mode="rgb_array").unwrapped)


def test_rewards_and_info_of_a_hand_computed_path():
    env = make_env_at(Pose(4.5, 3.5, 0))
    actions = [Action.FORWARD, Action.FORWARD, Action.RIGHT, Action.LEFT, Action.LEFT, Action.FORWARD]
    _, rewards, terminated, _, infos = zip(*map(env.step, actions), strict=True)
    assert rewards == (-1, -1, -1, -1, -1, 200)
    assert terminated == (False,) * 5 + (True,)
    assert [info["progress"] for info in infos] == [1, 1, -1, 1, 1, 1]
    assert [info["closer"] for info in infos] == [1, 1, -1, -1, -1, 1]


def test_wall_blocks_the_agent_until_truncation():
    env = make_env_at(Pose(0.5, 0.5, 180))
    assert [env.step(Action.FORWARD)[3] for _ in range(200)] == [False] * 199 + [True]
    assert env.unwrapped.pose == Pose(0.5, 0.5, 180)


def test_action_counts_are_shortest_path_lengths():
    for pose in POSES:
        assert count_actions_to_goal(pose, GRID) == 1 + min(
            count_actions_to_goal(GRID.apply_action(pose, action), GRID) for action in Action
        )
    assert np.mean([201 - count_actions_to_goal(pose, GRID) for pose in POSES]) == pytest.approx(
        194.5, abs=0.05
    )


@pytest.mark.parametrize("seed", range(20))
def test_greedy_progress_reaches_the_goal_in_the_continuous_room(seed):
    env = make_env(continuous=True).unwrapped
    actions_needed, at_goal = env.reset(seed=seed)[1]["actions_needed"], False
    while not at_goal:
        action = min(
            Action,
            key=lambda action: count_actions_to_goal(
                env.kinematics.apply_action(env.pose, action), env.kinematics
            ),
        )
        _, _, at_goal, _, info = env.step(action)
        actions_needed -= 1
        assert info["progress"] == 1
    assert actions_needed >= 0


def test_every_pose_has_a_distinct_view():
    views = np.array([render_antialiased_view(pose, 84)[::3, ::3].ravel() for pose in POSES])
    assert pdist(views, "cityblock").min() / views.shape[1] > 3


def test_turning_left_moves_the_block_to_the_right():
    def find_gold_columns(pose):
        red, green, blue = render_antialiased_view(pose, 84).transpose(2, 0, 1)
        return np.nonzero((red > 200) & (green > 150) & (blue < 90))[1]

    facing_goal = Pose(5.5, 2.5, 0)
    assert find_gold_columns(facing_goal).mean() == pytest.approx(41.5)
    assert find_gold_columns(facing_goal._replace(yaw=330)).mean() > 55
    assert not find_gold_columns(facing_goal._replace(yaw=180)).size


@pytest.mark.parametrize("continuous", [False, True])
def test_face_goal_starts_with_a_step_closer(continuous):
    env = make_env(face_goal=True, continuous=continuous)
    for seed in range(30):
        env.reset(seed=seed)
        assert env.step(Action.FORWARD)[4]["closer"] == 1


def test_observations_do_not_alias_the_render_cache():
    env = make_env()
    env.reset(seed=1)[0][:] = 0
    assert env.reset(seed=1)[0].any()
