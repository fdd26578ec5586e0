"""Adapts the policy that a training function returns to evo's batched `Policy`."""

import inspect
from collections.abc import Callable
from typing import Any

import numpy as np

from workers.arrays import Floats
from workers.environments.actions import Actions
from workers.environments.interface import Environment, VectorEnv
from workers.learners.function.views import InvalidActionError, build_view, encode_action, read_action_masks
from workers.learners.interface import Policy
from workers.plugins import PluginError, locate_function

SinglePolicy = Callable[..., Any]
"""Maps one observation to one action, both in the environment's own spaces."""

MASKS_PARAMETER = "action_masks"
"""A policy that has this parameter also receives the allowed choices."""


def batch_policy(
    policy: SinglePolicy, environment: Environment, env: VectorEnv, *, epsilon: float, seed: int, origin: str
) -> Policy:
    """Return the epsilon-greedy `policy` for the slots of `env`. `origin` locates its training function."""
    view, rng = build_view(environment, env), np.random.default_rng(seed)
    spec, num_envs = environment.describe().action_spec, env.observations.shape[-1]
    takes_masks = _has_masks_parameter(policy)

    def act(observations: Floats, actions: Actions) -> None:
        masks = read_action_masks(view, spec) if takes_masks else None
        for slot in range(num_envs):
            options = {} if masks is None else {MASKS_PARAMETER: masks[:, slot]}
            action = policy(view.get_observation(slot), **options)
            try:
                actions[..., slot] = encode_action(view.action_space, action)
            except InvalidActionError as error:
                advice = " Return the action alone, as in predict(...)[0]." if type(action) is tuple else ""
                location = locate_function(policy) or origin
                raise PluginError(f"{location}: the policy's result {error}.{advice}") from None
        if np.any(is_random := rng.random(num_envs) < epsilon):
            random_actions = spec.sample_batch(rng, num_envs, masks=spec.get_masks(observations))
            actions[..., is_random] = random_actions[..., is_random]

    return act


def _has_masks_parameter(policy: SinglePolicy) -> bool:
    try:
        return MASKS_PARAMETER in inspect.signature(policy).parameters
    except ValueError:  # Compiled callables may have no signature.
        return False
