import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from safetensors.numpy import load, save

from workers.pong import console, emulator
from workers.pong.console import FIRE, STAY
from workers.pong.emulator import Emulators

ROBOT_FLAGS = [False, True]


def reset_all(emulators, robot_flags=ROBOT_FLAGS):
    consoles = np.zeros((console.ROW_COUNT, len(robot_flags)), np.int32)
    for env, has_robot in enumerate(robot_flags):
        emulators.reset(consoles, env, has_robot)
    return consoles


def run_random_frames(emulators, consoles, frames, seed=0):
    """Return the console state before the first frame and after each frame of random moves."""
    trace = [consoles.tolist()]
    for moves in np.random.default_rng(seed).integers(3, size=(frames, 2, consoles.shape[1])):
        left, right = (moves | np.where(consoles[console.BALL_Y] == 0, FIRE, STAY)).astype(np.int32)
        emulators.advance(consoles, left, right)
        trace.append(consoles.tolist())
    return trace


@pytest.mark.parametrize("frames", [0, 101, 350])
def test_restored_emulators_continue_identically(frames):
    emulators = Emulators(ROBOT_FLAGS)
    consoles = reset_all(emulators)
    run_random_frames(emulators, consoles, frames)
    restored = Emulators(ROBOT_FLAGS[::-1])
    restored.restore(load(save(emulators.state())))
    assert run_random_frames(restored, consoles.copy(), 300, seed=1) == run_random_frames(
        emulators, consoles, 300, seed=1
    )


def test_reset_is_independent_of_the_previous_episode():
    emulators = Emulators(ROBOT_FLAGS)
    expected = run_random_frames(emulators, reset_all(emulators), 301)
    consoles = reset_all(emulators)
    assert run_random_frames(emulators, consoles, 301) == expected

    while consoles[[console.LEFT_SCORE, console.RIGHT_SCORE]].max(axis=0).min() < 21:
        run_random_frames(emulators, consoles, 500)
    assert run_random_frames(emulators, reset_all(emulators), 301) == expected


def test_reset_can_change_the_mode():
    changed, fresh = Emulators(ROBOT_FLAGS[::-1]), Emulators(ROBOT_FLAGS)
    run_random_frames(changed, reset_all(changed, ROBOT_FLAGS[::-1]), 50)
    assert run_random_frames(changed, reset_all(changed), 200) == run_random_frames(
        fresh, reset_all(fresh), 200
    )


@pytest.mark.parametrize("seed", [0, 1])
def test_reset_matches_the_reference_envs(seed):
    import ale_py
    import gymnasium
    from pettingzoo.atari.pong import pong

    two_players = pong.parallel_env(obs_type="ram", auto_rom_install_path=Path(ale_py.__file__).parent)
    one_player = gymnasium.make("ALE/Pong-v5", obs_type="ram")
    reference_rams = [two_players.reset(seed=seed)[0]["first_0"], one_player.reset(seed=seed)[0]]
    emulators = Emulators(ROBOT_FLAGS)
    for env, ram in enumerate(reference_rams):
        assert emulators._get_emulator(env).reset().tolist() == ram.tolist()


def test_episode_continues_past_the_rom_timer_overflow():
    near_timeout, fresh = Emulators(ROBOT_FLAGS), Emulators(ROBOT_FLAGS)
    consoles = reset_all(near_timeout)
    for env in range(len(ROBOT_FLAGS)):
        near_timeout._get_emulator(env).write_ram(emulator.RAM_TIMER, emulator.TIMER_END - 1)
    assert run_random_frames(near_timeout, consoles, 700) == run_random_frames(fresh, reset_all(fresh), 700)


def test_emulators_are_imported_on_first_use_and_print_nothing():
    program = """
import sys
from workers.pong.emulator import Emulators
emulators = Emulators([False, True])
assert not {"ale_py", "multi_agent_ale_py", "numba"} & set(sys.modules)
emulators.state()
"""
    result = subprocess.run([sys.executable, "-c", program], capture_output=True, text=True)
    assert (result.returncode, result.stdout, result.stderr) == (0, "", "")
