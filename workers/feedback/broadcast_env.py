"""One environment shared by many trials."""

import numpy as np

from workers.arrays import Floats, Ints, StateDict
from workers.environments.interface import VectorEnv


class BroadcastVectorEnv:
    """A `VectorEnv` whose slots all mirror one single-slot `env`. Only the first slot's action is used."""

    def __init__(self, env: VectorEnv, num_envs: int) -> None:
        self._env = env
        self.observations: Floats = np.broadcast_to(env.observations, (len(env.observations), num_envs))

    def step(self, actions: Ints, features: Floats, step_types: Ints) -> None:
        env_features = features[:, :1].copy()
        self._env.step(actions[:1], env_features, step_types[:1])
        features[...], step_types[...] = env_features, step_types[0]

    def state(self) -> StateDict:
        return self._env.state()

    def restore(self, state: StateDict) -> None:
        self._env.restore(state)
