"""Generalised advantage estimation (Schulman et al. 2016)."""

import numpy as np

from workers.arrays import Floats, Ints
from workers.compilation import kernel
from workers.environments.interface import CONTINUES, RESTARTED, TERMINATED


def compute_advantages(
    rewards: Floats, values: Floats, step_types: Ints, *, discount: float, gae_lambda: float
) -> Floats:
    """Return the advantages [steps, num_envs]. `values` [steps + 1, num_envs] follow the observations.

    The observation after a TRUNCATED step is the episode's last, so its value is the bootstrap. A RESTARTED
    step is not a transition, and its advantage is 0.
    """
    advantages = np.empty_like(rewards)
    _fill_advantages(rewards, values, step_types, float(discount), float(gae_lambda), advantages)
    return advantages


@kernel
def _fill_advantages(
    rewards: Floats, values: Floats, step_types: Ints, discount: float, gae_lambda: float, advantages: Floats
) -> None:
    step_count, num_envs = rewards.shape
    for step in range(step_count - 1, -1, -1):
        for slot in range(num_envs):
            step_type = step_types[step, slot]
            next_value = 0.0 if step_type == TERMINATED else values[step + 1, slot]
            advantage = rewards[step, slot] + discount * next_value - values[step, slot]
            if step_type == CONTINUES and step + 1 < step_count:
                advantage += discount * gae_lambda * advantages[step + 1, slot]
            advantages[step, slot] = 0.0 if step_type == RESTARTED else advantage
