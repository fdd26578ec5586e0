"""Reads the action masks of external environments, and keeps masked actions from reaching them."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from workers.arrays import Floats
from workers.compilation import kernel
from workers.environments.actions import Actions, ActionSpec

MASK_KEY = "action_mask"


def find_mask(observation: Any, info: Mapping[str, Any]) -> Any:
    """Return the mask in a `Dict` observation or in `info`, or None."""
    if isinstance(observation, Mapping) and MASK_KEY in observation:
        return observation[MASK_KEY]
    return info.get(MASK_KEY)


def flatten_mask(mask: Any, spec: ActionSpec) -> NDArray[np.bool_]:
    """Return whether each choice of each dimension is allowed. `mask` None allows all of them."""
    choice_count = sum(spec.sizes)
    if mask is None:
        return np.ones(choice_count, np.bool_)
    values = _flatten_nested(mask)
    if spec.kind == "multi_binary" and len(values) == spec.dimension_count:
        # As in `MultiBinary.sample`, 0 and 1 fix the bit, and 2 allows both values.
        return np.stack([values != 1, values != 0], axis=1).ravel()
    if len(values) != choice_count:
        raise ValueError(f"an action mask has {len(values)} entries, but there are {choice_count} choices.")
    return values > 0


def _flatten_nested(mask: Any) -> NDArray[Any]:
    """Gymnasium's mask for `MultiDiscrete` is a tuple of arrays that may differ in length."""
    if isinstance(mask, list | tuple) and mask and not np.isscalar(mask[0]):
        return np.concatenate([_flatten_nested(part) for part in mask])
    return np.ravel(mask)


class ActionMasks:
    """The current masks of all env slots."""

    def __init__(self, spec: ActionSpec, values: Floats) -> None:
        """`values` [sum(spec.sizes), num_envs] receives 1 for each allowed choice and 0 for the others."""
        self._spec, self._sizes, self.values = spec, np.array(spec.sizes, np.int64), values

    def update_values(self, masks: Sequence[Any]) -> None:
        self.values.T[...] = [flatten_mask(mask, self._spec) for mask in masks]
        _allow_empty_dimensions(self.values, self._sizes)

    def replace_masked_actions(self, actions: Actions) -> Actions:
        """Return a copy of `actions` in which each masked choice is the lowest allowed one."""
        allowed_actions = np.array(actions, np.int32, order="C")
        _replace_masked_choices(self.values, self._sizes, allowed_actions.reshape(len(self._sizes), -1))
        return allowed_actions


@kernel
def _allow_empty_dimensions(masks: Floats, sizes: NDArray[np.int64]) -> None:
    """Allow every choice where none is allowed, as in a terminal state: a policy needs at least one."""
    for slot in range(masks.shape[1]):
        start = 0
        for size in sizes:
            allowed_count = 0.0
            for row in range(start, start + size):
                allowed_count += masks[row, slot]
            if allowed_count == 0:
                for row in range(start, start + size):
                    masks[row, slot] = 1
            start += size


@kernel
def _replace_masked_choices(masks: Floats, sizes: NDArray[np.int64], actions: Actions) -> None:
    for slot in range(masks.shape[1]):
        start = 0
        for dimension, size in enumerate(sizes):
            choice = actions[dimension, slot]
            if not 0 <= choice < size or masks[start + choice, slot] == 0:
                choice = 0
                while choice < size - 1 and masks[start + choice, slot] == 0:
                    choice += 1
                actions[dimension, slot] = choice
            start += size
