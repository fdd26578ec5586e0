"""The Pong ROM in ALE, with the simulator's interface, configured as in `pong_v3` and `ALE/Pong-v5`."""

import functools
import weakref
from collections.abc import Sequence
from typing import Protocol

import numpy as np
from numpy.typing import NDArray

from workers.arrays import Ints, StateDict
from workers.pong import console
from workers.pong.console import DOWN, FIRE, STAY, UP

Bytes = NDArray[np.uint8]

TWO_PLAYER_MODE = 4

# When its timer wraps, after about 65,200 frames, the ROM stops the ball permanently and displays the mode
# number as the left score. Cooperative policies play longer than that, so the timer is reset just before.
TIMER_START = 1
TIMER_END = 255

# ALE names the paddle's two directions RIGHT and LEFT.
ALE_NOOP, ALE_FIRE, ALE_RIGHT, ALE_LEFT, ALE_RIGHT_FIRE, ALE_LEFT_FIRE = 0, 1, 3, 4, 11, 12
ALE_ACTIONS = {
    STAY: ALE_NOOP,
    STAY | FIRE: ALE_FIRE,
    UP: ALE_RIGHT,
    DOWN: ALE_LEFT,
    UP | FIRE: ALE_RIGHT_FIRE,
    DOWN | FIRE: ALE_LEFT_FIRE,
}

# Addresses in the console's 128 bytes of RAM.
RAM_TARGET = 4  # The right paddle's on even frames, the left one's on odd frames.
RAM_FRAME_COUNTER = 8
RAM_TIMER = 9  # Counts the overflows of the frame counter.
RAM_LEFT_SCORE = 13
RAM_RIGHT_SCORE = 14
RAM_CONTACTS = 17
RAM_BALL_X = 49
RAM_ROBOT_Y = 50
RAM_BALL_Y = 54
RAM_BALL_VY = 56
RAM_BALL_VX = 58
RAM_LEFT_Y = 59
RAM_RIGHT_Y = 60

# Loading the ROM takes as long as a thousand frames, so emulators are pooled per process.
_IDLE_EMULATORS: dict[bool, list["_Emulator"]] = {True: [], False: []}
"""Emulators that no batch is using, keyed by `has_robot`."""


class Emulators:
    """One emulator per env. `has_robot[env]` says whether it starts against the ROM's computer player."""

    def __init__(self, has_robot: Sequence[bool]) -> None:
        self._has_robot = [bool(flag) for flag in has_robot]
        self._emulators: dict[tuple[int, bool], _Emulator] = {}
        weakref.finalize(self, _release_emulators, self._emulators)

    def reset(self, consoles: Ints, env: int, has_robot: bool) -> None:
        """Start a new episode in `env`, against the computer player if `has_robot`."""
        self._has_robot[env] = bool(has_robot)
        ram = self._get_emulator(env).reset()
        consoles[:, env] = 0
        consoles[console.ROBOT, env] = has_robot
        consoles[[console.LEFT_TARGET, console.RIGHT_TARGET], env] = ram[RAM_TARGET]
        _decode_ram(ram, consoles[:, env])
        # In one-player mode this byte holds a stale value from the start-up screen until the first frame.
        consoles[console.BALL_Y, env] = 0

    def advance(self, consoles: Ints, left: Ints, right: Ints) -> None:
        """Advance every env by one frame, with the commands `left` and `right` [num_envs]."""
        for env in range(len(self._has_robot)):
            emulator = self._get_emulator(env)
            ram = emulator.advance(ALE_ACTIONS[left[env]], ALE_ACTIONS[right[env]])
            if ram[RAM_TIMER] == TIMER_END:
                emulator.write_ram(RAM_TIMER, TIMER_START)
            _decode_ram(ram, consoles[:, env])

    def get_screens(self) -> list[Bytes]:
        return [self._get_emulator(env).get_screen() for env in range(len(self._has_robot))]

    def state(self) -> StateDict:
        """Return the emulators' state, without `consoles`, which the caller owns."""
        snapshots = {str(env): self._get_emulator(env).get_snapshot() for env in range(len(self._has_robot))}
        return {"robot": np.array(self._has_robot), **snapshots}

    def restore(self, state: StateDict) -> None:
        self._has_robot = state["robot"].tolist()
        for env in range(len(self._has_robot)):
            self._get_emulator(env).restore(state[str(env)])

    def _get_emulator(self, env: int) -> "_Emulator":
        has_robot = self._has_robot[env]
        if (env, has_robot) not in self._emulators:
            self._emulators[env, has_robot] = _take(has_robot)
        return self._emulators[env, has_robot]


def _take(has_robot: bool) -> "_Emulator":
    if not _IDLE_EMULATORS[has_robot]:
        return _OnePlayer() if has_robot else _TwoPlayerEmulator()
    emulator = _IDLE_EMULATORS[has_robot].pop()
    # `reset_game` retains state from earlier episodes, which would make checkpoints depend on the worker.
    emulator.restore(emulator.initial_snapshot)
    return emulator


def _release_emulators(emulators: dict[tuple[int, bool], "_Emulator"]) -> None:
    for (_, has_robot), emulator in emulators.items():
        _IDLE_EMULATORS[has_robot].append(emulator)


def _decode_ram(ram: Bytes, console_state: Ints) -> None:
    """Copy the fields of `ram` into the visible rows of one env's `console_state`."""
    signed = ram.view(np.int8)
    console_state[console.BALL_X] = ram[RAM_BALL_X]
    console_state[console.BALL_Y] = ram[RAM_BALL_Y]
    console_state[console.BALL_VX] = signed[RAM_BALL_VX]
    console_state[console.BALL_VY] = signed[RAM_BALL_VY]
    console_state[console.LEFT_Y] = ram[RAM_LEFT_Y]
    console_state[console.RIGHT_Y] = ram[RAM_RIGHT_Y]
    target_row = console.LEFT_TARGET if ram[RAM_FRAME_COUNTER] % 2 else console.RIGHT_TARGET
    console_state[target_row] = ram[RAM_TARGET]
    console_state[console.LEFT_SCORE] = ram[RAM_LEFT_SCORE]
    console_state[console.RIGHT_SCORE] = ram[RAM_RIGHT_SCORE]
    console_state[console.CONTACTS] = ram[RAM_CONTACTS]
    if console_state[console.ROBOT]:
        console_state[console.LEFT_Y] = console_state[console.LEFT_TARGET] = ram[RAM_ROBOT_Y]


class _Emulator(Protocol):
    """The shared interface of ale-py and multi-agent-ale-py. `reset` and `advance` return the RAM."""

    initial_snapshot: Bytes
    """The snapshot taken immediately after loading the ROM."""

    def reset(self) -> Bytes: ...
    def advance(self, left: int, right: int) -> Bytes: ...
    def write_ram(self, address: int, value: int) -> None: ...
    def get_screen(self) -> Bytes: ...
    def get_snapshot(self) -> Bytes: ...
    def restore(self, encoded: Bytes) -> None: ...


class _OnePlayer:
    def __init__(self) -> None:
        from ale_py import ALEInterface, LoggerMode

        ALEInterface.setLoggerMode(LoggerMode.Error)
        self._ale = ALEInterface()
        self._ale.setFloat("repeat_action_probability", 0.0)
        self._ale.loadROM(_get_rom_path())
        self.initial_snapshot = self.get_snapshot()

    def reset(self) -> Bytes:
        self._ale.reset_game()
        return self._ale.getRAM()

    def advance(self, left: int, right: int) -> Bytes:
        self._ale.act(right)
        return self._ale.getRAM()

    def write_ram(self, address: int, value: int) -> None:
        self._ale.setRAM(address, value)

    def get_screen(self) -> Bytes:
        return self._ale.getScreenGrayscale()

    def get_snapshot(self) -> Bytes:
        return np.frombuffer(self._ale.cloneState().serialize(), np.uint8).copy()

    def restore(self, encoded: Bytes) -> None:
        from ale_py import ALEState

        self._ale.restoreState(ALEState(encoded.tobytes()))


class _TwoPlayerEmulator:
    def __init__(self) -> None:
        from multi_agent_ale_py import ALEInterface

        ALEInterface.setLoggerMode("error")
        self._ale = ALEInterface()
        self._ale.setFloat("repeat_action_probability", 0.0)
        self._ale.loadROM(_get_rom_path())
        self._ale.setMode(TWO_PLAYER_MODE)
        self.initial_snapshot = self.get_snapshot()

    def reset(self) -> Bytes:
        self._ale.reset_game()
        return np.asarray(self._ale.getRAM())

    def advance(self, left: int, right: int) -> Bytes:
        self._ale.act([right, left])
        return np.asarray(self._ale.getRAM())

    def write_ram(self, address: int, value: int) -> None:
        self._ale.setRAM(address, value)

    def get_screen(self) -> Bytes:
        return np.asarray(self._ale.getScreenGrayscale()).squeeze(-1)

    def get_snapshot(self) -> Bytes:
        handle = self._ale.cloneState()
        encoded: Bytes = self._ale.encodeState(handle)
        self._ale.deleteState(handle)
        return encoded

    def restore(self, encoded: Bytes) -> None:
        # Copy, because ctypes rejects the read-only arrays of a loaded checkpoint.
        handle = self._ale.decodeState(encoded.copy())
        self._ale.restoreState(handle)
        self._ale.deleteState(handle)


@functools.cache
def _get_rom_path() -> str:
    from ale_py import roms

    return str(roms.get_rom_path("pong"))
