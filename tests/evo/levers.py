"""A plug-in with hand-computable results: a three-armed bandit, and a learner that tries every arm."""

from typing import Literal

import numpy as np
from gymnasium.spaces import Box, Discrete
from pettingzoo import ParallelEnv

from workers.learners.interface import Algorithm, DivergedError


class Levers(ParallelEnv):
    """One step. An agent's reward is ten times its own action, plus the other agent's action."""

    def __init__(self, players=2):
        self.possible_agents = ["first", "second"][:players]

    def observation_space(self, agent):
        return Box(-1, 1, (1,))

    def action_space(self, agent):
        return Discrete(3)

    def reset(self, seed=None, options=None):
        self.agents = list(self.possible_agents)
        return dict.fromkeys(self.agents, np.zeros(1, np.float32)), {}

    def step(self, actions):
        observations, _ = self.reset()
        self.agents = []
        rewards = {agent: 9 * lever + sum(actions.values()) for agent, lever in actions.items()}
        return observations, rewards, dict.fromkeys(actions, True), dict.fromkeys(actions, False), {}


def always_two(observation, random):
    return 2


class Greedy(Algorithm):
    """Takes the action with the highest reward; of equals, the lowest. It diverges on a reward over 100."""

    name: Literal["greedy"] = "greedy"

    def seat_count(self):
        return 2

    def state_bytes(self, description):
        return 100

    def weight_bytes(self, description):
        return 100

    def start(self, description, env, reward, *, horizon, seed):
        return GreedyLearner(description, env, reward)

    def policy(self, description, weights, *, seats, randomness, seed):
        def act(observations, actions):
            assert observations.shape == (description.observation_size, seats)
            assert weights["observation_size"][0] == description.observation_size
            actions[:] = weights["action_rewards"].argmax()

        return act


class GreedyLearner:
    def __init__(self, description, env, reward):
        self.steps, self.action_rewards = 0, np.zeros(3)
        self.observation_size = np.array([description.observation_size])
        features = np.zeros((1, len(description.features), 2), np.float32)
        for lever in range(3):
            # The step after a termination only resets the environment.
            for step_features in (features[0], features[0].copy()):
                env.step(np.full(2, lever, np.int32), step_features, np.zeros(2, np.int32))
            self.action_rewards[lever] = reward(features)[0, 0]

    def train(self, until):
        if self.action_rewards.max() > 100:
            raise DivergedError("a reward exceeds 100")
        self.steps = until

    def weights(self):
        return {"action_rewards": self.action_rewards, "observation_size": self.observation_size}

    def state(self):
        return {"steps": np.array([self.steps])}

    def restore(self, state):
        self.steps = int(state["steps"][0])
