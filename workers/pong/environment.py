"""Pong's settings. Importing them does not import Numba, so that validating a config is fast."""

from collections.abc import Sequence
from importlib import import_module
from typing import ClassVar, Literal, Self

from pydantic import model_validator

from workers.environments.capabilities import ExportSpec, Renderer, SourceTemplate, UiHints
from workers.environments.interface import Description, Environment, SimulatorPair, VectorEnv
from workers.environments.templates import PIXEL_VIEW_TEMPLATE
from workers.pong.description import describe_pong
from workers.pong.reference.environment import MAX_EPISODE_STEPS, ReferencePong
from workers.settings import Flag, SettingError, Share

Backend = Literal["twin", "atari"]

REWARD_TEMPLATE = "workers.pong.reference.templates.reward"
VIEW_TEMPLATE = "workers.pong.reference.templates.view"

UI_HINTS = UiHints(
    ["stay", "↑ up", "↓ down"],
    "The agent is the green paddle. Press good when it moves towards the ball.",
    10,
)


class Pong(Environment):
    """Two-player Atari Pong, in which an episode ends at 21 points."""

    USES_CLASS_DEFAULTS: ClassVar[bool] = True  # They are tuned on this environment.

    name: Literal["pong"] = "pong"
    """The kind of environment."""

    backend: Backend = "twin"
    """`twin` is the compiled simulator; `atari` is the ROM in the ALE emulator, which is far slower."""

    sticky: Share = 0.25
    """The probability per frame that a paddle repeats its last action: ALE's `repeat_action_probability`."""

    pixels: Flag = False
    """Whether observations are frame stacks of the screen. If so, `backend` defaults to `atari`."""

    @model_validator(mode="before")
    @classmethod
    def _set_default_backend(cls, value: object) -> object:
        return {"backend": "atari", **value} if isinstance(value, dict) and value.get("pixels") else value

    @model_validator(mode="after")
    def _validate_backend(self) -> Self:
        if self.pixels and self.backend == "twin":
            raise SettingError("twin draws no pixels. Use backend: atari, or pixels: false.", "backend")
        return self

    def preload(self) -> None:
        import_module("workers.pong.pixels" if self.pixels else "workers.pong.vector_env")

    def describe(self) -> Description:
        return describe_pong(pixels=self.pixels, uses_emulator=self.backend == "atari")

    def open(self, opponents: Sequence[str], seed: int) -> VectorEnv:
        if self.pixels:
            from workers.pong.pixels import PixelPongVectorEnv

            return PixelPongVectorEnv(opponents, seed, repeat_action_probability=self.sticky)
        from workers.pong.vector_env import PongVectorEnv

        return PongVectorEnv(
            opponents, seed, repeat_action_probability=self.sticky, use_emulator=self.backend == "atari"
        )

    def get_ui_hints(self) -> UiHints:
        return UI_HINTS

    def open_rendered(self, opponent: str, seed: int) -> tuple[VectorEnv, Renderer]:
        from workers.pong.rendering import render_court

        return self.open([opponent], seed), render_court

    def get_simulator_pair(self) -> SimulatorPair | None:
        if self.pixels:
            return None
        simulator = self.model_copy(update={"backend": "twin"})
        return SimulatorPair(simulator, ReferencePong(sticky=self.sticky), MAX_EPISODE_STEPS)

    def get_export_spec(self, *, self_play: bool) -> ExportSpec:
        return ExportSpec(
            reward=SourceTemplate(REWARD_TEMPLATE, {"REPEAT_ACTION_PROBABILITY": self.sticky}),
            view=SourceTemplate(PIXEL_VIEW_TEMPLATE if self.pixels else VIEW_TEMPLATE),
        )
