"""Goal navigation (Sow and Taylor): walk to the gold block in a 10x10 room, from first-person frames."""

from typing import Any

import gymnasium
import numpy as np
from numpy.typing import NDArray

from workers.tasks.ray_caster import render_antialiased_view, render_view
from workers.tasks.room import (
    CONTINUOUS,
    FREE_CELLS,
    GRID,
    Action,
    Pose,
    count_actions_to_goal,
    make_pose_facing_goal,
)

Frame = NDArray[np.uint8]

FRAME_SIZE = 84
RENDER_SIZE = 336
GOAL_REWARD = 200.0
STEP_REWARD = -1.0
FINAL_STEP_LENGTH = 0.2
"""The block is solid, so the step that reaches it is shortened."""


class Navigation(gymnasium.Env[Frame, np.int64]):
    """Actions: 0 forward, 1 turn left, 2 turn right. `gymnasium.make` adds the time limit of 200 steps.

    `face_goal` starts each episode facing the block. `continuous` samples continuous start positions, and
    uses half-cell steps and 30-degree turns, so that observations cannot be memorized.
    """

    metadata = {"render_modes": ["rgb_array"], "render_fps": 2}  # noqa: RUF012

    def __init__(
        self, *, face_goal: bool = False, continuous: bool = False, render_mode: str | None = None
    ) -> None:
        if render_mode not in (None, "rgb_array"):
            raise ValueError(f'The render_mode must be "rgb_array" or None, not {render_mode!r}.')
        self.observation_space = gymnasium.spaces.Box(0, 255, (FRAME_SIZE, FRAME_SIZE, 3), np.uint8)
        self.action_space = gymnasium.spaces.Discrete(len(Action))
        self.render_mode = render_mode
        self.face_goal = face_goal
        self.kinematics = CONTINUOUS if continuous else GRID
        self.pose = Pose(*FREE_CELLS[0], yaw=0)

    def reset(
        self, *, seed: int | None = None, options: dict[str, Any] | None = None
    ) -> tuple[Frame, dict[str, Any]]:
        super().reset(seed=seed)
        self.pose = self._sample_start_pose()
        return self._reset_world(), {"actions_needed": count_actions_to_goal(self.pose, self.kinematics)}

    def step(self, action: np.int64 | int) -> tuple[Frame, float, bool, bool, dict[str, Any]]:
        previous_pose, room_action = self.pose, Action(int(action))
        next_pose = self.kinematics.apply_action(previous_pose, room_action)
        if next_pose.at_goal:
            self.pose = previous_pose.move_forward(FINAL_STEP_LENGTH)
            frame = self._get_frame()
        else:
            frame = self._step_world(room_action)
            next_pose = self.pose
        actions_needed = count_actions_to_goal(next_pose, self.kinematics)
        info = {
            "actions_needed": actions_needed,
            "progress": 1 if actions_needed < count_actions_to_goal(previous_pose, self.kinematics) else -1,
            "closer": 1 if next_pose.goal_distance < previous_pose.goal_distance else -1,
        }
        return frame, GOAL_REWARD if next_pose.at_goal else STEP_REWARD, next_pose.at_goal, False, info

    def render(self) -> Any:
        return render_view(self.pose, RENDER_SIZE) if self.render_mode else None

    def _sample_start_pose(self) -> Pose:
        rng = self.np_random
        while True:
            if self.kinematics is GRID:
                x, z = FREE_CELLS[rng.integers(len(FREE_CELLS))]
            else:
                x, z = rng.uniform(FREE_CELLS[0], FREE_CELLS[-1]).tolist()
            pose = Pose(
                x, z, self.kinematics.turn_degrees * int(rng.integers(360 // self.kinematics.turn_degrees))
            )
            if not pose.at_goal:
                return make_pose_facing_goal(x, z, self.kinematics) if self.face_goal else pose

    # `Malmo` overrides the three methods below to use Minecraft.

    def _reset_world(self) -> Frame:
        return self._get_frame()

    def _step_world(self, action: Action) -> Frame:
        self.pose = self.kinematics.apply_action(self.pose, action)
        return self._get_frame()

    def _get_frame(self) -> Frame:
        return render_antialiased_view(self.pose, FRAME_SIZE).copy()
