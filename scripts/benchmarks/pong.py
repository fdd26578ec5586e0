"""Benchmark the Pong simulator against the raw two-player emulator, and measure opponents' return rates.

Times are single-thread CPU times. Exits with status 1 if the simulator is below its target speedup.
"""

import argparse
import sys
import time

import numpy as np
from ale_py import roms
from multi_agent_ale_py import ALEInterface

from workers.pong import Pong
from workers.pong.console import DOWN, STAY, UP
from workers.pong.court import HALF_HEIGHT
from workers.pong.emulator import ALE_ACTIONS, TWO_PLAYER_MODE
from workers.pong.names import ACTIONS, FEATURES, OPPONENTS
from workers.pong.observations import BALL_Y, PADDLE_Y
from workers.pong.paddle_commands import DEAD_BAND
from workers.pong.vector_env import FRAME_SKIP

TARGET_RATIO = 3000
REPEATS = 5
EMULATOR_FRAMES = 3000
SIMULATOR_STEPS = 10_000

BATCHES = {
    "256 against the tracker": ["tracker"] * 256,
    "256 against the robot": ["robot"] * 256,
    "128 of self-play": ["self"] * 128,
    "20 against the tracker": ["tracker"] * 20,
    "1 against the tracker": ["tracker"],
}
MIN_FULL_BATCH_SIZE = 128

# A flat ball can bounce between stationary paddles indefinitely, which would inflate both return rates.
EPSILON = 0.01


def measure_emulator_fps() -> float:
    """Return the frames per second of the bare emulator, without RAM reads, screen reads or wrappers."""
    ALEInterface.setLoggerMode("error")
    ale = ALEInterface()
    ale.setFloat("repeat_action_probability", 0.0)
    ale.loadROM(str(roms.get_rom_path("pong")))
    ale.setMode(TWO_PLAYER_MODE)
    actions = np.random.default_rng(0).choice(list(ALE_ACTIONS.values()), (EMULATOR_FRAMES, 2))
    seconds = []
    for _ in range(REPEATS):
        ale.reset_game()
        start = time.process_time()
        for pair in actions:
            ale.act(pair)
        seconds.append(time.process_time() - start)
        assert not ale.game_over(), "ALE skips emulation after game over, which would inflate the frame rate"
    return EMULATOR_FRAMES / float(np.median(seconds))


def measure_simulator_step(opponents: list[str]) -> tuple[float, int]:
    """Return the seconds per `VectorEnv.step` call from Python, and the number of env slots."""
    envs = Pong().open(opponents, seed=0)
    num_slots = envs.observations.shape[1]
    features, step_types = np.empty((len(FEATURES), num_slots), np.float32), np.empty(num_slots, np.int32)
    steps = list(
        np.random.default_rng(0).integers(len(ACTIONS), size=(SIMULATOR_STEPS, num_slots), dtype=np.int32)
    )
    seconds = []
    for _ in range(REPEATS):
        start = time.process_time()
        for actions in steps:
            envs.step(actions, features, step_types)
        seconds.append(time.process_time() - start)
    return float(np.median(seconds)) / SIMULATOR_STEPS, num_slots


def measure_return_rate(opponent: str) -> float:
    """Return the fraction of balls that `opponent` returns against an epsilon-greedy tracker."""
    envs = Pong().open([opponent] * MIN_FULL_BATCH_SIZE, seed=0)
    random = np.random.default_rng(0)
    features, step_types = (
        np.empty((len(FEATURES), MIN_FULL_BATCH_SIZE), np.float32),
        np.empty(MIN_FULL_BATCH_SIZE, np.int32),
    )
    totals = np.zeros(len(FEATURES))
    for _ in range(SIMULATOR_STEPS):
        error = (envs.observations[BALL_Y] - envs.observations[PADDLE_Y]) * HALF_HEIGHT
        actions = np.select([error < -DEAD_BAND, error > DEAD_BAND], [UP, DOWN], STAY).astype(np.int32)
        explores = random.random(MIN_FULL_BATCH_SIZE) < EPSILON
        actions[explores] = random.integers(len(ACTIONS), size=explores.sum())
        envs.step(actions, features, step_types)
        totals += features.sum(axis=1)
    total = dict(zip(FEATURES, totals, strict=True))
    return float(total["other_hit"] / (total["other_hit"] + total["won"]))


def main() -> int:
    argparse.ArgumentParser(description=__doc__).parse_args()
    emulator_fps = measure_emulator_fps()
    print(f"Raw two-player emulator: {emulator_fps:,.0f} frames/s\n")
    print(f"{'Envs':<26}{'us/call':>9}{'ns/slot':>9}{'frames/s':>14}{'ratio':>9}")
    meets_target = True
    for name, opponents in BATCHES.items():
        seconds, num_slots = measure_simulator_step(opponents)
        simulator_fps = FRAME_SKIP * len(opponents) / seconds
        times = f"{seconds * 1e6:>9.2f}{seconds * 1e9 / num_slots:>9.1f}"
        print(f"{name:<26}{times}{simulator_fps:>14,.0f}{simulator_fps / emulator_fps:>9,.0f}")
        if len(opponents) >= MIN_FULL_BATCH_SIZE:
            meets_target &= simulator_fps >= TARGET_RATIO * emulator_fps

    print(f"\n{'Opponent':<26}{'returns':>9}")
    for opponent in OPPONENTS:
        if opponent != "self":
            print(f"{opponent:<26}{measure_return_rate(opponent):>9.1%}")
    return 0 if meets_target else 1


if __name__ == "__main__":
    sys.exit(main())
