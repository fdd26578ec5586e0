"""A single Pong env with PettingZoo's parallel API."""

import secrets
from collections.abc import Mapping
from typing import Any, ClassVar, TypeVar

import numpy as np
from gymnasium.spaces import Box, Discrete
from pettingzoo import ParallelEnv

from workers.arrays import Floats
from workers.environments.interface import SELF, TRUNCATED, VectorEnv
from workers.pong.environment import Pong
from workers.pong.names import ACTIONS, FEATURES, OBSERVATIONS, check_opponent
from workers.pong.observations import OBSERVATION_LIMIT
from workers.seeds import derive_seed

Value = TypeVar("Value")
ByAgent = dict[str, Value]
Info = dict[str, float]

# The right and the left paddle, named as in PettingZoo's own Pong.
AGENTS = ("first_0", "second_0")


class ParallelPong(ParallelEnv):  # type: ignore[misc]
    """The reward is `won - lost`. An agent's info maps feature names to values, for custom rewards."""

    metadata: ClassVar[dict[str, Any]] = {"name": "evo_pong_v0", "render_modes": []}
    render_mode = None

    def __init__(self, settings: Pong, opponent: str, max_cycles: int) -> None:
        check_opponent(opponent)
        if max_cycles < 1:
            raise ValueError(f"max_cycles must be at least 1, not {max_cycles}.")
        self.max_cycles = max_cycles
        self.possible_agents = list(AGENTS if opponent == SELF else AGENTS[:1])
        self.agents: list[str] = []
        self.observation_spaces = {
            agent: Box(-OBSERVATION_LIMIT, OBSERVATION_LIMIT, (len(OBSERVATIONS),))
            for agent in self.possible_agents
        }
        self.action_spaces: ByAgent[Discrete[np.int64]] = {
            agent: Discrete(len(ACTIONS)) for agent in self.possible_agents
        }
        self._settings, self._opponent = settings, opponent
        self._next_seed = secrets.randbits(63)
        self._vector_env: VectorEnv
        self._step_count = 0

    def observation_space(self, agent: str) -> Box:
        return self.observation_spaces[agent]

    def action_space(self, agent: str) -> "Discrete[np.int64]":
        return self.action_spaces[agent]

    def reset(
        self, seed: int | None = None, options: Mapping[str, Any] | None = None
    ) -> tuple[ByAgent[Floats], ByAgent[Info]]:
        """Start an episode as `Pong.open` does with `seed`. The default is derived from the previous seed."""
        seed = self._next_seed if seed is None else int(seed)
        self._next_seed = derive_seed("after", seed)
        self._vector_env = self._settings.open([self._opponent], seed)
        self._step_count = 0
        self.agents = list(self.possible_agents)
        return self._get_observations(), {agent: dict.fromkeys(FEATURES, 0.0) for agent in self.agents}

    def step(
        self, actions: Mapping[str, int]
    ) -> tuple[ByAgent[Floats], ByAgent[float], ByAgent[bool], ByAgent[bool], ByAgent[Info]]:
        if not self.agents:
            raise RuntimeError("No episode is in progress: call reset() first.")
        features = np.empty((len(FEATURES), len(self.agents)), np.float32)
        step_types = np.empty(len(self.agents), np.int32)
        self._vector_env.step(
            np.array([self._validate_action(actions, agent) for agent in self.agents], np.int32),
            features,
            step_types,
        )
        self._step_count += 1

        observations = self._get_observations()
        infos = {
            agent: dict(zip(FEATURES, features[:, slot].tolist(), strict=True))
            for slot, agent in enumerate(self.agents)
        }
        rewards = {agent: info["won"] - info["lost"] for agent, info in infos.items()}
        terminated = TRUNCATED in step_types
        truncated = not terminated and self._step_count >= self.max_cycles
        terminations, truncations = (
            dict.fromkeys(self.agents, terminated),
            dict.fromkeys(self.agents, truncated),
        )
        if terminated or truncated:
            self.agents = []
        return observations, rewards, terminations, truncations, infos

    def _validate_action(self, actions: Mapping[str, int], agent: str) -> int:
        action = actions.get(agent)
        if action is None or action not in self.action_spaces[agent]:
            raise ValueError(f"The action of {agent} must be 0 (stay), 1 (up) or 2 (down), not {action!r}.")
        return action

    def _get_observations(self) -> ByAgent[Floats]:
        return {
            agent: self._vector_env.observations[:, slot].copy() for slot, agent in enumerate(self.agents)
        }
