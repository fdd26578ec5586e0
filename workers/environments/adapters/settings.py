"""The environments `gymnasium` and `pettingzoo` of a config. Parsing them imports neither library."""

from collections.abc import Sequence
from contextlib import closing
from importlib import import_module
from typing import Any, Literal, Self

from pydantic import model_validator

from workers.environments.adapters import atari
from workers.environments.adapters.export import format_gymnasium_factory, format_pettingzoo_factory
from workers.environments.adapters.external import ExternalEnvironment
from workers.environments.adapters.field_types import Names
from workers.environments.adapters.interface import RANDOM, EnvAdapter
from workers.environments.adapters.legacy_gym import reject_legacy_id
from workers.environments.adapters.registries import (
    import_pettingzoo_module,
    resolve_gymnasium_id,
    resolve_pettingzoo_id,
)
from workers.environments.adapters.ui_hints import HINTS_BY_ID, read_ui_hints
from workers.environments.capabilities import UiHints
from workers.environments.interface import LEAGUE, NO_OPPONENT, SELF
from workers.settings import SettingError


class Gymnasium(ExternalEnvironment):
    """A Gymnasium environment."""

    ADAPTER_MODULE = "workers.environments.adapters.gymnasium_adapter"

    name: Literal["gymnasium"] = "gymnasium"
    """The library that the environment was written for."""

    _apply_atari_defaults = model_validator(mode="before")(atari.apply_atari_defaults)

    def make_adapter(self, slots: Sequence[int], opponent: str) -> EnvAdapter:
        from workers.environments.adapters.gymnasium_adapter import GymnasiumAdapter

        return GymnasiumAdapter(self._make_env(), slots[0])

    def get_ui_hints(self) -> UiHints:
        if self.id is None:
            return super().get_ui_hints()
        hints = HINTS_BY_ID.get(self.id.rpartition(":")[2])
        if hints and hints.steps_per_second:
            return hints
        with closing(self._make_env()) as env:
            declared = read_ui_hints(env, super().get_ui_hints())
        return hints._replace(steps_per_second=declared.steps_per_second) if hints else declared

    def _make_registered_env(self, kwargs: dict[str, Any]) -> Any:
        if atari.is_atari(self.id):
            atari.register_atari()
        gymnasium = import_module("gymnasium")
        try:
            return gymnasium.make(resolve_gymnasium_id(str(self.id)), **kwargs)
        except gymnasium.error.UnregisteredEnv:
            reject_legacy_id(str(self.id))
            raise

    def _format_env_factory(self) -> list[str]:
        env_id = self.id and resolve_gymnasium_id(self.id)
        return format_gymnasium_factory(env_id, self.make, self.kwargs, self.get_max_episode_steps())


class PettingZoo(ExternalEnvironment):
    """A PettingZoo parallel environment."""

    ADAPTER_MODULE = "workers.environments.adapters.pettingzoo_adapter"

    name: Literal["pettingzoo"] = "pettingzoo"
    """The library that the environment was written for."""

    agent: str | None = None
    """The agent that the learner controls, and that metrics describe. By default the first."""

    bots: Names = ()
    """The plug-in's functions that are opponents. Each maps an observation and a `Random` to an action."""

    @model_validator(mode="after")
    def _validate_bot_names(self) -> Self:
        for index, bot in enumerate(self.bots):
            if bot in (SELF, NO_OPPONENT, LEAGUE, RANDOM):
                message = f'there is already an opponent "{bot}". Choose another name.'
                raise SettingError(message, "bots", index)
        return self

    def make_adapter(self, slots: Sequence[int], opponent: str) -> EnvAdapter:
        from workers.environments.adapters.pettingzoo_adapter import PettingZooAdapter

        env, bots = self._make_env(), self._load_plugin_functions("bots")
        applies_masks = self.layout is None or self.layout.applies_masks
        return PettingZooAdapter(env, self.agent, slots, opponent, bots, applies_masks=applies_masks)

    def _make_registered_env(self, kwargs: dict[str, Any]) -> Any:
        if atari.needs_rom_directory(self.id, kwargs):
            kwargs[atari.ROM_ARGUMENT] = atari.get_rom_directory()
        if "." in (module := resolve_pettingzoo_id(str(self.id))):
            return import_pettingzoo_module(module).parallel_env(**kwargs)
        return import_module("pettingzoo").make("parallel", self.id, **kwargs)

    def _format_env_factory(self) -> list[str]:
        return format_pettingzoo_factory(self.id and resolve_pettingzoo_id(self.id), self.make, self.kwargs)

    def _get_agent_name(self) -> str | None:
        return self.agent
