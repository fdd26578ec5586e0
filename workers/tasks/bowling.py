"""Atari Bowling as in the feedback papers, with the inputs of simulated teachers in each step's info."""

from typing import Any, ClassVar

import ale_py
import gymnasium
import numpy as np
from gymnasium.spaces import Box, Discrete
from numpy.typing import NDArray
from PIL import Image

Bytes = NDArray[np.uint8]

ACTIONS = WAIT, THROW, UP, DOWN = range(4)
FRAME_SIZE = 84
LANE_BOX = (0, 100, 160, 184)
"""The (left, top, right, bottom) of the screen region that contains the lane."""

# Addresses in the console's RAM, and the phases of a throw.
RAM_PHASE, RAM_BALL_X, RAM_BOWLER_Y = 13, 30, 40
RAM_PIN_POSITIONS, RAM_PIN_DIRECTIONS = slice(57, 67), slice(67, 77)
AIMING, ROLLING = 0, 5
FALLEN_PIN = 255

PAST_PINS_X = 133
"""The ball x at which it has passed the last row of pins."""
STALL_STEPS = 60
"""Aiming for this many steps, 3 seconds, is a stall. Crossing the lane takes 27."""

# The trajectory that the teacher advises. It scores about 200 regardless of timing.
TARGET_Y = 12
HOOK_X = 116
LATE_HOOK_X = 124
"""A hook at or beyond this ball x is too late."""


class Bowling(gymnasium.Env[Bytes, int]):
    """`ALE/Bowling-v5` with four actions. An observation is the last two grayscale frames of the lane.

    The console's RAM is used only for `info`:

    - `advice` is +1 if the action follows a fixed trajectory, -1 if not, and 0 while actions have no effect.
    - `ball_passed` is 1 at the step when the ball passes the pins, and `pins_down` counts the fallen pins.
    - `stalled` is 1 after every STALL_STEPS consecutive steps of aiming.
    """

    metadata: ClassVar[dict[str, Any]] = {"render_modes": ["rgb_array"], "render_fps": 20}  # type: ignore[misc]

    def __init__(self, render_mode: str | None = None) -> None:
        self.render_mode = render_mode
        self.observation_space = Box(0, 255, (FRAME_SIZE, FRAME_SIZE, 2), np.uint8)
        self.action_space = Discrete(len(ACTIONS))
        gymnasium.register_envs(ale_py)
        ale_py.ALEInterface.setLoggerMode(ale_py.LoggerMode.Error)
        self._env = gymnasium.make("ALE/Bowling-v5", obs_type="grayscale", render_mode="rgb_array").unwrapped
        self._ale: ale_py.ALEInterface = self._env.get_wrapper_attr("ale")
        self._frame = np.zeros((FRAME_SIZE, FRAME_SIZE), np.uint8)
        self._last_action = WAIT
        self._hooked_early = False
        self._aiming_steps = self._ball_x = 0

    def reset(
        self, *, seed: int | None = None, options: dict[str, Any] | None = None
    ) -> tuple[Bytes, dict[str, Any]]:
        super().reset(seed=seed)
        screen, _ = self._env.reset(seed=seed)
        self._frame, self._last_action, self._hooked_early = _crop_lane(screen), WAIT, False
        self._aiming_steps = self._ball_x = 0
        return np.dstack([self._frame, self._frame]), {}

    def step(self, action: int) -> tuple[Bytes, float, bool, bool, dict[str, Any]]:
        advised_actions = self.get_advised_actions()
        screen, reward, terminated, truncated, _ = self._env.step(action)
        previous_frame, self._frame, self._last_action = self._frame, _crop_lane(screen), action
        hooked_early = WAIT in advised_actions and action not in advised_actions
        self._hooked_early = (self._hooked_early or hooked_early) and self._ale.getRAM()[RAM_PHASE] == ROLLING
        advice = 0 if not advised_actions else 1 if action in advised_actions else -1
        observation = np.dstack([previous_frame, self._frame])
        info = {"advice": advice, **self._update_outcomes()}
        return observation, float(reward), terminated, truncated, info

    def get_advised_actions(self) -> tuple[int, ...]:
        """Return the actions that get positive advice now, or () while actions have no effect."""
        ram = self._ale.getRAM()
        if ram[RAM_PHASE] == AIMING:
            # The bowler's position lags the joystick by one step.
            bowler_y = int(ram[RAM_BOWLER_Y]) + (self._last_action == UP) - (self._last_action == DOWN)
            return (UP,) if bowler_y < TARGET_Y else (DOWN,) if bowler_y > TARGET_Y else (THROW,)
        if ram[RAM_PHASE] == ROLLING and ram[RAM_BALL_X] < LATE_HOOK_X and not self._hooked_early:
            return (UP,) if ram[RAM_BALL_X] >= HOOK_X else (WAIT, THROW)
        return ()

    def render(self) -> Any:
        return self._env.render()

    def close(self) -> None:
        self._env.close()  # type: ignore[no-untyped-call]

    def _update_outcomes(self) -> dict[str, int]:
        """Return the outcomes of the latest step that are visible on the screen."""
        ram, previous_ball_x = self._ale.getRAM(), self._ball_x
        self._ball_x = int(ram[RAM_BALL_X])
        self._aiming_steps = self._aiming_steps + 1 if ram[RAM_PHASE] == AIMING else 0
        # The game scores every pin that has been hit, including those not yet marked as FALLEN_PIN.
        is_down = (ram[RAM_PIN_POSITIONS] == FALLEN_PIN) | (ram[RAM_PIN_DIRECTIONS] != 0)
        return {
            "ball_passed": int(previous_ball_x < PAST_PINS_X <= self._ball_x),
            "pins_down": int(np.count_nonzero(is_down)),
            "stalled": int(self._aiming_steps > 0 and self._aiming_steps % STALL_STEPS == 0),
        }


def _crop_lane(screen: Bytes) -> Bytes:
    return np.asarray(
        Image.fromarray(screen).resize((FRAME_SIZE, FRAME_SIZE), Image.Resampling.BOX, LANE_BOX)
    )
