"""The DQN workload in RLlib's `Learner` and uniform replay buffer, without dueling or gradient clipping.

evo's adapter drives them on the Pong simulator, which avoids Ray, `EnvRunner`s and a Python env.
"""

import torch

from scripts.benchmarks.peers import workload
from workers.formulas.evaluator import FormulaEvaluator
from workers.learners.rllib.settings import RLlibDQN
from workers.pong.environment import Pong

SETTINGS = [(4, 64), (16, 32)]
"""The number of envs, and the rollout length."""


def build_trainer(spec, num_envs, rollout_length):
    settings = RLlibDQN(
        **spec._asdict(),
        seats=num_envs,
        fragment=rollout_length,
        steps_per_update=workload.STEPS_PER_UPDATE,
        target_period=workload.TARGET_PERIOD,
        replay=workload.BUFFER_SIZE,
        n_steps=1,
        training={"dueling": False, "grad_clip": None},
    )
    description, env = Pong().describe(), Pong().open(["robot"] * num_envs, seed=0)
    reward = FormulaEvaluator("won - lost", description.features)
    learner = settings.start(description, env, reward, horizon=1_000_000, seed=0)

    def train():
        learner.train(learner.steps + 1)
        return settings.get_rollout_steps()

    return train


if __name__ == "__main__":
    torch.set_num_threads(1)
    torch.set_flush_denormal(True)
    workload.print_best_rate(build_trainer, SETTINGS)
