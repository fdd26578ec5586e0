"""The properties of an external environment that a run stores as `environment.layout`."""

from typing import TYPE_CHECKING, Annotated, Any, NamedTuple

from pydantic import Field

from workers.environments.adapters.action_space import MAX_ACTIONS, ActionSpaceInfo, inspect_action_space
from workers.environments.interface import SELF
from workers.settings import Count, Flag, Integer, SettingError, Settings

if TYPE_CHECKING:
    from gymnasium import Space

SPACE_INFO_VERSION = 2


class OneHot(NamedTuple):
    """The encoding of a `Discrete` value in the flat observation."""

    size: int
    first_value: int


class SpaceInfo(Settings):
    """The properties that are known only after starting an environment."""

    observation_size: Count
    """The size of a flat observation."""

    action_count: Annotated[Count, Field(le=MAX_ACTIONS)]
    """The action space's `Discrete.n`, or else the number of its choices or dimensions."""

    first_action: Integer
    """The action space's `Discrete.start`."""

    time_limit: Count | None
    """The maximum number of steps in an episode, if the environment declares one."""

    opponents: tuple[str, ...]
    """The supported opponents."""

    picture: tuple[Count, Count, Count] | None = None
    """Height, width and channels, if observations are uint8 images."""

    one_hot: dict[str, OneHot] = Field(default_factory=dict)
    """The named observation entries whose features are decoded `Discrete` values."""

    version: Annotated[Count, Field(le=SPACE_INFO_VERSION)] = 1
    """Version 1 (evo 0.3.0) detected fewer episode limits, and encoded text in the charset's own order."""

    action_space: ActionSpaceInfo | None = None
    """The action space, unless it is `Discrete`."""

    has_masks: Flag | None = False
    """Whether the environment gives action masks. None if evo took no steps to find out."""

    reward_size: Count = 1
    """The number of components of the environment's reward."""

    self_play_slots: Count = 2
    """The number of agents that the learner controls under the opponent `self`."""

    repeatable: Flag | None = None
    """Whether replaying random play gave the same episodes. None until that has been tried."""

    @property
    def applies_masks(self) -> bool:
        return self.has_masks is not False

    def get_action_space(self) -> ActionSpaceInfo:
        low, high = self.first_action, self.first_action + self.action_count - 1
        return self.action_space or ActionSpaceInfo(
            kind="discrete", shape=(), dtype="int64", low=(low,), high=(high,)
        )

    @property
    def sorts_charset(self) -> bool:
        return self.version > 1

    def matches(self, current: "SpaceInfo") -> bool:
        """Return whether `current` describes the same environment as this stored record."""
        ignored = {"one_hot", "version", "repeatable", "has_masks", "reward_size"}
        if self.version == 1:
            ignored |= {name for name in ("picture", "time_limit") if getattr(self, name) is None}
            if current.self_play_slots > 2:  # Version 1 had self-play for two agents only.
                opponents = tuple(name for name in current.opponents if name != SELF)
                current = current.model_copy(update={"opponents": opponents, "self_play_slots": 2})
        return self.model_dump(exclude=ignored) == current.model_dump(exclude=ignored)


def build_space_info(
    observation_space: "Space[Any]",
    action_space: "Space[Any]",
    time_limit: int | None,
    opponents: tuple[str, ...],
) -> SpaceInfo:
    from gymnasium.spaces import flatdim

    from workers.environments.adapters.flattening import list_encoded_leaves

    actions = inspect_action_space(action_space)
    is_discrete = actions.kind == "discrete"
    leaves = list_encoded_leaves(observation_space)
    if not (leaves and all(leaf.space.is_np_flattenable for leaf in leaves)):
        raise SettingError(
            f"its observations, {observation_space}, do not flatten to a fixed size. "
            "Convert them to a Box with a wrapper in a plug-in."
        )
    return SpaceInfo(
        observation_size=sum(int(flatdim(leaf.space)) for leaf in leaves),
        action_count=actions.build_spec().output_size,
        first_action=int(actions.get_bounds()[0][0]) if is_discrete else 0,
        action_space=None if is_discrete else actions,
        has_masks=False if actions.kind == "box" else None,
        time_limit=time_limit,
        opponents=opponents,
        picture=_get_image_shape(observation_space),
        version=SPACE_INFO_VERSION,
    )


def _get_image_shape(space: "Space[Any]") -> tuple[int, int, int] | None:
    if space.dtype != "uint8" or len(space.shape or ()) not in (2, 3):
        return None
    height, width, channels, *_ = (*(space.shape or ()), 1)
    return height, width, channels
