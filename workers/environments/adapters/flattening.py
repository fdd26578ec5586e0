"""How an observation space maps to a flat vector.

The order and encoding are those of `gymnasium.spaces.flatten`, except for text, where that function depends
on the hash seed of the process and raises on any character outside the charset.
"""

from collections.abc import Iterator, Sequence
from functools import reduce
from operator import getitem
from typing import Any, NamedTuple

import numpy as np
from gymnasium import Space, spaces
from numpy.typing import NDArray

from workers.arrays import Floats

KeyPath = tuple[Any, ...]


class Leaf(NamedTuple):
    """A subspace that is neither a `Dict` nor a `Tuple`."""

    path: KeyPath
    space: Space[Any]
    is_reordered: bool
    """Whether Gymnasium's sorting of `Dict` keys may have moved it from its declared position."""


def iterate_leaves(space: Space[Any], path: KeyPath = (), *, is_reordered: bool = False) -> Iterator[Leaf]:
    if isinstance(space, spaces.Dict):
        is_reordered |= len(space) > 1 and _is_sorted(list(space))
        for key, subspace in space.items():
            yield from iterate_leaves(subspace, (*path, key), is_reordered=is_reordered)
    elif isinstance(space, spaces.Tuple):
        for index, subspace in enumerate(space):
            yield from iterate_leaves(subspace, (*path, index), is_reordered=is_reordered)
    else:
        yield Leaf(path, space, is_reordered)


def is_text(space: Space[Any]) -> bool:
    return space.dtype is not None and space.dtype.kind == "U"


def is_encoded(space: Space[Any]) -> bool:
    """A custom string space, such as MiniGrid's mission, has no charset or length and gets no entries."""
    return isinstance(space, spaces.Text) or not is_text(space)


def list_encoded_leaves(space: Space[Any]) -> list[Leaf]:
    return [leaf for leaf in iterate_leaves(space) if is_encoded(leaf.space)]


def compute_bounds(leaves: Sequence[Leaf]) -> tuple[NDArray[Any], NDArray[Any]]:
    boxes: list[Any] = [spaces.flatten_space(leaf.space) for leaf in leaves]
    return np.concatenate([box.low for box in boxes]), np.concatenate([box.high for box in boxes])


def flatten_observations(
    leaves: Sequence[Leaf], observations: Sequence[Any], *, sort_charset: bool
) -> Floats:
    """Return the flat observations, [len(observations), observation_size]."""
    parts = []
    for path, space, _ in leaves:
        values = [reduce(getitem, path, observation) for observation in observations]
        if isinstance(space, spaces.Box):
            parts.append(np.array([np.asarray(value, space.dtype).ravel() for value in values]))
        else:
            parts.append(np.array([_flatten_leaf(space, value, sort_charset) for value in values]))
    return np.concatenate(parts, axis=1, dtype=np.float32)


def _flatten_leaf(space: Space[Any], value: Any, sort_charset: bool) -> Any:
    if not isinstance(space, spaces.Text):
        return spaces.flatten(space, value)
    charset = sorted(space.character_set) if sort_charset else space.character_list
    codes, padding = {character: code for code, character in enumerate(charset)}, len(space.character_set)
    encoded = [codes.get(character, padding) for character in value[: space.max_length]]
    return np.array(encoded + [padding] * (space.max_length - len(encoded)), np.int32)


def _is_sorted(keys: list[Any]) -> bool:
    try:
        return keys == sorted(keys)
    except TypeError:  # Gymnasium keeps incomparable keys in insertion order.
        return False
