"""A `VectorEnv` over the reference envs, through the same wrappers that `evo export` writes."""

import warnings
from collections.abc import Iterator, Sequence
from itertools import count
from pathlib import Path
from random import Random
from typing import Any

import ale_py
import gymnasium
import numpy as np

from workers.arrays import Floats, Ints, StateDict
from workers.environments.interface import CONTINUES, RESTARTED, SELF, TRUNCATED
from workers.pong.names import ACTIONS, FEATURES, OBSERVATIONS, check_opponent
from workers.pong.reference.templates.reward import (
    AGENTS,
    LEFT,
    RIGHT,
    Court,
    GymnasiumReward,
    PettingZooReward,
)
from workers.pong.reference.templates.view import GymnasiumView, PettingZooView
from workers.seeds import derive_seed

STAY, UP, DOWN = range(len(ACTIONS))
# The trackers' parameters, as specified in docs/pong.md.
DEAD_BAND, RANDOM_MOVE_PROBABILITY = 6, 0.4
# The two-player emulator takes a 32-bit seed.
_SEED_RANGE = 2**31

SideOutputs = list[tuple[Floats, dict[str, Any]]]
"""The (observation, info) of each side."""


class ReferenceVectorEnv:
    """A `VectorEnv` in which each env plays one episode. Its slots then report RESTARTED on every step."""

    def __init__(self, opponents: Sequence[str], repeat_action_probability: float, seed: int) -> None:
        self.observations: Floats = np.zeros(
            (len(OBSERVATIONS), len(opponents) + opponents.count(SELF)), np.float32
        )
        left_slots: Iterator[int] = count(len(opponents))
        self._active_slots: dict[_Episode, list[int]] = {}
        for index, opponent in enumerate(opponents):
            check_opponent(opponent)
            episode_class = _RobotEpisode if opponent == "robot" else _TwoPlayerEpisode
            episode = episode_class(
                opponent, repeat_action_probability, derive_seed(seed, index) % _SEED_RANGE
            )
            self._active_slots[episode] = slots = [index, next(left_slots)] if opponent == SELF else [index]
            for slot, (observation, _) in zip(slots, episode.outputs, strict=False):
                self.observations[:, slot] = observation

    def step(self, actions: Ints, features: Floats, step_types: Ints) -> None:
        features[:], step_types[:] = 0, RESTARTED
        for episode, slots in list(self._active_slots.items()):
            finished = episode.step(actions[slots].tolist())
            for slot, (observation, info) in zip(slots, episode.outputs, strict=False):
                self.observations[:, slot] = observation
                features[:, slot] = [info["features"][name] for name in FEATURES]
                step_types[slot] = TRUNCATED if finished else CONTINUES
            if finished:
                del self._active_slots[episode]

    def state(self) -> StateDict:
        raise NotImplementedError("The state of the reference Pong envs cannot be saved.")

    def restore(self, state: StateDict) -> None:
        raise NotImplementedError("The state of the reference Pong envs cannot be restored.")


class _RobotEpisode:
    def __init__(self, opponent: str, repeat_action_probability: float, seed: int) -> None:
        ale_py.ALEInterface.setLoggerMode(ale_py.LoggerMode.Error)
        reference_env = gymnasium.make(
            "ALE/Pong-v5", obs_type="ram", repeat_action_probability=repeat_action_probability
        )
        self._env = GymnasiumView(GymnasiumReward(reference_env))
        self.outputs: SideOutputs = [self._env.reset(seed=seed)]

    def step(self, actions: list[int]) -> bool:
        observation, _, terminated, truncated, info = self._env.step(actions[RIGHT])
        self.outputs = [(observation, info)]
        return terminated or truncated


class _TwoPlayerEpisode:
    def __init__(self, opponent: str, repeat_action_probability: float, seed: int) -> None:
        self._opponent, self._random = opponent, Random(derive_seed(seed, "opponent"))
        self._env = PettingZooView(PettingZooReward(make_pettingzoo_pong(), repeat_action_probability))
        self._store_outputs(*self._env.reset(seed=seed))

    def step(self, actions: list[int]) -> bool:
        left = actions[LEFT] if self._opponent == SELF else self._choose_tracker_move(self._env.court)
        observations, _, _, _, infos = self._env.step(dict(zip(AGENTS, (actions[RIGHT], left), strict=True)))
        self._store_outputs(observations, infos)
        return not self._env.agents

    def _store_outputs(self, observations: dict[str, Floats], infos: dict[str, Any]) -> None:
        self.outputs: SideOutputs = [(observations[agent], infos[agent]) for agent in AGENTS]

    def _choose_tracker_move(self, court: Court) -> int:
        if self._opponent == "weak-tracker" and self._random.random() < RANDOM_MOVE_PROBABILITY:
            return self._random.randrange(len(ACTIONS))
        error = court.y - court.paddles[LEFT]
        return DOWN if error > DEAD_BAND else UP if error < -DEAD_BAND else STAY


_Episode = _RobotEpisode | _TwoPlayerEpisode


def make_pettingzoo_pong() -> Any:
    """Return `pong_v3` on ale-py's ROM, without its AEC conversion wrappers, which halve its speed."""
    with warnings.catch_warnings(action="ignore", category=DeprecationWarning):
        from pettingzoo.atari import pong_v3

    return pong_v3.parallel_env(obs_type="ram", auto_rom_install_path=Path(ale_py.__file__).parent).unwrapped
