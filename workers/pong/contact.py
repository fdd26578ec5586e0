"""Ball-paddle collision detection. The console detects collisions while drawing, so scan lines matter."""

import numpy as np

from workers.compilation import inline_kernel

# Inclusive ranges of the ball's x in which it can hit each paddle.
LEFT_BACK, LEFT_FACE = 64, 68
RIGHT_FACE, RIGHT_BACK = 188, 192

# Inclusive ranges of (ball y - paddle y) that collide, for a ball on an even scan line.
LEFT_TOP, LEFT_BOTTOM = -4, 15
RIGHT_TOP, RIGHT_BOTTOM = -2, 15
NO_CONTACT = -128

# Inclusive bounds used by `_is_grazing`.
GRAZE_TOP = -3
GRAZE_MAX_X = 190
GRAZE_MAX_Y = 107
ALIGNED_TOP, ALIGNED_BOTTOM = -5, 10
GRAZE_MIN_GAP = 3


@inline_kernel
def compute_contact_offset(x: int, y: int, left_y: int, right_y: int, target: int, has_robot: bool) -> int:
    """Return the offset of the ball at (`x`, `y`) from the paddle that it hits, or NO_CONTACT.

    `target` is the paddle target that the ROM samples while it draws this frame.
    """
    odd = y & 1
    left_dy, right_dy = y - left_y, y - right_y
    grazes = (odd == 1) & (not has_robot) & _is_grazing(x, y, left_dy, target)
    right_top = GRAZE_TOP if grazes else RIGHT_TOP + odd
    on_left = _is_between(x, LEFT_BACK, LEFT_FACE) & _is_between(left_dy, LEFT_TOP + odd, LEFT_BOTTOM - odd)
    on_right = _is_between(x, RIGHT_FACE, RIGHT_BACK) & _is_between(right_dy, right_top, RIGHT_BOTTOM + odd)
    offset = left_dy if on_left else right_dy
    return offset if on_left | on_right else NO_CONTACT


@inline_kernel
def _is_grazing(x: int, y: int, left_dy: int, target: int) -> bool:
    """Return whether the right paddle's hitbox starts at GRAZE_TOP (two-player mode, odd scan lines)."""
    aligned_with_left = _is_between(left_dy, ALIGNED_TOP, ALIGNED_BOTTOM)
    return (x <= GRAZE_MAX_X) & (y <= GRAZE_MAX_Y) & (target - y >= GRAZE_MIN_GAP) & (not aligned_with_left)


@inline_kernel
def _is_between(value: int, low: int, high: int) -> bool:
    """Compare in 32 bits, which fits twice as many envs in a SIMD register as Numba's default of 64."""
    return bool((np.int32(low) <= np.int32(value)) & (np.int32(value) <= np.int32(high)))
