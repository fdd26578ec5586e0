"""Array types shared by environments, learners and jobs."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

Floats = NDArray[np.float32]
Ints = NDArray[np.int32]

StateDict = dict[str, NDArray[Any]]
"""Named contiguous arrays, as safetensors stores them: weights, or a checkpoint to resume from."""


def flatten_state(**parts: StateDict) -> StateDict:
    """Merge the states of several parts into one, with keys of the form `part.name`."""
    return {f"{part}.{name}": array for part, state in parts.items() for name, array in state.items()}


def get_substate(state: StateDict, part: str) -> StateDict:
    """Return the state of one `part` of a flattened state."""
    prefix = f"{part}."
    return {name.removeprefix(prefix): array for name, array in state.items() if name.startswith(prefix)}
