"""Temporal-difference targets for Q-learning."""

import numpy as np

from workers.arrays import Floats
from workers.compilation import kernel


def compute_td_targets(
    rewards: Floats, discounts: Floats, next_values: Floats, selection_values: Floats
) -> Floats:
    """Return `rewards + discounts * next_values[argmax(selection_values)]`, [samples].

    `next_values` and `selection_values` are [action_count, samples]. In Q-learning they are the same array.
    In double Q-learning (van Hasselt et al. 2016), `selection_values` come from the online network.
    """
    max_values, targets = np.empty_like(rewards), np.empty_like(rewards)
    _fill_targets(rewards, discounts, next_values, selection_values, max_values, targets)
    return targets


@kernel
def _fill_targets(
    rewards: Floats,
    discounts: Floats,
    next_values: Floats,
    selection_values: Floats,
    max_values: Floats,
    targets: Floats,
) -> None:
    sample_count = len(rewards)
    for action in range(len(next_values)):
        for sample in range(sample_count):
            selection_value, next_value = selection_values[action, sample], next_values[action, sample]
            is_max = (action == 0) | (selection_value > max_values[sample])
            max_values[sample] = selection_value if is_max else max_values[sample]
            targets[sample] = next_value if is_max else targets[sample]
    for sample in range(sample_count):
        targets[sample] = rewards[sample] + discounts[sample] * targets[sample]
