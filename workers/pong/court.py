"""Court dimensions in pixels, and per-side accessors of the console state. y increases downwards."""

from workers.arrays import Ints
from workers.compilation import inline_kernel
from workers.pong import console
from workers.pong.ball import BOTTOM_WALL, TOP_WALL

SIDES = RIGHT, LEFT = 0, 1

CENTER_X, HALF_LENGTH = 128, 77
CENTER_Y, HALF_HEIGHT = 128, 84
CENTER_TO_CONTACT = 61
MAX_SPEED_X, MAX_SPEED_Y = 4, 3

# Offset from a paddle's position to the center of its hitbox.
RIGHT_CENTER_OFFSET, LEFT_CENTER_OFFSET = 7.0, 5.5


@inline_kernel
def get_opposite_side(side: int) -> int:
    return RIGHT + LEFT - side


@inline_kernel
def is_in_play(consoles: Ints, env: int) -> bool:
    return bool(consoles[console.BALL_Y, env] != 0)


@inline_kernel
def get_score(consoles: Ints, side: int, env: int) -> int:
    return int(consoles[console.RIGHT_SCORE if side == RIGHT else console.LEFT_SCORE, env])


@inline_kernel
def get_paddle_y(consoles: Ints, side: int, env: int) -> float:
    """Return the ball y that hits the center of the paddle of `side`."""
    position = consoles[console.RIGHT_Y if side == RIGHT else console.LEFT_Y, env]
    return float(position + (RIGHT_CENTER_OFFSET if side == RIGHT else LEFT_CENTER_OFFSET))


@inline_kernel
def compute_remaining_travel(consoles: Ints, side: int, env: int) -> int:
    """Return the signed distance that the paddle of `side` still moves if its command is STAY."""
    position = consoles[console.RIGHT_Y if side == RIGHT else console.LEFT_Y, env]
    return int(consoles[console.RIGHT_TARGET if side == RIGHT else console.LEFT_TARGET, env] - position)


@inline_kernel
def predict_arrival_y(consoles: Ints, side: int, env: int) -> float:
    """Return the y at which the ball reaches the paddle of `side`, allowing for one wall bounce.

    Return the current y if the ball is moving away, and the serve's y if it is out of play.
    """
    mirror = 1 if side == RIGHT else -1
    speed = -mirror * consoles[console.BALL_VX, env]
    distance = max(CENTER_TO_CONTACT - mirror * (consoles[console.BALL_X, env] - CENTER_X), 0)
    frames_to_arrival = (speed > 0) * distance / max(speed, 1)
    y = consoles[console.BALL_Y, env] + frames_to_arrival * consoles[console.BALL_VY, env]
    y = min(max(y, 2 * TOP_WALL - y), 2 * BOTTOM_WALL - y)
    return float(y if is_in_play(consoles, env) else CENTER_Y)
