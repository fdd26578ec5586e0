"""Decides whether the noise of Box actions is white or pink in each rollout.

White noise averages out over a long episode, so it stays near the initial state. Pink noise travels further,
but it slows down learning where episodes end early, as they do when a body falls.
"""

from workers.arrays import Ints
from workers.environments.interface import CONTINUES

LONG_EPISODE_STEPS = 256
# The slowest octave lasts 64 steps.
PINK_OCTAVE_COUNT = 7


class NoiseSchedule:
    """Pink from step LONG_EPISODE_STEPS to `last_pink_step`, unless an episode ends before that interval.

    A step is a step of the vector environment.
    """

    def __init__(self, last_pink_step: float) -> None:
        self.has_short_episodes = False
        self._last_pink_step = last_pink_step

    def get_octave_count(self, step: int) -> int:
        is_pink = LONG_EPISODE_STEPS <= step <= self._last_pink_step and not self.has_short_episodes
        return PINK_OCTAVE_COUNT if is_pink else 1

    def record_rollout(self, first_step: int, step_types: Ints) -> None:
        if first_step < LONG_EPISODE_STEPS:
            self.has_short_episodes |= bool(
                (step_types[: LONG_EPISODE_STEPS - first_step] != CONTINUES).any()
            )
