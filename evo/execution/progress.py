"""Progress on standard error: redrawn in a terminal, and printed at intervals to a log file."""

import logging
import sys
import time
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from typing import Self

from rich.console import Console
from rich.live import Live
from rich.progress import Progress
from rich.text import Text

from evo.execution.status import DriverStatus
from evo.formatting import format_count, format_duration

LOG_INTERVAL_SECONDS = 15.0


class ProgressDisplay(logging.Handler):
    """Shows a driver's status with `update`, or the progress of one task with `track`.

    Inside its `with` block it also prints evo's log messages, above the live lines.
    """

    def __init__(self, *, quiet: bool = False, heading: str = "", console: Console | None = None) -> None:
        super().__init__(logging.INFO)
        self._heading = heading
        self._console = console or Console(
            stderr=True, quiet=quiet, markup=False, highlight=False, emoji=False
        )
        self._live = Live(console=self._console, transient=True, auto_refresh=False, redirect_stdout=False)
        self._exit_stack = ExitStack()
        self._rate_meter = _RateMeter()
        self._last_log_time = -LOG_INTERVAL_SECONDS

    def __enter__(self) -> Self:
        logger = logging.getLogger("evo")
        logger.addHandler(self)
        self._exit_stack.callback(logger.removeHandler, self)
        if self._heading:
            self._console.print(self._heading, soft_wrap=True)
        if self._console.is_terminal:
            self._exit_stack.enter_context(self._live)
        return self

    def __exit__(self, *_: object) -> None:
        self._exit_stack.close()

    def emit(self, record: logging.LogRecord) -> None:
        if self._console.quiet and record.levelno >= logging.ERROR:
            print(record.getMessage(), file=sys.stderr)
        style = "yellow" if record.levelno >= logging.WARNING else None
        self._console.print(record.getMessage(), style=style, soft_wrap=True)

    @contextmanager
    def track(self, label: str, total: int | None = None) -> Iterator[Callable[[], None]]:
        """Show a bar of `total` steps, and yield a function that advances it by one.

        The bar pulses until the first step. Without `total`, it shows only in a terminal and is then erased.
        """
        is_hidden = total is None and not self._console.is_terminal
        with ExitStack() as exit_stack:
            bar = Progress(console=self._console, refresh_per_second=2, transient=total is None)
            task_id = bar.add_task(label, total=total, start=False)
            if not is_hidden:
                exit_stack.enter_context(bar)

            def advance() -> None:
                bar.start_task(task_id)
                bar.advance(task_id)

            yield advance
            bar.update(task_id, completed=total)

    def update(self, status: DriverStatus) -> None:
        text = _format_status(status, self._rate_meter.update(status.completed_steps))
        if self._console.is_terminal:
            self._live.update(Text(text), refresh=True)
        elif time.monotonic() - self._last_log_time > LOG_INTERVAL_SECONDS:
            self._last_log_time = time.monotonic()
            self._console.print(text, soft_wrap=True)


class _RateMeter:
    """Measures steps per second from the first result on, which excludes start-up and compilation."""

    def __init__(self) -> None:
        self._initial_steps: float | None = None
        self._first_result: tuple[float, float] | None = None

    def update(self, completed_steps: float) -> float | None:
        """Return the rate, or None until `completed_steps` has increased twice."""
        if self._initial_steps is None:
            self._initial_steps = completed_steps
        if self._first_result is None and completed_steps > self._initial_steps:
            self._first_result = time.monotonic(), completed_steps
        if self._first_result is None:
            return None
        start_time, start_steps = self._first_result
        if completed_steps == start_steps:
            return None
        return (completed_steps - start_steps) / (time.monotonic() - start_time)


def _format_status(status: DriverStatus, steps_per_second: float | None) -> str:
    stage, *detail_lines = status.status_lines
    fields = [
        f"{status.completed_fraction:.0%}",
        stage,
        f"{status.completed_job_count:,} jobs done",
        _format_workers(status),
    ]
    if steps_per_second is not None:
        fields.append(f"{format_count(steps_per_second)} steps/s")
        fields.append(f"about {format_duration(status.remaining_steps / steps_per_second)} left")
    return "\n  ".join([" | ".join(fields), *detail_lines])


def _format_workers(status: DriverStatus) -> str:
    if status.slot_count is None:
        return "starting workers, which compile for half a minute on a new machine"
    if not status.slot_count:
        return "waiting for a node that can run a job"
    return f"{status.running_count} running" if status.running_count else "waiting for a free worker"
