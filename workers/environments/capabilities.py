"""The values that the optional methods of `Environment` return."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from workers.arrays import Floats

Renderer = Callable[[Floats, Floats], NDArray[np.uint8]]
"""Draws one env after a step, as an image [height, width] or [height, width, channels].

Its arguments are the step's features and their sums over the episode so far, both [features, 1].
"""


class UiHints(NamedTuple):
    """How to present an environment to a person. None leaves the choice to the user interface."""

    action_names: Sequence[str]
    advice: str | None = None
    """Which behaviour deserves positive feedback."""
    steps_per_second: float | None = None
    credit_window: tuple[float, float] | None = None
    """The range of seconds from an action to the feedback on it, if people wait for its outcome."""


@dataclass(frozen=True)
class SourceTemplate:
    """A Python module that `evo export` copies, with some of its top-level definitions replaced."""

    module: str
    """Its dotted name."""
    constants: Mapping[str, object] = field(default_factory=dict)
    """New values by name, which are written as literals."""
    definitions: Mapping[str, str] = field(default_factory=dict)
    """New source code by name, for a function, a class or an assignment."""


@dataclass(frozen=True)
class ExportSpec:
    """The source of an environment's exported wrappers."""

    reward: SourceTemplate
    """Becomes reward.py. Export replaces its function `reward`."""
    view: SourceTemplate
    """Becomes view.py. Export sets its constant `TIMESTEP_SCALE`."""
    imports_plugin: bool = False
    """Whether reward.py imports the run's plug-in, if there is one."""
    plugin_features: tuple[str, ...] = ()
    """The plug-in's functions that compute features."""
    plugin_factory: str | None = None
    """The plug-in's class or function that builds the environment."""
