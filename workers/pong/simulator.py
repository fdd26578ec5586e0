"""Atari Pong in Numba, frame-exact with the emulator. `docs/simulator.md` has the rules and their validation.

A frame is several short loops over the envs. Each loop writes few rows, unconditionally, so that LLVM can
vectorize it. Conditions use `&`, because the branches of `and` compile to slow masked stores.
"""

from workers.arrays import Ints
from workers.compilation import inline_kernel, kernel
from workers.pong import ball as ball_physics
from workers.pong.ball import BYTE_MASK, CENTER, LEFT_GOAL, RIGHT_GOAL
from workers.pong.console import (
    AUTO_FIRE,
    BALL_VX,
    BALL_VY,
    BALL_X,
    BALL_Y,
    CONTACT_OFFSET,
    CONTACTS,
    FIRE,
    FIRE_PRESSED,
    FRAME_COUNTER,
    LEFT_RESISTANCE,
    LEFT_SCORE,
    LEFT_TARGET,
    LEFT_Y,
    PHASE,
    RIGHT_RESISTANCE,
    RIGHT_SCORE,
    RIGHT_TARGET,
    RIGHT_Y,
    ROBOT,
    SAMPLED_TARGET,
    SERVE_DELAY,
)
from workers.pong.contact import NO_CONTACT, compute_contact_offset
from workers.pong.paddle_motion import (
    START_RESISTANCE,
    compute_target,
    move_halfway,
    move_robot,
    update_resistance,
)

WINNING_SCORE = 21
DELAY_AFTER_POINT = 63

START_Y = 109
START_FRAME, START_DELAY = 11, 57
ROBOT_START_Y = 22
ROBOT_START_FRAME, ROBOT_START_DELAY = 71, 59

# The phase of an env on one frame. ALE stops emulating once an episode is over.
RALLY, SERVE, POINT, WAIT, OVER = range(5)


@kernel
def reset(consoles: Ints, env: int, has_robot: bool) -> None:
    """Set `env` to the state that the emulator has immediately after a reset."""
    for row in range(len(consoles)):
        consoles[row, env] = 0
    consoles[ROBOT, env] = has_robot
    consoles[LEFT_Y, env] = ROBOT_START_Y if has_robot else START_Y
    consoles[RIGHT_Y, env] = START_Y
    consoles[LEFT_TARGET, env] = ROBOT_START_Y if has_robot else compute_target(START_RESISTANCE)
    consoles[RIGHT_TARGET, env] = compute_target(START_RESISTANCE)
    consoles[LEFT_RESISTANCE, env] = consoles[RIGHT_RESISTANCE, env] = START_RESISTANCE
    consoles[FRAME_COUNTER, env] = ROBOT_START_FRAME if has_robot else START_FRAME
    consoles[SERVE_DELAY, env] = ROBOT_START_DELAY if has_robot else START_DELAY
    consoles[AUTO_FIRE, env] = consoles[FIRE_PRESSED, env] = 1
    consoles[CONTACT_OFFSET, env] = NO_CONTACT


@kernel
def advance(consoles: Ints, left: Ints, right: Ints) -> None:
    """Advance every env by one frame, with the commands `left` and `right` [num_envs].

    FIRE must be pressed by all players at once, and only while the ball is out of play.
    """
    _update_score(consoles)
    _move_ball(consoles)
    _read_button(consoles, right)
    _update_controllers(consoles, left, right)
    _move_robot(consoles)
    _scan_frame(consoles)
    _move_paddles(consoles)


@inline_kernel
def _update_score(consoles: Ints) -> None:
    """Set the frame's phase, update the scores, and decrement the serve delay."""
    for env in range(consoles.shape[1]):
        x, delay = consoles[BALL_X, env], consoles[SERVE_DELAY, env]
        left_score, right_score = consoles[LEFT_SCORE, env], consoles[RIGHT_SCORE, env]
        can_serve = (consoles[FIRE_PRESSED, env] | consoles[ROBOT, env]) != 0
        phase = _compute_phase(x, delay, can_serve, max(left_score, right_score))
        consoles[PHASE, env] = phase
        consoles[SERVE_DELAY, env] = _compute_next_delay(phase, delay)
        consoles[LEFT_SCORE, env] = left_score + (phase == POINT) * (x >= RIGHT_GOAL)
        consoles[RIGHT_SCORE, env] = right_score + (phase == POINT) * (x <= LEFT_GOAL)


@inline_kernel
def _compute_phase(ball_x: int, delay: int, can_serve: bool, max_score: int) -> int:
    after_serve = RALLY if (ball_x > LEFT_GOAL) & (ball_x < RIGHT_GOAL) else POINT
    before_serve = SERVE if (delay == 1) & can_serve else WAIT
    phase = before_serve if delay > 0 else after_serve
    return OVER if max_score >= WINNING_SCORE else phase


@inline_kernel
def _compute_next_delay(phase: int, delay: int) -> int:
    """Return the next serve delay. It stays at 1 until a player serves."""
    return (phase == WAIT) * max(delay - 1, 1) + (phase == POINT) * DELAY_AFTER_POINT


@inline_kernel
def _move_ball(consoles: Ints) -> None:
    for env in range(consoles.shape[1]):
        phase, offset, has_robot = (
            consoles[PHASE, env],
            consoles[CONTACT_OFFSET, env],
            consoles[ROBOT, env] != 0,
        )
        boosted = (consoles[FIRE_PRESSED, env] != 0) & (not has_robot)
        x, y = consoles[BALL_X, env], consoles[BALL_Y, env]
        vx, vy = consoles[BALL_VX, env], consoles[BALL_VY, env]
        ball = ball_physics.make_ball(x, y, vx, vy, consoles[CONTACTS, env])
        if phase == RALLY:
            ball = ball_physics.move_ball(ball_physics.deflect_ball(ball, offset, has_robot), boosted)
        elif phase == SERVE:
            ball = ball_physics.move_ball(ball_physics.serve_ball(ball), boosted)
        elif phase == WAIT:
            ball = ball_physics.hide_ball(ball)
        consoles[BALL_X, env], consoles[BALL_Y, env] = ball.x, ball.y
        consoles[BALL_VX, env], consoles[BALL_VY, env] = ball.vx, ball.vy
        consoles[CONTACTS, env] = ball.contacts


@inline_kernel
def _read_button(consoles: Ints, right: Ints) -> None:
    """Read FIRE. The ROM reads the button of the last player to hit or score, and until then assumes FIRE."""
    for env in range(consoles.shape[1]):
        no_contact_yet = (consoles[CONTACTS, env] == 0) & (consoles[PHASE, env] != POINT)
        auto_fire = consoles[AUTO_FIRE, env] & no_contact_yet
        consoles[AUTO_FIRE, env] = auto_fire
        consoles[FIRE_PRESSED, env] = auto_fire | (right[env] & FIRE != 0)


@inline_kernel
def _update_controllers(consoles: Ints, left: Ints, right: Ints) -> None:
    for env in range(consoles.shape[1]):
        consoles[FRAME_COUNTER, env] = (consoles[FRAME_COUNTER, env] + 1) & BYTE_MASK
        consoles[LEFT_RESISTANCE, env] = update_resistance(consoles[LEFT_RESISTANCE, env], left[env])
        consoles[RIGHT_RESISTANCE, env] = update_resistance(consoles[RIGHT_RESISTANCE, env], right[env])


@inline_kernel
def _move_robot(consoles: Ints) -> None:
    for env in range(consoles.shape[1]):
        phase, y, target = consoles[PHASE, env], consoles[LEFT_Y, env], consoles[LEFT_TARGET, env]
        moved = move_robot(
            CENTER if phase == SERVE else y, consoles[BALL_Y, env], consoles[FRAME_COUNTER, env]
        )
        moves = (consoles[ROBOT, env] != 0) & (phase != OVER)
        consoles[LEFT_Y, env] = moved if moves else y
        consoles[LEFT_TARGET, env] = moved if moves else target


@inline_kernel
def _scan_frame(consoles: Ints) -> None:
    """Sample one controller and detect contacts, as the console does while it draws a frame.

    The ball reacts to a contact on the next frame.
    """
    for env in range(consoles.shape[1]):
        left, right = consoles[LEFT_RESISTANCE, env], consoles[RIGHT_RESISTANCE, env]
        sampled_target = compute_target(left if _is_left_frame(consoles[FRAME_COUNTER, env]) else right)
        x, y, has_robot = consoles[BALL_X, env], consoles[BALL_Y, env], consoles[ROBOT, env] != 0
        consoles[CONTACT_OFFSET, env] = compute_contact_offset(
            x, y, consoles[LEFT_Y, env], consoles[RIGHT_Y, env], sampled_target, has_robot
        )
        consoles[SAMPLED_TARGET, env] = sampled_target


@inline_kernel
def _move_paddles(consoles: Ints) -> None:
    """Move the paddle whose controller was sampled on this frame towards its new target."""
    for env in range(consoles.shape[1]):
        sampled_target, running = consoles[SAMPLED_TARGET, env], consoles[PHASE, env] != OVER
        left_frame, has_left_player = _is_left_frame(consoles[FRAME_COUNTER, env]), consoles[ROBOT, env] == 0
        left = consoles[LEFT_Y, env], consoles[LEFT_TARGET, env]
        right = consoles[RIGHT_Y, env], consoles[RIGHT_TARGET, env]
        left = _apply_target(left, sampled_target, running & left_frame & has_left_player)
        right = _apply_target(right, sampled_target, running & (not left_frame))
        consoles[LEFT_Y, env], consoles[LEFT_TARGET, env] = left
        consoles[RIGHT_Y, env], consoles[RIGHT_TARGET, env] = right


@inline_kernel
def _apply_target(paddle: tuple[int, int], sampled_target: int, moves: bool) -> tuple[int, int]:
    y, target = paddle
    return move_halfway(y, sampled_target) if moves else y, sampled_target if moves else target


@inline_kernel
def _is_left_frame(frame_counter: int) -> bool:
    return frame_counter & 1 == 1
