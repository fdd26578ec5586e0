"""Adds the timestep to the observation if the reward depends on it, which keeps the reward Markovian."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from workers.arrays import Floats, Ints, StateDict, flatten_state, get_substate
from workers.environments.actions import Actions
from workers.environments.interface import Clock, Description, Environment, VectorEnv
from workers.formulas.parsing import parse


def uses_timestep(description: Description, reward: str) -> bool:
    return description.clock is not None and description.clock.feature in parse(reward).names


def wrap_for_reward(environment: Environment, reward: str) -> Environment:
    """Return `environment` as a learner that trains on `reward` observes it."""
    description = environment.describe()
    if description.clock and uses_timestep(description, reward):
        return TimeAwareObservation(inner=environment, clock=description.clock)
    return environment


class TimeAwareObservation(Environment):
    """Appends `2t / (t + clock.span)`, which is in [0, 2), to each observation."""

    inner: Environment
    clock: Clock

    def describe(self) -> Description:
        description = self.inner.describe()
        return replace(description, observation_size=description.observation_size + 1)

    def open(self, opponents: Sequence[str], seed: int) -> VectorEnv:
        feature_row = list(self.inner.describe().features).index(self.clock.feature)
        return _TimeAwareVectorEnv(self.inner.open(opponents, seed), feature_row, self.clock.span)


class _TimeAwareVectorEnv:
    def __init__(self, env: VectorEnv, feature_row: int, timestep_scale: float) -> None:
        self._env, self._feature_row, self._timestep_scale = env, feature_row, np.float32(timestep_scale)
        self.observations: Floats = np.vstack([env.observations, np.zeros_like(env.observations[:1])])
        self._inner_rows, self._timestep_row = self.observations[:-1], self.observations[-1]

    def step(self, actions: Actions, features: Floats, step_types: Ints) -> None:
        self._env.step(actions, features, step_types)
        self._inner_rows[...] = self._env.observations
        timesteps = features[self._feature_row]
        np.divide(timesteps + timesteps, timesteps + self._timestep_scale, out=self._timestep_row)

    def state(self) -> StateDict:
        return {"observations": self.observations.copy(), **flatten_state(games=self._env.state())}

    def restore(self, state: StateDict) -> None:
        self._env.restore(get_substate(state, "games"))
        self.observations[...] = state["observations"]
