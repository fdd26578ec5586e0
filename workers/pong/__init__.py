"""Two-player Atari Pong, with a Numba simulator and the ALE emulator as interchangeable backends."""

from typing import TYPE_CHECKING

from workers.environments.interface import SELF
from workers.pong.environment import Backend, Pong

if TYPE_CHECKING:
    from workers.pong.parallel import ParallelPong

__all__ = ["Pong", "parallel_env"]


def parallel_env(
    backend: Backend = "twin", *, opponent: str = SELF, sticky: float = 0.25, max_cycles: int = 20_000
) -> "ParallelPong":
    """Return Pong as a PettingZoo `ParallelEnv`, with two agents if `opponent` is "self", otherwise one.

    An episode terminates when a side reaches 21 points, and is truncated after `max_cycles` steps.
    """
    from workers.pong.parallel import ParallelPong

    return ParallelPong(Pong(backend=backend, sticky=sticky), opponent, max_cycles)
