"""The navigation room's geometry, in Minecraft's coordinates: x is east, z is south, a cell is 1 wide."""

import math
from dataclasses import dataclass
from enum import IntEnum
from functools import lru_cache
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike, NDArray

ROOM_SIZE = 10
GOAL_CENTER = 5.5
"""The x and z of the gold block's center."""
GOAL_RADIUS = 0.9
"""The goal is reached within this distance of its center: beyond its corners, short of the next cell."""
WALL_CLEARANCE = 0.5
"""The minimum distance from the agent to a wall."""


class Action(IntEnum):
    FORWARD = 0
    LEFT = 1
    RIGHT = 2


class Pose(NamedTuple):
    x: float
    z: float
    yaw: int
    """Degrees clockwise from south."""

    @property
    def goal_distance(self) -> float:
        return math.hypot(self.x - GOAL_CENTER, self.z - GOAL_CENTER)

    @property
    def at_goal(self) -> bool:
        return self.goal_distance < GOAL_RADIUS

    def move_forward(self, length: float) -> "Pose":
        east, south = compute_direction(self.yaw)
        return Pose(self.x + length * float(east), self.z + length * float(south), self.yaw)


@dataclass(frozen=True)
class Kinematics:
    """The distance of one forward action, and the angle of one turn action."""

    step_length: float
    turn_degrees: int

    def apply_action(self, pose: Pose, action: Action) -> Pose:
        if action is Action.FORWARD:
            next_pose = pose.move_forward(self.step_length)
            return next_pose if _is_in_room(next_pose.x, next_pose.z) else pose
        turn_degrees = self.turn_degrees if action is Action.RIGHT else -self.turn_degrees
        return pose._replace(yaw=(pose.yaw + turn_degrees) % 360)


GRID = Kinematics(step_length=1.0, turn_degrees=90)
CONTINUOUS = Kinematics(step_length=0.5, turn_degrees=30)
FREE_CELLS = [
    (x + 0.5, z + 0.5)
    for x in range(ROOM_SIZE)
    for z in range(ROOM_SIZE)
    if not x + 0.5 == z + 0.5 == GOAL_CENTER
]
"""The (x, z) center of every cell except the goal's."""


def compute_direction(yaw: ArrayLike) -> tuple[NDArray[np.float64], NDArray[np.float64]]:
    """Return the (east, south) unit vector of `yaw`, rounded so that grid moves stay exactly on the grid."""
    angle = np.radians(yaw)
    return -np.sin(angle).round(12), np.cos(angle).round(12)


def make_pose_facing_goal(x: float, z: float, kinematics: Kinematics) -> Pose:
    """Return the pose at (`x`, `z`) with the reachable heading that is closest to the goal's bearing."""
    bearing = math.degrees(math.atan2(x - GOAL_CENTER, GOAL_CENTER - z))
    return Pose(x, z, round(bearing / kinematics.turn_degrees) * kinematics.turn_degrees % 360)


@lru_cache(maxsize=4096)
def count_actions_to_goal(pose: Pose, kinematics: Kinematics) -> int:
    """Return the action count of the shortest path of the form: turn, move forward, turn, move forward.

    On the grid this is the shortest path overall. Every suffix of such a path has the same form, so some
    action always decreases the count.
    """
    if pose.at_goal:
        return 0
    step_length, turn_degrees = kinematics.step_length, kinematics.turn_degrees
    heading_count = 360 // turn_degrees
    max_step_count = int(ROOM_SIZE / step_length)
    first_turns, first_steps, second_turns = np.ogrid[:heading_count, :max_step_count, :heading_count]
    east, south = compute_direction(pose.yaw + first_turns * turn_degrees)
    x, z = pose.x + east * first_steps * step_length, pose.z + south * first_steps * step_length
    final_yaw = pose.yaw + (first_turns + second_turns) * turn_degrees
    second_steps = _count_steps_to_goal(x, z, final_yaw, step_length)
    turn_counts = sum(np.minimum(turns, heading_count - turns) for turns in (first_turns, second_turns))
    return int(np.where(_is_in_room(x, z), turn_counts + first_steps + second_steps, np.inf).min())


def _count_steps_to_goal(
    x: NDArray[np.float64], z: NDArray[np.float64], yaw: ArrayLike, step_length: float
) -> NDArray[np.float64]:
    """Return the number of forward steps to the goal, or infinity where the heading misses it."""
    east, south = compute_direction(yaw)
    dx, dz = GOAL_CENTER - x, GOAL_CENTER - z
    along, across = dx * east + dz * south, dx * south - dz * east
    half_chord = np.sqrt(np.maximum(GOAL_RADIUS**2 - across**2, 0))
    step_counts = np.maximum(np.ceil((along - half_chord) / step_length), 1)
    return np.where(np.abs(step_counts * step_length - along) < half_chord, step_counts, np.inf)


def _is_in_room(x: ArrayLike, z: ArrayLike) -> NDArray[np.bool_]:
    return np.asarray((np.minimum(x, z) >= WALL_CLEARANCE) & (np.maximum(x, z) <= ROOM_SIZE - WALL_CLEARANCE))
