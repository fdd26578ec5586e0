"""Send the same commands to the Pong simulator and the emulator, and compare them after every frame.

The simulator is never resynchronized, so a mismatch persists for the rest of its episode. Exits with status 1
on any mismatch.
"""

import argparse
import itertools
import random
import sys
from dataclasses import dataclass, fields

import numpy as np

from workers.arrays import Ints
from workers.pong import console, simulator
from workers.pong.ball import BOTTOM_WALL, BYTE_MASK, TOP_WALL
from workers.pong.console import DOWN, FIRE, STAY, UP, VISIBLE_ROW_COUNT
from workers.pong.contact import LEFT_FACE, RIGHT_FACE
from workers.pong.emulator import Emulators
from workers.pong.paddle_motion import compute_target

# The contact offsets on the paddle that each playing style aims for.
EDGE_OFFSETS = (-5, -4, -3, -2, 14, 15, 16, 17)
OFFSETS_BY_STYLE = {"random": (), "edges": EDGE_OFFSETS, "attack": (0, 1, 12, 13), "rally": (4, 6, 8)}
ACTION_REPEATS = (1, 4)  # Frames between a player's decisions.
MODES = {"two players": False, "robot": True}

LINES_PER_FRAME = 6  # How far one frame of a move shifts a paddle's target.
MAX_EPISODE_FRAMES = 80_000
FRAMES_AFTER_END = 3


@dataclass
class ComparisonStatistics:
    """The mismatch count of one mode, and the coverage of the compared frames."""

    frames: int = 0
    mismatches: int = 0
    left_wins: int = 0
    right_wins: int = 0
    points: int = 0
    contacts: int = 0
    edge_contacts: int = 0
    max_rally_contacts: int = 0
    max_episode_frames: int = 0


class ScriptedPlayer:
    """Moves to the ball's predicted arrival point, and at random while the ball is not approaching."""

    def __init__(self, style: str, is_left: bool, rng: random.Random) -> None:
        self._offsets, self._is_left, self._rng = OFFSETS_BY_STYLE[style], is_left, rng
        self._offset: int | None = None

    def choose_move(self, state: list[int], action_repeat: int) -> int:
        approaching = state[console.BALL_Y] != 0 and (state[console.BALL_VX] > 0) == self._is_left
        if not (approaching and self._offsets):
            self._offset = None
            return self._rng.choice((STAY, UP, DOWN))
        if self._offset is None:
            self._offset = self._rng.choice(self._offsets)
        resistance = state[console.LEFT_RESISTANCE if self._is_left else console.RIGHT_RESISTANCE]
        error = self._predict_arrival_y(state) - self._offset - compute_target(resistance)
        if 2 * abs(error) <= LINES_PER_FRAME * action_repeat:
            return STAY
        return DOWN if error > 0 else UP

    def _predict_arrival_y(self, state: list[int]) -> int:
        x = state[console.BALL_X]
        frames = max(0, x - LEFT_FACE if self._is_left else RIGHT_FACE - x) // abs(state[console.BALL_VX])
        height = BOTTOM_WALL - TOP_WALL
        unfolded = state[console.BALL_Y] + frames * state[console.BALL_VY] - TOP_WALL
        return BOTTOM_WALL - abs(unfolded % (2 * height) - height)


class EnvScript:
    """Generates the commands of one env from two scripted players, and records its statistics."""

    def __init__(
        self, mode: str, style: str, action_repeat: int, statistics: ComparisonStatistics, rng: random.Random
    ) -> None:
        self.has_robot = MODES[mode]
        self._action_repeat, self._statistics = action_repeat, statistics
        self._players = ScriptedPlayer(style, True, rng), ScriptedPlayer(style, False, rng)
        self._moves = [STAY, STAY]
        self.reset()

    def reset(self) -> None:
        self._frame_count = self._frames_after_end = self._rally_contacts = 0

    def needs_reset(self) -> bool:
        return self._frame_count >= MAX_EPISODE_FRAMES or self._frames_after_end > FRAMES_AFTER_END

    def choose_commands(self, state: list[int]) -> list[int]:
        if self._frame_count % self._action_repeat == 0:
            self._moves = [player.choose_move(state, self._action_repeat) for player in self._players]
        return [move if state[console.BALL_Y] else move | FIRE for move in self._moves]

    def record_frame(self, before: list[int], after: list[int], equal: bool) -> None:
        statistics = self._statistics
        self._frame_count += 1
        statistics.frames += 1
        statistics.mismatches += not equal
        statistics.max_episode_frames = max(statistics.max_episode_frames, self._frame_count)
        if after[console.CONTACTS] == (before[console.CONTACTS] + 1) & BYTE_MASK and before[console.BALL_Y]:
            self._rally_contacts += 1
            statistics.contacts += 1
            statistics.edge_contacts += before[console.CONTACT_OFFSET] in EDGE_OFFSETS
            statistics.max_rally_contacts = max(statistics.max_rally_contacts, self._rally_contacts)
        if _get_scores(after) != _get_scores(before):
            self._rally_contacts = 0
            statistics.points += 1
            statistics.left_wins += after[console.LEFT_SCORE] == simulator.WINNING_SCORE
            statistics.right_wins += after[console.RIGHT_SCORE] == simulator.WINNING_SCORE
        self._frames_after_end += simulator.WINNING_SCORE in _get_scores(after)


def _get_scores(state: list[int]) -> tuple[int, int]:
    return state[console.LEFT_SCORE], state[console.RIGHT_SCORE]


def compare_backends(frames: int, seed: int) -> dict[str, ComparisonStatistics]:
    """Compare at least `frames` frames of each mode, split evenly between the styles, all in one batch."""
    rng = random.Random(seed)
    statistics_by_mode = {mode: ComparisonStatistics() for mode in MODES}
    combinations = itertools.product(OFFSETS_BY_STYLE, ACTION_REPEATS, MODES)
    scripts = [
        EnvScript(mode, style, action_repeat, statistics_by_mode[mode], rng)
        for style, action_repeat, mode in combinations
    ]
    emulators = Emulators([script.has_robot for script in scripts])
    simulated: Ints = np.zeros((console.ROW_COUNT, len(scripts)), np.int32)
    emulated = simulated.copy()

    for frame in range(-(-frames * len(MODES) // len(scripts))):
        for env, script in enumerate(scripts):
            if frame == 0 or script.needs_reset():
                script.reset()
                simulator.reset(simulated, env, script.has_robot)
                emulators.reset(emulated, env, script.has_robot)
        equal = (simulated[:VISIBLE_ROW_COUNT] == emulated[:VISIBLE_ROW_COUNT]).all(axis=0)
        before = simulated.T.tolist()
        commands = [script.choose_commands(state) for script, state in zip(scripts, before, strict=True)]
        left, right = np.array(commands, np.int32).T.copy()
        simulator.advance(simulated, left, right)
        emulators.advance(emulated, left, right)
        equal &= (simulated[:VISIBLE_ROW_COUNT] == emulated[:VISIBLE_ROW_COUNT]).all(axis=0)
        for script, *outcome in zip(scripts, before, simulated.T.tolist(), equal.tolist(), strict=True):
            script.record_frame(*outcome)
    return statistics_by_mode


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument(
        "--frames", type=int, default=1_000_000, help="frames per mode (default: %(default)s)"
    )
    parser.add_argument(
        "--seed", type=int, default=0, help="seed of the scripted players (default: %(default)s)"
    )
    arguments = parser.parse_args()
    if arguments.frames < 1:
        parser.error(f"--frames must be at least 1, not {arguments.frames}")

    statistics_by_mode = compare_backends(arguments.frames, arguments.seed)
    print(f"{'':26}" + "".join(f"{mode:>14}" for mode in statistics_by_mode))
    for field in fields(ComparisonStatistics):
        counts = "".join(
            f"{getattr(statistics, field.name):14,}" for statistics in statistics_by_mode.values()
        )
        print(f"{field.name.replace('_', ' '):26}{counts}")
    return int(any(statistics.mismatches for statistics in statistics_by_mode.values()))


if __name__ == "__main__":
    sys.exit(main())
