import numpy as np
import pytest

from workers.pong import console, episode_state
from workers.pong.court import LEFT, RIGHT
from workers.pong.names import FEATURES, OBSERVATIONS
from workers.pong.observations import write_step_outputs


def compute_outputs(console_rows, episode_rows=()):
    """Return the (observation, features) dicts of the right and left players of one env."""
    consoles, episodes = (
        np.zeros((console.ROW_COUNT, 1), np.int32),
        np.zeros((episode_state.ROW_COUNT, 1), np.int32),
    )
    for array, rows in (consoles, console_rows), (episodes, dict(episode_rows)):
        array[list(rows), 0] = list(rows.values())
    observations = np.full((len(OBSERVATIONS), 2), np.nan, np.float32)
    features = np.full((len(FEATURES), 2), np.nan, np.float32)
    write_step_outputs(
        consoles, episodes, np.zeros(1, np.int32), observations, features, np.zeros(2, np.int32)
    )
    return [
        (
            dict(zip(OBSERVATIONS, observations[:, slot], strict=True)),
            dict(zip(FEATURES, features[:, slot], strict=True)),
        )
        for slot in range(2)
    ]


# The paddles' centers are 22 pixels above and 42.5 below the center line; the ball is 21 above it.
RALLY = {
    console.BALL_X: 183,
    console.BALL_Y: 107,
    console.BALL_VX: 2,
    console.BALL_VY: -3,
    console.RIGHT_Y: 99,
    console.RIGHT_TARGET: 93,
    console.LEFT_Y: 165,
    console.LEFT_TARGET: 168,
}


def test_observations_are_mirrored_for_the_left_player():
    (right, _), (left, _) = compute_outputs(RALLY)
    assert right == pytest.approx(
        {
            "ball_x": 5 / 7,
            "ball_y": -0.25,
            "ball_vx": -0.5,
            "ball_vy": -1,
            "paddle_y": -22 / 84,
            "other_y": 42.5 / 84,
            "glide": -0.5,
            "aim": 0.7,
        }
    )
    assert left == pytest.approx(
        {
            "ball_x": -5 / 7,
            "ball_y": -0.25,
            "ball_vx": 0.5,
            "ball_vy": -1,
            "paddle_y": 42.5 / 84,
            "other_y": -22 / 84,
            "glide": 0.25,
            "aim": -1.65,  # In 58 frames the ball bounces and arrives at 157.
        }
    )


def test_features_are_relative_to_the_agents_side():
    events = {
        episode_state.RETURNED + RIGHT: 1,
        episode_state.CHOSEN + LEFT: console.UP,
        episode_state.RALLY_STEP: 9,
    }
    (right_observation, right), (left_observation, left) = compute_outputs(RALLY, events)
    shared_features = dict.fromkeys(FEATURES, 0) | {"in_play": 1, "rally_step": 9}
    for features, observation, side_features in (
        (right, right_observation, {"ball_near": 1, "hit": 1, "distance": 1 / 168}),
        (left, left_observation, {"ball_far": 1, "other_hit": 1, "moved": 1, "distance": 63.5 / 168}),
    ):
        observed = {name: value for name, value in observation.items() if name in FEATURES}
        assert features == pytest.approx(shared_features | observed | side_features)


@pytest.mark.parametrize(
    ("x", "zone"), [(102, "ball_far"), (103, "ball_middle"), (153, "ball_middle"), (154, "ball_near")]
)
def test_the_zones_are_thirds_of_the_court(x, zone):
    (_, features), _ = compute_outputs(RALLY | {console.BALL_X: x})
    assert [name for name in ("ball_near", "ball_middle", "ball_far") if features[name]] == [zone]


def test_ball_features_are_zero_out_of_play():
    (observation, right), (_, left) = compute_outputs(
        RALLY | {console.BALL_Y: 0}, {episode_state.SCORED + LEFT: 1}
    )
    assert {name for name in FEATURES if right[name]} == {"paddle_y", "other_y", "lost"}
    assert {name for name in FEATURES if left[name]} == {"paddle_y", "other_y", "won"}
    assert observation["aim"] == 2  # Down, to where the ball will be served.


@pytest.mark.parametrize(("y", "vy", "arrival"), [(100, 1, 110), (55, -3, 65), (200, 2, 192)])
def test_aim_uses_the_predicted_arrival_y(y, vy, arrival):
    # Ten frames from the right paddle, which will come to rest 5 pixels above the arrival.
    ball = {console.BALL_X: 149, console.BALL_VX: -4, console.BALL_Y: y, console.BALL_VY: vy}
    (right, _), _ = compute_outputs(RALLY | ball | {console.RIGHT_TARGET: arrival - 12})
    assert right["aim"] == pytest.approx(0.5)
