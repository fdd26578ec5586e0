"""The contract between environments and learners.

An *env slot* is one player that the learner controls, and `num_envs` counts them: a self-play env fills more.
Slots are the last axis of every array, so that loops over them vectorize.
"""

from abc import abstractmethod
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import ClassVar, NamedTuple, Protocol, Self

import numpy as np
from numpy.typing import NDArray

from workers.arrays import Floats, Ints, StateDict
from workers.environments.actions import Actions, ActionSpec
from workers.environments.capabilities import ExportSpec, Renderer, UiHints
from workers.plugins import Plugin
from workers.settings import Component

SELF = "self"
"""The opponent for self-play. An env with this opponent fills `Description.self_play_slots` slots."""

NO_OPPONENT = "none"
"""The only opponent of a single-agent environment."""

LEAGUE = "league"
"""A training opponent of any environment that has `SELF`: the frozen policies of earlier survivors."""

# Step types. As in Gymnasium's next-step autoreset, the step after an episode ends ignores its action and
# resets the env: its type is RESTARTED, its features are zero, and it is not a transition.
# The first step after `restore` is RESTARTED too if the episode could not be replayed. The step before it
# then has the type CONTINUES, and counts as TRUNCATED.
CONTINUES, TERMINATED, TRUNCATED, RESTARTED = range(4)

REPLAY_FAILED_KEY = "replay_failed"
"""In the state of a `repeatable` env whose `restore` did not reproduce the episodes, and restarted them."""

BUILT_IN_METRICS = ("steps", "capped")
"""The metrics of every environment: the episode length, and whether the evaluation truncated the episode."""

STACK_DEPTH = 4
FRAME_SIZE = 84


class VectorEnv(Protocol):
    """Envs that step together. Slot i belongs to env i; the other slots of each `SELF` env follow."""

    observations: Floats
    """The current observations, [observation_size, num_envs]. `step` overwrites them in place."""

    def step(self, actions: Actions, features: Floats, step_types: Ints, /) -> None:
        """Apply `actions`, and fill `features` [features, num_envs] and `step_types` [num_envs]."""

    def state(self) -> StateDict: ...

    def restore(self, state: StateDict) -> None: ...


def has_failed_replay(env: VectorEnv) -> bool:
    """Wrappers prefix the keys of the state that they wrap."""
    return any(key.rpartition(".")[-1] == REPLAY_FAILED_KEY for key in env.state())


class Clock(NamedTuple):
    """The feature that counts timesteps. It is added to the observation if the reward depends on it."""

    feature: str
    span: float
    """A typical value of the feature, which scales it in the observation."""


class Stack(NamedTuple):
    """A frame stack: the latest `STACK_DEPTH` grayscale frames as the channels of an image, oldest first."""

    size: int
    """The height and width of a frame."""
    packed_share: float = 1.0
    """The approximate compressed size of frames, as a fraction of their raw size. 1 if unknown."""

    @property
    def picture(self) -> tuple[int, int, int]:
        return self.size, self.size, STACK_DEPTH

    @property
    def entries(self) -> int:
        return self.size * self.size * STACK_DEPTH


@dataclass(frozen=True)
class Description:
    """An environment's spaces, features, metrics and opponents."""

    observation_size: int
    action_count: int
    idle_action: int
    """These two define a discrete action space, unless `actions` is set. Read `action_spec` instead."""
    features: Mapping[str, str]
    """Each feature's name and meaning, in the order of the rows that `VectorEnv.step` fills."""
    metrics: Mapping[str, str]
    """Each metric's name and formula over features, which is summed over the steps of an episode."""
    opponents: Sequence[str]
    clock: Clock | None = None
    picture: tuple[int, int, int] | None = None
    """Height, width and channels, if an observation is a flattened image with values from -1 to 1."""
    stack: Stack | None = None
    """Set if that image is a frame stack with the layout of `FrameStack`."""
    repeatable: bool = True
    """Whether the seed and the actions determine an episode. If not, `restore` restarts the episodes."""
    time_limit: int | None = None
    """The maximum number of steps in an episode."""
    seat_bytes: int = 0
    """The memory per env slot, if it is large enough to affect a resource estimate."""
    seat_state_bytes: int = 0
    """The checkpoint size per env slot, likewise."""
    actions: ActionSpec | None = None
    """The action space, if it has masks or is not discrete."""
    self_play_slots: int = 2
    """The number of env slots that an env with the opponent `SELF` fills: one per agent."""

    @property
    def action_spec(self) -> ActionSpec:
        return self.actions or ActionSpec.discrete(self.action_count, self.idle_action)

    def count_slots(self, opponents: Sequence[str]) -> int:
        """Return `num_envs` for one env per entry of `opponents`."""
        return len(opponents) + (self.self_play_slots - 1) * opponents.count(SELF)

    @property
    def metric_names(self) -> list[str]:
        return [*self.metrics, *BUILT_IN_METRICS]


class SimulatorPair(NamedTuple):
    """A simulator, and the reference environment that `evo verify` compares it with."""

    simulator: "Environment"
    reference: "Environment"
    max_episode_steps: int
    """The longest episode that the reference environment supports."""


class Environment(Component):
    """An environment's settings. A subclass defines `describe` and `open`; the other methods are optional.

    The optional capabilities are methods with verb names, so that no field of a subclass shadows one.
    """

    USES_CLASS_DEFAULTS: ClassVar[bool] = False
    """Whether omitted `learner`, `search` and `finals` keys keep their class defaults, and are not chosen."""

    @abstractmethod
    def describe(self) -> Description: ...

    @abstractmethod
    def open(self, opponents: Sequence[str], seed: int) -> VectorEnv:
        """Start one env per entry of `opponents`. Env i's randomness depends only on `seed` and i."""

    def with_plugin(self, plugin: Plugin | None) -> Self:
        """Return settings that carry the config's plug-in to workers, if they need it. Executes nothing."""
        return self

    def with_space_info(self) -> Self:
        """Return settings that record whatever only a running env can tell, or raise `SettingError`."""
        return self

    def check_random_play(self) -> Self:
        """Return settings that record what a short random rollout shows, or raise if training would fail."""
        return self

    def without_masks(self) -> Self:
        """Return settings that neither observe nor apply action masks, if the environment allows that."""
        return self

    def get_static_description(self) -> Description | None:
        """Return `describe()`, or None if that would start an env or execute a plug-in."""
        return self.describe()

    def get_ui_hints(self) -> UiHints:
        return UiHints([f"action {index}" for index in range(self.describe().action_spec.discrete_count)])

    def open_rendered(self, opponent: str, seed: int) -> tuple[VectorEnv, Renderer]:
        """Start one env that can be drawn. By default it needs a method `render(env_index) -> image`."""
        env = self.open([opponent], seed)
        _render_first_env(env)  # Fail now rather than at the first step.
        return env, lambda _features, _episode_totals: _render_first_env(env)

    def get_simulator_pair(self) -> SimulatorPair | None:
        """Return the environments that `evo verify` compares, if this one has a simulator."""
        return None

    def get_export_spec(self, *, self_play: bool) -> ExportSpec | None:
        """Return the wrappers to export, if any, for a run that trained with or without `self_play`."""
        return None


def _render_first_env(env: VectorEnv) -> NDArray[np.uint8]:
    image = env.render(0) if hasattr(env, "render") else None
    if not isinstance(image, np.ndarray):
        raise TypeError(f"render() must return an array, not {type(image).__name__}")
    return image
