import re

import numba
import numpy as np
import pytest

from scripts.experiments.check_simulator import compare_backends
from workers.pong import console, simulator
from workers.pong.console import FIRE, STAY, VISIBLE_ROW_COUNT
from workers.pong.contact import NO_CONTACT, compute_contact_offset
from workers.pong.emulator import Emulators


def make_consoles(robot_flags):
    consoles = np.zeros((console.ROW_COUNT, len(robot_flags)), np.int32)
    for env, has_robot in enumerate(robot_flags):
        simulator.reset(consoles, env, has_robot)
    return consoles


def test_simulator_matches_the_emulator_in_both_modes():
    for statistics in compare_backends(frames=28_000, seed=0).values():
        assert statistics.mismatches == 0
        assert statistics.points > 50
        assert statistics.edge_contacts > 10
        assert statistics.left_wins + statistics.right_wins > 0


def test_serve_requires_fire_only_in_two_player_mode():
    robot_flags = [False, True]
    simulated, emulators = make_consoles(robot_flags), Emulators(robot_flags)
    emulated = simulated.copy()
    for env, has_robot in enumerate(robot_flags):
        emulators.reset(emulated, env, has_robot)
    for frame in range(700):
        commands = np.where((simulated[console.BALL_Y] == 0) & (frame >= 600), FIRE, STAY).astype(np.int32)
        simulator.advance(simulated, commands, commands)
        emulators.advance(emulated, commands, commands)
        assert simulated[:VISIBLE_ROW_COUNT].tolist() == emulated[:VISIBLE_ROW_COUNT].tolist()
        if frame == 599:
            assert (simulated[console.LEFT_SCORE] + simulated[console.RIGHT_SCORE]).tolist() == [1, 3]


def test_env_state_is_independent_of_batch_size():
    robot_flags = [env % 3 == 0 for env in range(83)]
    batch = make_consoles(robot_flags)
    sampled_envs = [0, 1, 69, 70, 81, 82]
    singles = {env: make_consoles([robot_flags[env]]) for env in sampled_envs}
    for moves in np.random.default_rng(0).integers(3, size=(6000, 2, len(robot_flags)), dtype=np.int32):
        left, right = moves | np.where(batch[console.BALL_Y] == 0, FIRE, STAY).astype(np.int32)
        simulator.advance(batch, left, right)
        for env, single in singles.items():
            simulator.advance(single, left[env : env + 1], right[env : env + 1])
    assert batch[:, sampled_envs].tolist() == np.hstack(list(singles.values())).tolist()


def test_the_ball_keeps_its_speed_when_the_contact_count_wraps():
    consoles = make_consoles([False])
    rows = [console.SERVE_DELAY, console.BALL_X, console.BALL_Y, console.BALL_VX, console.CONTACTS]
    consoles[rows, 0] = 0, 188, 115, -4, 255
    consoles[console.CONTACT_OFFSET] = 6
    simulator.advance(consoles, *np.full((2, 1), STAY, np.int32))
    assert consoles[[console.BALL_VX, console.CONTACTS], 0].tolist() == [4, 0]


@pytest.mark.parametrize(
    ("overrides", "offset"),
    [
        ({}, -3),
        ({"has_robot": True}, NO_CONTACT),
        ({"x": 191}, NO_CONTACT),
        ({"target": 100}, NO_CONTACT),
        ({"left_y": 100}, NO_CONTACT),
        ({"y": 109, "right_y": 112}, NO_CONTACT),
    ],
)
def test_grazing_contact_requires_every_condition(overrides, offset):
    grazing_arguments = {"x": 188, "y": 99, "left_y": 38, "right_y": 102, "target": 204, "has_robot": False}
    assert compute_contact_offset(**grazing_arguments | overrides) == offset


def test_every_loop_of_a_frame_is_vectorized():
    # Recompile, because a kernel loaded from the disk cache cannot be inspected.
    advance = numba.njit(error_model="numpy")(simulator.advance.py_func)
    advance(make_consoles([False]), *np.full((2, 1), STAY, np.int32))
    code = advance.inspect_llvm(advance.signatures[0])
    loop_count = len(simulator.advance.py_func.__code__.co_names)
    assert len(re.findall(r"^vector\.body\S*:", code, re.MULTILINE)) >= loop_count
