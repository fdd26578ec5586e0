"""The baseline policies, which are not trained."""

import numpy as np

from workers.arrays import Floats
from workers.environments.actions import Actions
from workers.environments.interface import Description
from workers.jobs.evaluation import EVAL_EPSILON
from workers.learners.interface import Policy

BASELINES = {"idle": EVAL_EPSILON, "random": 1.0}
"""Each baseline's probability of a random action. Otherwise it takes the no-op action."""


def build_baseline_policy(description: Description, name: str, num_envs: int, seed: int) -> Policy:
    """Return the baseline `name`. Where a mask forbids the no-op, it takes a random allowed action."""
    spec, epsilon, rng = description.action_spec, BASELINES[name], np.random.default_rng(seed)
    noop_actions = spec.allocate_batch(num_envs)

    def act_unmasked_discrete(observations: Floats, actions: Actions) -> None:
        # A sample below epsilon, divided by epsilon, is uniform again, so it also selects the action.
        samples = rng.random(num_envs) / epsilon
        actions[:] = np.where(samples < 1, samples * spec.discrete_count, noop_actions)

    def act(observations: Floats, actions: Actions) -> None:
        masks = spec.get_masks(observations)
        takes_noop = rng.random(num_envs) >= epsilon
        if masks is not None:
            noop_rows = np.cumsum((0, *spec.sizes[:-1])) + np.array(spec.noop, int)
            takes_noop = takes_noop & masks[noop_rows].reshape(actions.shape)
        actions[...] = np.where(takes_noop, noop_actions, spec.sample_batch(rng, num_envs, masks=masks))

    return act_unmasked_discrete if spec.kind == "discrete" and spec.mask_offset is None else act
