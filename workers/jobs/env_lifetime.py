"""Environments that are closed when a job stops using them."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Protocol, runtime_checkable

from workers.environments.interface import Environment, VectorEnv


@runtime_checkable
class _Closable(Protocol):
    def close(self) -> None: ...


@contextmanager
def open_envs(environment: Environment, opponents: list[str], seed: int) -> Iterator[VectorEnv]:
    """Open envs, and close them on exit: a server such as Malmo's accepts one client at a time."""
    envs = environment.open(opponents, seed)
    try:
        yield envs
    finally:
        if isinstance(envs, _Closable):
            envs.close()
