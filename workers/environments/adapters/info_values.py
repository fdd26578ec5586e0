"""Reads features from a step's `info`, in which a key may be nested or absent."""

import reprlib
from collections.abc import Iterator, Mapping
from typing import Any

import numpy as np


def find_info_value(info: Any, path: str) -> Any:
    """Return the value at `path`, or None. Dots separate keys or indices, unless a key contains them."""
    if isinstance(info, Mapping):
        if path in info:
            return info[path]
        key, _, rest = path.partition(".")
        child = info.get(key) if rest else None
    else:
        key, _, rest = path.partition(".")
        is_sequence = isinstance(info, list | tuple) or np.ndim(info) > 0
        child = info[int(key)] if is_sequence and key.isdecimal() and int(key) < len(info) else None
    return find_info_value(child, rest) if rest and child is not None else child


def read_info_value(info: Mapping[str, Any], path: str) -> float:
    """Return the number at `path`, or 0 if it is absent. Raise `ValueError` if it is not one number."""
    value = info[path] if path in info else find_info_value(info, path)
    try:
        return 0.0 if value is None else float(value.item() if isinstance(value, np.ndarray) else value)
    except (TypeError, ValueError):
        message = f'"{path}" in a step\'s info is {reprlib.repr(value)}, and a feature must be one number.'
        if isinstance(value, Mapping | list | tuple | np.ndarray):
            key = next(iter(value), "key") if isinstance(value, Mapping) else 0
            message += f" Select one, as in {{name: {path}.{key}}}."
        raise ValueError(message) from None


def iterate_info_paths(info: Mapping[Any, Any], prefix: str = "") -> Iterator[str]:
    """Yield the dotted path of every value that is not itself a mapping."""
    for key, value in info.items():
        if isinstance(value, Mapping):
            yield from iterate_info_paths(value, f"{prefix}{key}.")
        else:
            yield f"{prefix}{key}"
