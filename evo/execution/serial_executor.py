"""The executor that runs jobs one at a time in the driver's process, without Ray."""

import os
import time
from collections.abc import Iterator
from contextlib import contextmanager
from typing import NoReturn

from evo.execution.executor import PackStarted, Task, TaskEvent, create_event
from workers.jobs.remote import run_job
from workers.provenance import get_versions

NODE_NAME = "this process"


class SerialExecutor:
    window = running_count = 1
    pack_seconds = 0.0

    def __init__(self) -> None:
        self.slots = {NODE_NAME: 1}
        self._task: Task | None = None
        self._versions = get_versions()

    def get_time(self) -> float:
        return time.monotonic()

    def submit(self, *tasks: Task) -> None:
        (self._task,) = tasks

    def cancel_pack(self, pack_id: int) -> None:
        self._task = None

    def wait_for_events(self) -> list[TaskEvent]:
        task, self._task = self._task, None
        if task is None:
            return []
        start_time = self.get_time()
        with _intercept_os_exit():
            outcome = run_job(task.spec, task.inputs, self._versions)
        return [
            PackStarted(task.attempt_id, NODE_NAME),
            create_event(task.attempt_id, outcome, self.get_time() - start_time),
        ]


@contextmanager
def _intercept_os_exit() -> Iterator[None]:
    """Make `os._exit` raise SystemExit, or a job could end the driver with status 0. Forks still exit."""
    original_exit, driver_pid = os._exit, os.getpid()

    def raise_system_exit(status: int) -> NoReturn:
        if os.getpid() != driver_pid:
            original_exit(status)
        raise SystemExit(f"os._exit({status})")

    os._exit = raise_system_exit
    try:
        yield
    finally:
        os._exit = original_exit
