"""Conversion of agents' actions and scripted opponents' moves to one command per paddle and frame."""

from workers.arrays import Ints
from workers.compilation import inline_kernel, kernel
from workers.pong import console
from workers.pong.console import DOWN, FIRE, STAY, UP
from workers.pong.court import CENTER_Y, LEFT, RIGHT, SIDES, get_paddle_y, get_score, is_in_play
from workers.pong.episode_state import CHOSEN, COMMAND, LAST_MOVE, OPPONENT
from workers.pong.names import ACTIONS, OPPONENTS
from workers.pong.rng import RANDOM_RANGE, Counters, sample_uniform

# An action has the same value as the console command of the same name.
MOVE_COUNT = len(ACTIONS)

WEAK_TRACKER = OPPONENTS.index("weak-tracker")

# In pixels. With a narrower band the tracker overshoots, and with a wider one it starts too late.
DEAD_BAND = 6

# The probability, per step, that the weak tracker makes a random move.
RANDOM_MOVE_PROBABILITY = 0.4


@kernel
def choose_moves(
    consoles: Ints, episodes: Ints, counters: Counters, self_play_envs: Ints, actions: Ints
) -> None:
    """Set each paddle's move for the next step. The robot ignores the move that is set for it."""
    num_envs = consoles.shape[1]
    for env in range(num_envs):
        episodes[CHOSEN + RIGHT, env] = actions[env]
    for env in range(num_envs):
        sample = sample_uniform(counters, env)
        moves_randomly = (episodes[OPPONENT, env] == WEAK_TRACKER) & (
            sample < int(RANDOM_MOVE_PROBABILITY * RANDOM_RANGE)
        )
        tracker_move = choose_tracker_move(consoles, env)
        episodes[CHOSEN + LEFT, env] = sample % MOVE_COUNT if moves_randomly else tracker_move
    for index, env in enumerate(self_play_envs):
        episodes[CHOSEN + LEFT, env] = actions[num_envs + index]


@inline_kernel
def choose_tracker_move(consoles: Ints, env: int) -> int:
    """Return the move towards the ball's y or, between points, towards the y of the next serve."""
    ball_y = consoles[console.BALL_Y, env]
    target_y = ball_y if is_in_play(consoles, env) else CENTER_Y
    error = target_y - get_paddle_y(consoles, LEFT, env)
    return DOWN if error > DEAD_BAND else UP if error < -DEAD_BAND else STAY


@kernel
def update_commands(
    consoles: Ints, episodes: Ints, counters: Counters, repeat_action_probability: float
) -> None:
    """Set each paddle's command for the next frame, applying sticky actions.

    The console is deterministic, so the paddles move at random until an episode's first serve.
    """
    repeat_threshold = int(repeat_action_probability * RANDOM_RANGE)
    for side in SIDES:
        for env in range(consoles.shape[1]):
            sample = sample_uniform(counters, env)
            last_move, chosen_move = episodes[LAST_MOVE + side, env], episodes[CHOSEN + side, env]
            move = last_move if sample < repeat_threshold else chosen_move
            awaiting_serve = not is_in_play(consoles, env)
            before_first_serve = awaiting_serve & (
                get_score(consoles, RIGHT, env) + get_score(consoles, LEFT, env) == 0
            )
            move = sample % MOVE_COUNT if before_first_serve else move
            episodes[LAST_MOVE + side, env] = move
            episodes[COMMAND + side, env] = move | FIRE if awaiting_serve else move
