"""The settings that Gymnasium and PettingZoo environments share. Parsing them starts no environment."""

import contextlib
import copy
import os
from abc import abstractmethod
from collections.abc import Sequence
from importlib import import_module
from typing import Annotated, Any, ClassVar, Self, cast

from pydantic import Field, JsonValue, model_validator

from workers.environments.adapters.episode_limits import DEFAULT_TIME_LIMIT
from workers.environments.adapters.export import build_pixel_view_template, build_reward_template
from workers.environments.adapters.feature_spec import DEFAULT_METRICS, FeatureSpec, InfoPath
from workers.environments.adapters.field_types import (
    Action,
    InfoKeys,
    Name,
    NamedFormulas,
    NamedIndices,
    Names,
)
from workers.environments.adapters.interface import MAX_NAMES, RANDOM, EnvAdapter
from workers.environments.adapters.space_info import SpaceInfo
from workers.environments.capabilities import ExportSpec, Renderer, SourceTemplate, UiHints
from workers.environments.interface import FRAME_SIZE, Clock, Description, Environment, Stack, VectorEnv
from workers.environments.templates import VIEW_TEMPLATE
from workers.plugins import Plugin
from workers.settings import Count, Flag, SettingError

MAX_NUMBERED_ENTRIES = 32
"""Without `observations`, at most this many observation entries become the features x0, x1 and so on."""


class ExternalEnvironment(Environment):
    ADAPTER_MODULE: ClassVar[str]

    name: str
    """The library that the environment was written for."""

    id: Annotated[str, Field(min_length=1)] | None = None
    """The environment's id in that library."""

    make: Name | None = None
    """Instead of `id`, the plug-in's class or function that builds the environment."""

    kwargs: dict[str, JsonValue] = Field(default_factory=dict)
    """The constructor's keyword arguments."""

    time_limit: Annotated[Count, Field(le=10_000_000)] | None = None
    """The maximum number of steps in an episode. By default the environment's own limit, or else 1,000."""

    idle_action: Action | None = None
    """The no-op action of the `idle` baseline, in the environment's units. By default the lowest, or 0."""

    scale: Flag = True
    """Whether to normalize bounded observation entries to [-1, 1]. Features keep the environment's units."""

    pixels: Flag = False
    """Whether to convert image observations to stacks of small grayscale frames."""

    frame_size: Annotated[Count, Field(ge=36, le=256)] = FRAME_SIZE
    """The height and width of those frames. The Nature CNN needs at least 36."""

    observations: NamedIndices | None = None
    """Observation entries that are features: `Dict` keys, names in order, or names with flat indices."""

    info: InfoKeys = ()
    """Values of a step's `info` that are features: keys, or names with dotted paths. An absent one is 0."""

    functions: Names = ()
    """The plug-in's functions that each compute one feature from a `Step`."""

    features: NamedFormulas = Field(default_factory=dict)
    """Additional features, each a formula over those before it."""

    metrics: NamedFormulas = Field(default_factory=dict)
    """Additional metrics, each a formula over features that is summed over an episode."""

    repeatable: Flag = True
    """False declares that the environment is not deterministic, and skips the random play before a run."""

    layout: SpaceInfo | None = None
    """Filled in by evo and stored in the run, so that reading a run does not start the environment."""

    _plugin: Plugin | None = None

    @model_validator(mode="after")
    def _validate_source(self) -> Self:
        if (self.id is None) == (self.make is None):
            raise ValueError("give either id, or make with the name of a plug-in's class or function.")
        return self

    @abstractmethod
    def make_adapter(self, slots: Sequence[int], opponent: str) -> EnvAdapter:
        """Build one env, in which the learner controls `slots`."""

    @abstractmethod
    def _make_registered_env(self, kwargs: dict[str, Any]) -> Any:
        """Build the environment that `id` names."""

    @abstractmethod
    def _format_env_factory(self) -> list[str]:
        """Return the statements that build the environment in an export."""

    def _get_agent_name(self) -> str | None:
        return None

    def preload(self) -> None:
        import_module("workers.environments.adapters.vector_env")
        import_module(self.ADAPTER_MODULE)
        if self._plugin:
            self._plugin.load()

    def describe(self) -> Description:
        space_info, stack = self.get_space_info(), Stack(self.frame_size) if self.pixels else None
        mask_offset = space_info.observation_size if self._observes_masks() else None
        actions = space_info.get_action_space().build_spec(self.idle_action, mask_offset)
        mask_count = sum(actions.sizes) if self._observes_masks() else 0
        return Description(
            observation_size=stack.entries if stack else space_info.observation_size + mask_count,
            action_count=space_info.action_count,
            idle_action=int(actions.noop[0]) if actions.kind == "discrete" else 0,
            actions=actions if space_info.action_space or mask_count else None,
            self_play_slots=space_info.self_play_slots,
            features=self._build_feature_spec().describe_features(),
            metrics=DEFAULT_METRICS | self.metrics,
            opponents=space_info.opponents,
            clock=Clock("timestep", self.get_max_episode_steps()),
            picture=stack.picture if stack else space_info.picture if self.scale and not mask_count else None,
            stack=stack,
            repeatable=self._is_repeatable(),
            time_limit=self.get_max_episode_steps(),
        )

    def open(self, opponents: Sequence[str], seed: int) -> VectorEnv:
        from workers.environments.adapters.vector_env import SyncVectorEnv, VectorEnvConfig

        if self.layout is None:
            return self.with_space_info().open(opponents, seed)
        config = VectorEnvConfig(
            make_adapter=self.make_adapter,
            space_info=self.layout,
            feature_spec=self._build_feature_spec(),
            feature_functions=list(self._load_plugin_functions("functions").values()),
            max_episode_steps=self.get_max_episode_steps(),
            normalize_observations=self.scale,
            frame_size=self.frame_size if self.pixels else None,
            observes_masks=self._observes_masks(),
            repeatable=self._is_repeatable(),
        )
        return SyncVectorEnv(config, opponents, seed)

    def with_plugin(self, plugin: Plugin | None) -> Self:
        settings = self.model_copy()
        settings._plugin = plugin
        return settings

    def with_space_info(self) -> Self:
        space_info, observation_space = self._inspect_env()
        if self.layout:
            if not self.layout.matches(space_info):
                message = f"the environment has changed since this was recorded. It now has {space_info}."
                raise SettingError(message, "layout")
            # A format 1 run may have no image shape.
            space_info = self.layout.model_copy(update={"picture": space_info.picture})
        settings = self.model_copy(update={"layout": space_info})
        # The indices of a stored run are final.
        if self.observations and (self.layout is None or None in self.observations.values()):
            settings = settings._resolve_observation_names(observation_space)
        settings._validate_against_spaces(space_info)
        return settings

    def check_random_play(self) -> Self:
        from workers.environments.adapters.env_checker import check_env

        if not self.repeatable:
            return self
        space_info = self.get_space_info()
        repeatable = check_env(self, self._build_feature_spec(), self._plugin.text if self._plugin else "")
        if space_info.repeatable is not None:  # That of a stored run is final.
            return self
        return self.model_copy(update={"layout": space_info.model_copy(update={"repeatable": repeatable})})

    def without_masks(self) -> Self:
        space_info = self.get_space_info().model_copy(update={"has_masks": False})
        return self.model_copy(update={"layout": space_info})

    def get_static_description(self) -> Description | None:
        return self.describe() if self.layout else None

    def get_ui_hints(self) -> UiHints:
        space_info = self.get_space_info()
        return UiHints([f"action {space_info.first_action + i}" for i in range(space_info.action_count)])

    def open_rendered(self, opponent: str, seed: int) -> tuple[VectorEnv, Renderer]:
        # Otherwise Pygame opens a display and an audio device, which rendering to an array does not need.
        os.environ.setdefault("SDL_VIDEODRIVER", "dummy")
        os.environ.setdefault("SDL_AUDIODRIVER", "dummy")
        settings = self.model_copy(update={"kwargs": self.kwargs | {"render_mode": "rgb_array"}})
        return Environment.open_rendered(settings, opponent, seed)

    def get_export_spec(self, *, self_play: bool) -> ExportSpec:
        space_info = self.get_space_info()
        constants = {
            "SORT_CHARSET": space_info.sorts_charset,
            "MAX_EPISODE_STEPS": self.get_max_episode_steps(),
            "AGENT": self._get_agent_name(),
            "APPLY_MASKS": space_info.applies_masks,
            "SELF_PLAY": self_play,
        }
        return ExportSpec(
            reward=build_reward_template(self._build_feature_spec(), self._format_env_factory(), constants),
            view=build_pixel_view_template(self.frame_size)
            if self.pixels
            else SourceTemplate(
                VIEW_TEMPLATE, {"NORMALIZE_OBSERVATIONS": self.scale, "OBSERVE_MASKS": self._observes_masks()}
            ),
            imports_plugin=True,
            plugin_features=self.functions,
            plugin_factory=self.make,
        )

    def get_space_info(self) -> SpaceInfo:
        return self.layout or self._inspect_env()[0]

    def get_max_episode_steps(self) -> int:
        return self.time_limit or self.get_space_info().time_limit or DEFAULT_TIME_LIMIT

    def _build_feature_spec(self) -> FeatureSpec:
        if self.observations and self.layout is None:
            return self.with_space_info()._build_feature_spec()
        space_info, indices = self.get_space_info(), cast("dict[str, int]", self.observations or {})
        if self.observations is None and not self.pixels:
            indices = {f"x{i}": i for i in range(min(space_info.observation_size, MAX_NUMBERED_ENTRIES))}
        action_space = space_info.action_space
        return FeatureSpec(
            action_component_count=min(len(action_space.low), MAX_NAMES) if action_space else 0,
            reward_component_count=space_info.reward_size if space_info.reward_size > 1 else 0,
            observation_indices=indices,
            one_hot=space_info.one_hot,
            info_paths={name: InfoPath(name, path) for name, path in self.info.items()}
            if isinstance(self.info, dict)
            else {name: InfoPath(index, name) for index, name in enumerate(self.info)},
            function_names=self.functions,
            formulas=self.features,
        )

    def _is_repeatable(self) -> bool:
        return self.repeatable and self.get_space_info().repeatable is not False

    def _observes_masks(self) -> bool:
        """A frame stack has no rows for masks. The adapter still replaces masked actions."""
        return bool(self.get_space_info().has_masks) and not self.pixels

    def _load_plugin_functions(self, key: str) -> dict[str, Any]:
        """Return the functions that the setting `key` lists, by name."""
        return {name: self._load_plugin_function(name, key, i) for i, name in enumerate(getattr(self, key))}

    def _load_plugin_function(self, name: str, *path: str | int) -> Any:
        if self._plugin is None:
            raise SettingError(f'"{name}" must come from a plug-in. Add `plugin: FILE.py` at the top.', *path)
        return self._plugin.get_function(name, *path)

    def _make_env(self) -> Any:
        if self._plugin:
            self._plugin.load()  # It may register the id.
        kwargs = copy.deepcopy(self.kwargs)  # Envs must not share a mutable argument.
        if self.make:
            return self._load_plugin_function(self.make, "make")(**kwargs)
        return self._make_registered_env(kwargs)

    def _inspect_env(self) -> tuple[SpaceInfo, Any]:
        """Return the space info and the observation space of a new env."""
        from workers.environments.adapters.probe import probe_env

        with contextlib.closing(self.make_adapter([0], RANDOM)) as adapter:
            space_info = adapter.get_space_info(self.kwargs)
            if self.repeatable and self.layout is None:
                space_info = probe_env(adapter, space_info)
            return space_info, adapter.observation_space

    def _resolve_observation_names(self, observation_space: Any) -> Self:
        from workers.environments.adapters.observation_names import resolve_names

        entries = resolve_names(observation_space, self.observations or {})
        indices = {name: entry.start for name, entry in entries.items()}
        one_hot = {name: entry.one_hot for name, entry in entries.items() if entry.one_hot}
        space_info = self.get_space_info().model_copy(update={"one_hot": one_hot})
        return self.model_copy(update={"observations": indices, "layout": space_info})

    def _validate_against_spaces(self, space_info: SpaceInfo) -> None:
        space_info.get_action_space().build_spec(self.idle_action)
        if self.pixels and not (space_info.picture and space_info.picture[-1] in (1, 3)):
            raise SettingError(
                "needs observations of uint8, shaped [height, width] or [height, width, 1 or 3]. Wrap the "
                "environment in a plug-in, such as with gymnasium.wrappers.AddRenderObservation.",
                "pixels",
            )
        feature_spec = self._build_feature_spec()
        feature_spec.validate_features(space_info.observation_size)
        feature_spec.validate_metrics(self.metrics)
