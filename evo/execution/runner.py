"""Running a plan in a run directory, with a progress display and errors that say how to resume."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager

from evo.errors import EvoError, InputError, JobFailedError, VersionMismatchError
from evo.execution.driver import Driver, RecordObserver
from evo.execution.host import get_cpu_type
from evo.execution.progress import ProgressDisplay
from evo.execution.worker_pool import WorkerPool
from evo.plans import Plan
from evo.storage.records import StartRecord
from evo.storage.run_directory import RunDirectory, RunState
from workers.provenance import SOURCES, get_versions


def run_plan(
    directory: RunDirectory,
    state: RunState,
    plan: Plan,
    *,
    worker_pool: WorkerPool,
    progress: ProgressDisplay,
    command: str,
    discarded_keys: Sequence[str] = (),
    records_failures: bool = True,
    observe_records: RecordObserver = lambda records: None,
) -> None:
    """Run `plan` in `directory`, whose lock the caller holds. `command` resumes it after an interruption.

    The jobs in `discarded_keys` run again. Unless `records_failures`, a job that always fails stops the run.
    """
    # Write the header before Ray starts, so that `command` can resume an interrupted start-up.
    directory.write_header(state.header)
    with _add_resume_advice(directory, command, has_plugin=state.header.plugin is not None):
        if modification := SOURCES.find_modification():
            raise VersionMismatchError(modification)
        state.discard_results(discarded_keys)
        start = StartRecord(
            state.header, get_versions(), get_cpu_type(), discarded_keys=tuple(discarded_keys)
        )
        driver = Driver(
            directory, state, plan, start, records_failures=records_failures, observe_records=observe_records
        )
        if worker_pool.is_slow_to_start:
            progress.update(driver.get_status())
        driver.run(worker_pool.executor, worker_pool.resources, progress.update)


@contextmanager
def _add_resume_advice(directory: RunDirectory, command: str, *, has_plugin: bool) -> Iterator[None]:
    advice = f"Nothing recorded is lost. Continue with: {command}"
    correction = f"\nTo continue with a corrected plug-in: {command} --set plugin=FILE" if has_plugin else ""
    try:
        yield
    except InputError:
        raise
    except JobFailedError as error:
        raise type(error)(f"{error}{correction}") from None
    except EvoError as error:
        raise EvoError(f"{error}\n{advice}") from None
    except OSError as error:
        raise EvoError(
            f"Cannot write to {error.filename or directory.path}: {error.strerror}.\n{advice}"
        ) from error
    except KeyboardInterrupt:
        raise KeyboardInterrupt(advice) from None
