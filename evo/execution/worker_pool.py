"""The workers of one command, which may run several plans in sequence."""

from contextlib import ExitStack
from functools import cached_property

from evo.config.resources import Resources
from evo.execution.executor import Executor
from evo.execution.options import ExecutionOptions


class WorkerPool(ExitStack):
    """Starts the executor on first use, and stops it at the end of the `with` block."""

    def __init__(self, options: ExecutionOptions, resources: Resources) -> None:
        super().__init__()
        self.options, self.resources = options, resources

    def has_same_settings(self, other: "WorkerPool") -> bool:
        return (self.options, self.resources) == (other.options, other.resources)

    @property
    def is_slow_to_start(self) -> bool:
        return not (self.options.serial or "executor" in vars(self))

    @cached_property
    def executor(self) -> Executor:
        return self.enter_context(self.options.open_executor(self.resources))
