"""Ball physics of the simulator: serves, motion, and wall and paddle bounces."""

from typing import NamedTuple

import numpy as np

from workers.compilation import inline_kernel
from workers.pong.contact import NO_CONTACT

CENTER = 128
OUT_OF_PLAY = 0

# A ball at or beyond these has hit the wall, or left the court.
TOP_WALL, BOTTOM_WALL = 45, 206
LEFT_GOAL, RIGHT_GOAL = 52, 205

# The vertical speed of a return is 0 at contact offset FLAT_OFFSET, and changes by 1 every 2**BAND_BITS scan
# lines.
FLAT_OFFSET = 5
BAND_BITS = 2

CONTACTS_PER_SPEED = 4
MAX_SPEED = 4
BYTE_MASK = 0xFF


class Ball(NamedTuple):
    x: int
    y: int
    vx: int
    vy: int
    contacts: int


@inline_kernel
def make_ball(x: int, y: int, vx: int, vy: int, contacts: int) -> Ball:
    """Return a `Ball` with int32 fields.

    Numba widens all arithmetic to 64 bits. Narrowing it again fits twice as many envs in a SIMD register.
    """
    return Ball(np.int32(x), np.int32(y), np.int32(vx), np.int32(vy), np.int32(contacts))  # type: ignore[arg-type]


@inline_kernel
def hide_ball(ball: Ball) -> Ball:
    return make_ball(ball.x, OUT_OF_PLAY, ball.vx, ball.vy, ball.contacts)


@inline_kernel
def serve_ball(ball: Ball) -> Ball:
    """Return the ball at the center, with the horizontal and vertical directions of the last rally."""
    return make_ball(CENTER, CENTER, _get_direction(ball.vx), _get_direction(ball.vy), 0)


@inline_kernel
def deflect_ball(ball: Ball, offset: int, has_robot: bool) -> Ball:
    """Apply the collision of the previous frame, if any. A wall takes precedence over a paddle."""
    if ball.y <= TOP_WALL or ball.y >= BOTTOM_WALL:
        return _bounce_off_wall(ball)
    return ball if offset == NO_CONTACT else _bounce_off_paddle(ball, offset, has_robot)


@inline_kernel
def _bounce_off_wall(ball: Ball) -> Ball:
    """Reverse the vertical velocity, and move the ball one scan line back into the court."""
    return make_ball(ball.x, ball.y - _get_direction(ball.vy), ball.vx, -ball.vy, ball.contacts)


@inline_kernel
def _bounce_off_paddle(ball: Ball, offset: int, has_robot: bool) -> Ball:
    """Apply a contact at `offset` on the nearer paddle. The ball accelerates in two-player mode only."""
    contacts = (ball.contacts + 1) & BYTE_MASK
    accelerates = not has_robot and contacts % CONTACTS_PER_SPEED == 0
    speed = min(abs(ball.vx) + accelerates, MAX_SPEED)
    vx = speed if ball.x > CENTER else -speed
    return make_ball(ball.x, ball.y, vx, (offset - FLAT_OFFSET) >> BAND_BITS, contacts)


@inline_kernel
def move_ball(ball: Ball, boosted: bool) -> Ball:
    dy = ball.vy + ball.vy if boosted else ball.vy
    return make_ball(ball.x - ball.vx, ball.y + dy, ball.vx, ball.vy, ball.contacts)


@inline_kernel
def _get_direction(velocity: int) -> int:
    return -1 if velocity < 0 else 1
