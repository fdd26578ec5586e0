"""ALE's and PettingZoo's Pong as an `Environment`. Importing it does not load an emulator."""

from collections.abc import Sequence
from importlib import import_module

from workers.environments.interface import Description, Environment, VectorEnv
from workers.pong.description import describe_pong
from workers.settings import Share

MAX_EPISODE_STEPS = 16_000
"""An episode must end before the ROM's timer wraps, since this environment never writes to the RAM."""


class ReferencePong(Environment):
    """For evaluation only: each env plays one episode, and cannot be checkpointed."""

    sticky: Share

    def preload(self) -> None:
        import_module("workers.pong.reference.vector_env")

    def describe(self) -> Description:
        return describe_pong()

    def open(self, opponents: Sequence[str], seed: int) -> VectorEnv:
        from workers.pong.reference.vector_env import ReferenceVectorEnv

        return ReferenceVectorEnv(opponents, self.sticky, seed)
