"""Paddle physics of the simulator: players use a paddle controller, and the robot follows the ball's y."""

from workers.compilation import inline_kernel
from workers.pong.console import DOWN, UP

# ALE emulates a paddle controller as a variable resistance, which the ROM samples as a target y.
START_RESISTANCE = 408_823
MIN_RESISTANCE = 27_450
MAX_RESISTANCE = 790_196
RESISTANCE_STEP = 23_000

# A fixed-point linear fit that gives the emulator's target at every reachable resistance.
TARGET_SLOPE = 525
TARGET_INTERCEPT = 16_490_000
TARGET_FRACTION_BITS = 22
TARGET_SPACING = 2
MIN_TARGET = 38

ROBOT_SPEED = 2
ROBOT_SKIP_PERIOD = 8
ROBOT_SKIP_FRAME = 1


@inline_kernel
def update_resistance(resistance: int, command: int) -> int:
    """Return the controller's resistance after one frame of `command`."""
    change = -RESISTANCE_STEP if command & UP else RESISTANCE_STEP if command & DOWN else 0
    return min(max(resistance + change, MIN_RESISTANCE), MAX_RESISTANCE)


@inline_kernel
def compute_target(resistance: int) -> int:
    steps = (TARGET_SLOPE * resistance + TARGET_INTERCEPT) >> TARGET_FRACTION_BITS
    return max(TARGET_SPACING * steps, MIN_TARGET)


@inline_kernel
def move_halfway(y: int, target: int) -> int:
    return (y + target) >> 1


@inline_kernel
def move_robot(y: int, ball_y: int, frame_counter: int) -> int:
    """Return the robot's next y. It follows `ball_y`, even the 0 of a ball out of play, on 7 frames in 8."""
    skips_frame = frame_counter & (ROBOT_SKIP_PERIOD - 1) == ROBOT_SKIP_FRAME
    step = ROBOT_SPEED if y < ball_y else -ROBOT_SPEED
    return y if skips_frame | (y == ball_y) else y + step
