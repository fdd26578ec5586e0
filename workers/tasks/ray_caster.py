"""Ray-cast first-person views of the navigation room, with one ray per image column.

Each wall has its own color gradient, so every pose has a distinct view.
"""

from functools import lru_cache

import numpy as np
from numpy.typing import NDArray

from workers.tasks.room import GOAL_CENTER, ROOM_SIZE, Pose, compute_direction

Floats = NDArray[np.float64]
Indices = NDArray[np.intp]

CAMERA_HEIGHT = 1.35
WALL_HEIGHT = 2.5
HORIZON = 0.36
"""The fraction of the image above the horizon. The field of view is 90 degrees."""
BRICK_HEIGHT = 0.5
JOINT_WIDTH = 0.04
BEVEL_WIDTH = 0.08

_WALL_GRADIENTS = {
    "west": ((20, 90, 55), (150, 225, 150)),
    "east": ((125, 30, 40), (250, 160, 145)),
    "north": ((25, 60, 140), (135, 200, 250)),
    "south": ((80, 40, 125), (220, 170, 240)),
}
_BRICKS = np.concatenate([np.linspace(dark, light, ROOM_SIZE) for dark, light in _WALL_GRADIENTS.values()])
_GOLD = np.array([(255, 228, 80), (250, 200, 30), (228, 172, 15)])
_BLUE = [(218, 234, 246)]
_TILES = [(84, 88, 98), (122, 126, 135)]
_EDGE_SHADE = 0.8
_PALETTE = np.concatenate([_BLUE, _TILES, _GOLD, _EDGE_SHADE * _GOLD, _BRICKS, _EDGE_SHADE * _BRICKS]).astype(
    np.uint8
)
# The first palette index of each surface. Its edge colors follow its face colors.
_SKY, _FLOOR, _BLOCK_TOP, _BLOCK_SIDE = 0, 1, 3, 4
_WALL = _BLOCK_TOP + 2 * len(_GOLD)


def render_view(pose: Pose, size: int) -> NDArray[np.uint8]:
    """Render the RGB view from `pose`, [size, size, 3]."""
    pixels = (np.arange(size) + 0.5) / size
    east, south = compute_direction(pose.yaw)
    right = 2 * pixels - 1
    rays = np.stack([east - south * right, south + east * right])
    rays[rays == 0] = 1e-9
    # The decrease in height per unit of depth, for each row's rays.
    slope = 2 * (pixels - HORIZON)[:, None]
    camera = np.array([[pose.x], [pose.z]])
    colors = _render_floor_and_sky(camera, rays, slope)
    _draw_walls(colors, camera, rays, slope)
    _draw_goal(colors, camera, rays, slope)
    return _PALETTE.take(colors, axis=0)


@lru_cache(maxsize=512)
def render_antialiased_view(pose: Pose, size: int) -> NDArray[np.uint8]:
    """Render with 2x2 supersampling. The cache fits every grid pose; callers must not modify the result."""
    supersampled = render_view(pose, 2 * size).astype(np.uint16)
    rows = supersampled[::2] + supersampled[1::2]
    return ((rows[:, ::2] + rows[:, 1::2]) // 4).astype(np.uint8)


def _render_floor_and_sky(camera: Floats, rays: Floats, slope: Floats) -> Indices:
    x, z = _intersect_horizontal_plane(camera, rays, slope, 0).astype(np.intp)
    return np.where(slope > 0, _FLOOR + ((x + z) & 1), _SKY)


def _draw_walls(colors: Indices, camera: Floats, rays: Floats, slope: Floats) -> None:
    depths = (ROOM_SIZE * (rays > 0) - camera) / rays
    axis, depth = depths.argmin(axis=0), depths.min(axis=0)
    along = np.choose(1 - axis, camera + rays * depth).clip(0, ROOM_SIZE - 1e-6)
    wall = 2 * axis + (np.choose(axis, rays) > 0)
    height = CAMERA_HEIGHT - slope * depth
    brick_rows = height / BRICK_HEIGHT
    joint = (brick_rows - np.floor(brick_rows) < JOINT_WIDTH / BRICK_HEIGHT) | (
        (along + JOINT_WIDTH / 2) % 1 < JOINT_WIDTH
    )
    bricks = _WALL + wall * ROOM_SIZE + along.astype(np.intp) + joint * len(_BRICKS)
    np.copyto(colors, bricks, where=(height >= 0) & (height <= WALL_HEIGHT))


def _draw_goal(colors: Indices, camera: Floats, rays: Floats, slope: Floats) -> None:
    entries = (GOAL_CENTER - np.sign(rays) / 2 - camera) / rays
    exits = (GOAL_CENTER + np.sign(rays) / 2 - camera) / rays
    visible = exits.min(axis=0) > entries.max(axis=0).clip(min=0)
    rays, axis, depth = rays[:, visible], entries.argmax(axis=0)[visible], entries.max(axis=0)[visible]
    # Each face is a unit square, and the distances below are measured from its center.
    vertical_offset = CAMERA_HEIGHT - slope * depth - 0.5
    side_distance = np.maximum(
        np.abs(vertical_offset), np.abs(np.choose(1 - axis, camera + rays * depth) - GOAL_CENTER)
    )
    top_distance = np.abs(_intersect_horizontal_plane(camera, rays, slope, 1) - GOAL_CENTER).max(axis=0)
    columns = colors[:, visible]
    for face, center_distance, facing in (
        (_BLOCK_SIDE + axis, side_distance, depth > 0),
        (_BLOCK_TOP, top_distance, slope > 0),
    ):
        np.copyto(
            columns,
            face + (center_distance > 0.5 - BEVEL_WIDTH) * len(_GOLD),
            where=facing & (center_distance <= 0.5),
        )
    colors[:, visible] = columns


def _intersect_horizontal_plane(camera: Floats, rays: Floats, slope: Floats, height: float) -> Floats:
    """Return the (x, z) at which each pixel's ray crosses the horizontal plane at `height`."""
    depth: Floats = (CAMERA_HEIGHT - height) / slope.clip(min=1e-6)
    return camera[:, None] + rays[:, None] * depth
