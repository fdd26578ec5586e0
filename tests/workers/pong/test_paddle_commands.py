import numpy as np
import pytest

from workers.pong import console, episode_state
from workers.pong.console import DOWN, FIRE, STAY, UP
from workers.pong.court import LEFT, RIGHT
from workers.pong.names import ACTIONS
from workers.pong.paddle_commands import choose_tracker_move, update_commands
from workers.pong.rng import initialize_counters

NUM_ENVS = 20_000


def compute_commands(*, repeat_probability=0.25, ball_y=100, score=0, frames=1):
    """Return the [right, left] commands `frames` frames after both sides switch from UP to DOWN."""
    consoles, episodes = (
        np.zeros((console.ROW_COUNT, NUM_ENVS), np.int32),
        np.zeros((episode_state.ROW_COUNT, NUM_ENVS), np.int32),
    )
    consoles[console.BALL_Y], consoles[console.LEFT_SCORE] = ball_y, score
    for side in RIGHT, LEFT:
        episodes[episode_state.LAST_MOVE + side], episodes[episode_state.CHOSEN + side] = UP, DOWN
    counters = initialize_counters(0, NUM_ENVS)
    for _ in range(frames):
        update_commands(consoles, episodes, counters, repeat_probability)
    return episodes[[episode_state.COMMAND + RIGHT, episode_state.COMMAND + LEFT]]


def test_action_indices_equal_console_commands():
    assert [ACTIONS[move] for move in (STAY, UP, DOWN)] == ["stay", "up", "down"]


@pytest.mark.parametrize(("repeat_probability", "frames"), [(0.0, 1), (0.25, 1), (0.25, 2), (1.0, 4)])
def test_sticky_actions_are_sampled_per_frame_and_side(repeat_probability, frames):
    repeated = compute_commands(repeat_probability=repeat_probability, frames=frames) == UP
    assert repeated.mean(axis=1) == pytest.approx(repeat_probability**frames, abs=0.01)
    assert repeated.all(axis=0).mean() == pytest.approx(repeat_probability ** (2 * frames), abs=0.01)


def test_fire_is_pressed_only_while_the_ball_is_out_of_play():
    assert (compute_commands(repeat_probability=0.0) == DOWN).all()
    assert (compute_commands(repeat_probability=0.0, ball_y=0, score=1) == DOWN | FIRE).all()


def test_paddles_move_at_random_before_the_first_serve():
    commands = compute_commands(ball_y=0)
    assert [(commands == move | FIRE).mean() for move in (STAY, UP, DOWN)] == pytest.approx(
        [1 / 3] * 3, abs=0.01
    )


@pytest.mark.parametrize(("ball_y", "move"), [(99, UP), (100, STAY), (111, STAY), (112, DOWN), (0, DOWN)])
def test_the_tracker_moves_towards_the_ball_or_else_the_next_serve(ball_y, move):
    consoles = np.zeros((console.ROW_COUNT, 1), np.int32)
    consoles[console.BALL_Y], consoles[console.LEFT_Y] = ball_y, 100  # The paddle's center is at 105.5.
    assert choose_tracker_move(consoles, 0) == move
