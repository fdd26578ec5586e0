"""The DQN workload in Stable-Baselines3, with fused Adam and a natively vectorised env."""

import numpy as np
import torch
from gymnasium.spaces import Box, Discrete
from stable_baselines3 import DQN
from stable_baselines3.common.logger import Logger
from stable_baselines3.common.vec_env import VecEnv

from scripts.benchmarks.peers import workload

SETTINGS = [(64,), (256,), (1024,)]
"""The number of envs."""


class BatchedEnv(VecEnv):
    def __init__(self, num_envs):
        super().__init__(
            num_envs, Box(-np.inf, np.inf, (workload.OBSERVATION_SIZE,)), Discrete(workload.ACTION_COUNT)
        )
        self.dones, self.infos = np.zeros(num_envs, bool), [{} for _ in range(num_envs)]

    def reset(self):
        self.observations = np.random.default_rng(0).random(
            (self.num_envs, workload.OBSERVATION_SIZE), np.float32
        )
        return self.observations

    def step_async(self, actions):
        self.observations, self.rewards = workload.step_env(np, self.observations, actions)

    def step_wait(self):
        return self.observations, self.rewards, self.dones, self.infos

    def get_attr(self, *_, **__):
        """The envs have no attributes, methods or wrappers of their own."""
        return [None] * self.num_envs

    set_attr = env_method = env_is_wrapped = close = get_attr


def build_trainer(spec, num_envs):
    if spec.double:
        raise SystemExit("Stable-Baselines3 has no double Q.")
    model = DQN(
        "MlpPolicy",
        BatchedEnv(num_envs),
        learning_rate=workload.LEARNING_RATE,
        buffer_size=workload.BUFFER_SIZE,
        learning_starts=0,
        batch_size=spec.batch,
        gamma=workload.DISCOUNT,
        train_freq=1,
        gradient_steps=num_envs // workload.STEPS_PER_UPDATE,
        target_update_interval=workload.TARGET_PERIOD * workload.STEPS_PER_UPDATE,
        exploration_initial_eps=workload.EPSILON,
        exploration_final_eps=workload.EPSILON,
        replay_buffer_kwargs={"handle_timeout_termination": False},
        policy_kwargs={"net_arch": list(spec.hidden), "optimizer_kwargs": {"fused": True}},
        device="cpu",
    )
    model.set_logger(Logger(None, []))

    def train():
        initial_steps = model.num_timesteps
        model.learn(
            workload.TARGET_PERIOD * workload.STEPS_PER_UPDATE, reset_num_timesteps=False, log_interval=None
        )
        return model.num_timesteps - initial_steps

    return train


if __name__ == "__main__":
    torch.set_num_threads(1)
    torch.set_flush_denormal(True)
    workload.print_best_rate(build_trainer, SETTINGS)
