"""The hyperparameters that each learner reads.

The classes in `workers.feedback.settings` satisfy these protocols and document the fields. That module
imports the learners, so the learners cannot import it.
"""

from typing import ClassVar, Protocol

from workers.devices import Device
from workers.feedback.interface import Optimizer


class Hyperparameters(Protocol):
    REPLAYS: ClassVar[bool]

    @property
    def hidden(self) -> tuple[int, ...]: ...
    @property
    def learning_rate(self) -> float: ...
    @property
    def optimizer(self) -> Optimizer: ...
    @property
    def clip(self) -> float | None: ...
    @property
    def normalise(self) -> bool: ...
    def is_greedy(self) -> bool: ...
    def get_requested_device(self) -> Device: ...


class TraceHyperparameters(Hyperparameters, Protocol):
    @property
    def trace_decay(self) -> float: ...


class CriticHyperparameters(Hyperparameters, Protocol):
    @property
    def discount(self) -> float: ...
    @property
    def critic_learning_rate(self) -> float: ...
    @property
    def critic_optimizer(self) -> Optimizer: ...
    @property
    def bootstrap_terminal(self) -> bool: ...


class DeepTamerHyperparameters(Hyperparameters, Protocol):
    @property
    def batch(self) -> int: ...
    @property
    def replay_interval(self) -> int: ...


class WindowHyperparameters(Hyperparameters, Protocol):
    @property
    def batch(self) -> int: ...
    @property
    def window(self) -> int: ...
    @property
    def entropy(self) -> float: ...


class DeepCoachHyperparameters(WindowHyperparameters, TraceHyperparameters, Protocol): ...


class DeepVrCoachHyperparameters(WindowHyperparameters, CriticHyperparameters, Protocol): ...
