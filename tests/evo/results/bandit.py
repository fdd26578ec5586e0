"""A one-step environment whose reward is the action plus seeded noise, and a learner that copies a weight."""

from typing import Literal

import gymnasium
import numpy as np

from workers.learners.interface import Algorithm


class NoisyBandit(gymnasium.Env):
    observation_space = gymnasium.spaces.Box(-1, 1, (1,))
    action_space = gymnasium.spaces.Discrete(10)

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        return np.zeros(1, np.float32), {}

    def step(self, action):
        noise = self.np_random.integers(8) / 8
        return np.zeros(1, np.float32), action + noise, True, False, {}


class WeightCopier(Algorithm):
    """Its action is the reward of a step whose features are all 1, plus `bonus`."""

    name: Literal["copier"] = "copier"
    bonus: int = 0

    def seat_count(self):
        return 1

    def state_bytes(self, description):
        return 100

    def weight_bytes(self, description):
        return 100

    def start(self, description, games, reward, *, horizon, seed):
        return Learner(
            reward(np.ones((1, len(description.features), 1), np.float32))[0, 0] + self.bonus, seed
        )

    def policy(self, description, weights, *, seats, randomness, seed):
        return lambda observations, actions: actions.fill(weights["action"][0])


class Learner:
    def __init__(self, action, seed):
        self.steps, self.action, self.seed = 0, int(action), seed

    def train(self, until):
        self.steps = until

    def weights(self):
        return {"action": np.array([self.action]), "seed": np.array([self.seed], np.uint64)}

    def state(self):
        return {"steps": np.array([self.steps])}

    def restore(self, state):
        self.steps = int(state["steps"][0])
