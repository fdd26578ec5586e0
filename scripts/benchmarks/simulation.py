"""A job that does no work, and the real driver on any executor."""

from dataclasses import dataclass
from pathlib import Path

from evo.config.resources import Resources
from evo.execution.driver import Driver
from evo.execution.executor import Executor
from evo.plans import Plan
from evo.storage.records import FORMAT, RunHeader, StartRecord
from evo.storage.run_directory import RunDirectory
from workers.jobs.interface import CHECKPOINT, Inputs, Output
from workers.provenance import get_versions


@dataclass(frozen=True)
class NoOpJob:
    """A job that does no work, and returns a new checkpoint of `size_bytes`."""

    index: int
    size_bytes: int

    def run(self, inputs: Inputs) -> Output:
        return Output(files={CHECKPOINT: str(self.index).encode().ljust(self.size_bytes)})


def run_on_executor(
    path: Path,
    plan: Plan,
    executor: Executor,
    resources: Resources | None = None,
    header: RunHeader | None = None,
) -> RunDirectory:
    """Run or resume `plan` in the directory `path`. `evo.open_run` works only if `header` is given."""
    directory, header = RunDirectory(path), header or RunHeader(FORMAT, {}, [])
    with directory.acquire_lock():
        directory.write_header(header)
        driver = Driver(directory, directory.read_state(), plan, StartRecord(header, get_versions(), ""))
        driver.run(executor, resources or Resources(), lambda status: None)
    return directory
