"""Pong with pixel observations from the emulator's screen."""

from collections.abc import Sequence

import numpy as np

from workers.arrays import Floats, Ints, StateDict
from workers.environments.interface import FRAME_SIZE, RESTARTED, SELF
from workers.environments.wrappers.frame_stack import Bytes, FrameStack
from workers.pong.vector_env import PongVectorEnv

# The screen rows between the walls. This excludes the score, which cannot be mirrored.
COURT = slice(34, 194)


def crop_court(screen: Bytes, *, mirrored: bool) -> Bytes:
    """Crop a grayscale `screen` [210, 160] to the court. Pass `mirrored=True` for the left player."""
    return np.fliplr(screen[COURT]) if mirrored else screen[COURT]


class PixelPongVectorEnv:
    """A `VectorEnv` whose observations are frame stacks.

    Pong's sprites do not flicker, so each step uses its last frame, without max pooling.
    """

    def __init__(self, opponents: Sequence[str], seed: int, *, repeat_action_probability: float) -> None:
        self._vector_env = PongVectorEnv(
            opponents, seed, repeat_action_probability=repeat_action_probability, use_emulator=True
        )
        self._self_play_envs = [env for env, opponent in enumerate(opponents) if opponent == SELF]
        num_slots = len(opponents) + len(self._self_play_envs)
        self._stack = FrameStack(FRAME_SIZE, num_slots)
        self.observations: Floats = self._stack.observations
        self._push_frames([True] * num_slots)

    def step(self, actions: Ints, features: Floats, step_types: Ints) -> None:
        self._vector_env.step(actions, features, step_types)
        self._push_frames((step_types == RESTARTED).tolist())

    def state(self) -> StateDict:
        return self._vector_env.state() | self._stack.state()

    def restore(self, state: StateDict) -> None:
        self._vector_env.restore(state)
        self._stack.restore(state)

    def _push_frames(self, restarted: list[bool]) -> None:
        screens = self._vector_env.get_screens()
        right = [crop_court(screen, mirrored=False) for screen in screens]
        left = [crop_court(screens[env], mirrored=True) for env in self._self_play_envs]
        self._stack.push(right + left, restarted)
