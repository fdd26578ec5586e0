"""Per-env episode state: the row indices of `episodes: int32[ROW_COUNT, num_envs]`, and their update."""

import numpy as np

from workers.arrays import Ints
from workers.compilation import kernel
from workers.environments.interface import CONTINUES, RESTARTED, TRUNCATED
from workers.pong import console
from workers.pong.court import LEFT, RIGHT, SIDES, get_score, is_in_play
from workers.pong.simulator import WINNING_SCORE

OPPONENT = 0  # The left player, as an index into OPPONENTS.
STEP_TYPE = 1  # Of the last step.
BALL_DIRECTION = 2  # The sign of the ball's horizontal velocity after the last step; 0 out of play.
RALLY_STEP = 3

# Pairs of rows, indexed as `ROW + side`.
CHOSEN = 4  # The move chosen for this step.
LAST_MOVE = 6  # The move executed on the last frame.
COMMAND = 8  # That move, with FIRE while waiting for a serve.
SCORE = 10
SCORED = 12  # 1 if the side won a point in the last step.
RETURNED = 14  # 1 if the side returned the ball in the last step.
ROW_COUNT = 16


@kernel
def record_step_events(consoles: Ints, episodes: Ints) -> None:
    """Record the points, returns and step types of the last step."""
    num_envs = consoles.shape[1]
    for side in SIDES:
        for env in range(num_envs):
            score = get_score(consoles, side, env)
            episodes[SCORED + side, env] = score > episodes[SCORE + side, env]
            episodes[SCORE + side, env] = score

    # Detect a return as a change of direction: the console's CONTACTS can increase twice in one return.
    for env in range(num_envs):
        direction = np.sign(consoles[console.BALL_VX, env]) * is_in_play(consoles, env)
        previous_direction = episodes[BALL_DIRECTION, env]
        episodes[RETURNED + RIGHT, env] = (previous_direction < 0) & (direction > 0)
        episodes[RETURNED + LEFT, env] = (previous_direction > 0) & (direction < 0)
        episodes[BALL_DIRECTION, env] = direction

    for env in range(num_envs):
        episodes[RALLY_STEP, env] = (episodes[RALLY_STEP, env] + 1) * is_in_play(consoles, env)

    # Truncated, not terminated: the score is not observed, so a learner must bootstrap at the last step.
    for env in range(num_envs):
        finished = max(episodes[SCORE + RIGHT, env], episodes[SCORE + LEFT, env]) >= WINNING_SCORE
        step_type = TRUNCATED if finished else CONTINUES
        episodes[STEP_TYPE, env] = RESTARTED if episodes[STEP_TYPE, env] == TRUNCATED else step_type
