"""Starting, resuming and estimating runs."""

import os
import shlex
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager, suppress

from evo.config.external import is_external
from evo.config.loading import AnyConfig, ConfigSource, Overrides
from evo.config.models import SearchConfig
from evo.config.resume import build_header, extend_header
from evo.errors import InputError
from evo.execution.estimates.defaults import CompletedConfig, load_completed_config
from evo.execution.estimates.resources import ResourceEstimate
from evo.execution.estimates.search import estimate_search_duration, estimate_search_resources
from evo.execution.estimates.study import estimate_study_resources
from evo.execution.estimates.study_duration import estimate_study_duration
from evo.execution.options import ExecutionOptions
from evo.execution.progress import ProgressDisplay
from evo.execution.recovery import is_intact
from evo.execution.runner import run_plan
from evo.execution.worker_pool import WorkerPool
from evo.feedback.plan import build_study_plan
from evo.formatting import format_labeled_rows
from evo.paths import PathName, resolve_output_path
from evo.reporting.callbacks import CallbackList, RecordConverter, iterate_result_events
from evo.reporting.events import Callback
from evo.reporting.tensorboard import LiveTensorBoardWriter
from evo.results.loader import RunPath, open_run
from evo.results.run import Run
from evo.results.study import Study
from evo.search.corrections import is_unscored_search, list_retryable_failures
from evo.search.plan import SearchPlan
from evo.storage.default_directories import create_unused_directory, find_unused_directory, get_run_name
from evo.storage.mirror.background import mirror_run
from evo.storage.mirror.link import find_store, remove_link
from evo.storage.mirror.reader import is_mirror, restore_run
from evo.storage.mirror.store import ObjectStore, StoreError
from evo.storage.mirror.writer import check_vacant
from evo.storage.records import Record, RunHeader
from evo.storage.run_directory import RunDirectory, RunState


def run(
    config: ConfigSource,
    *,
    out: RunPath | None = None,
    storage_uri: PathName | None = None,
    overrides: Overrides | None = None,
    workers: int | None = None,
    address: str | None = None,
    serial: bool = False,
    quiet: bool = False,
    callbacks: Iterable[Callback] = (),
) -> Run | Study:
    """Run a search or a study to completion, in the new directory `out` (by default under `runs/`).

    `config` is a preset's name, a YAML file or a mapping; `overrides` maps dotted keys to new values.
    Jobs run on an embedded Ray, on the cluster at `address`, or in this process if `serial`.
    Each of `callbacks` is called with the events of `evo.reporting.events`.
    The run is mirrored as it goes to `storage_uri`: `s3://BUCKET/PREFIX`, `gs://BUCKET/PREFIX` or a path.
    """
    store = None if storage_uri is None else ObjectStore(storage_uri)
    callback_list = CallbackList(callbacks)
    run_config, default_rows = _load_runnable_config(config, overrides)
    options = _resolve_options(run_config, ExecutionOptions(workers, address, serial))
    _estimate_resources(run_config, options).check_disk_space(
        resolve_output_path(out or find_unused_directory(get_run_name(config)))
    )
    header = build_header(run_config)
    with (
        _create_run_directory(out, get_run_name(config)) as directory,
        _create_progress_display(directory, store, quiet, default_rows) as progress,
    ):
        # Written before the first request to the store, so that an interruption leaves a resumable run.
        directory.write_header(header)
        with mirror_run(directory.path, store) as check_mirror:
            state = RunState(header)
            return _execute_run(directory, state, run_config, options, progress, callback_list, check_mirror)


def resume(
    path: RunPath,
    *,
    out: RunPath | None = None,
    storage_uri: PathName | None = None,
    overrides: Overrides | None = None,
    workers: int | None = None,
    address: str | None = None,
    serial: bool = False,
    quiet: bool = False,
    callbacks: Iterable[Callback] = (),
) -> Run | Study:
    """Resume a run and return it when it is complete.

    If `path` is a mirror, the run is restored to the new directory `out` (by default under `runs/`).
    The run keeps its mirror, unless `storage_uri` names another.
    `overrides` may raise `search.max_train_steps` or `search.mutations` (in a study, `study.trials`), change
    `resources`, or name a corrected `plugin`.
    """
    options, callback_list = ExecutionOptions(workers, address, serial), CallbackList(callbacks)
    source = ObjectStore(path) if is_mirror(path) else None
    store = source if storage_uri is None else ObjectStore(storage_uri)
    with _restore_mirror(source, out) if source else _lock_existing_run(path, out) as directory:
        _reject_external_search(directory)
        store = store or find_store(directory.path)
        mirroring = mirror_run(directory.path, store, is_takeover=source is not None)
        with _create_progress_display(directory, store, quiet, {}) as progress:
            return _continue_run(directory, overrides or {}, options, progress, callback_list, mirroring)


def estimate_run(
    config: ConfigSource,
    out: RunPath | None,
    overrides: Overrides,
    options: ExecutionOptions,
    storage_uri: PathName | None = None,
) -> dict[str, str]:
    """Validate a run without starting it, and return its estimated cost as labeled rows."""
    run_config, default_rows = _load_runnable_config(config, overrides)
    directory = RunDirectory(resolve_output_path(out or find_unused_directory(get_run_name(config))))
    directory.check_empty()
    if storage_uri is not None:
        try:
            check_vacant(ObjectStore(storage_uri), directory.path)
        except StoreError as error:
            raise InputError(str(error)) from None
    estimate = _estimate_resources(run_config, options)
    duration_rows = (
        estimate_search_duration(run_config, options)
        if isinstance(run_config, SearchConfig)
        else estimate_study_duration(run_config, options)
    ).format_rows()
    return default_rows | estimate.format_rows() | duration_rows | estimate.get_shortage_rows(directory.path)


@contextmanager
def _create_run_directory(out: RunPath | None, default_name: str) -> Iterator[RunDirectory]:
    """Yield an empty, locked directory. An InputError, which precedes every job, empties it again."""
    is_new = not out or not os.path.lexists(os.path.realpath(resolve_output_path(out)))
    directory = RunDirectory(out or create_unused_directory(default_name))
    directory.check_empty()
    with directory.acquire_lock():
        directory.check_empty()
        try:
            yield directory
        except InputError:
            # The corrected command may then use the same directory.
            remove_link(directory.path)
            directory.remove_metadata()
            if is_new:
                with suppress(OSError):
                    directory.path.rmdir()
            raise


@contextmanager
def _restore_mirror(store: ObjectStore, out: RunPath | None) -> Iterator[RunDirectory]:
    with _create_run_directory(out, store.uri.run_name) as directory, restore_run(store, directory):
        yield directory


@contextmanager
def _lock_existing_run(path: RunPath, out: RunPath | None) -> Iterator[RunDirectory]:
    directory = RunDirectory(path)
    directory.check_is_run()
    if out is not None:
        raise InputError(f"--out is for resuming a mirror, but {directory.path} is a run directory.")
    with directory.acquire_lock():
        yield directory


def _reject_external_search(directory: RunDirectory) -> None:
    if is_external(directory.read_config()):
        raise InputError(
            f"evo cannot run the trials of {directory.path}, because evo.Search started it. "
            f"Continue it in Python, with evo.Search.resume({str(directory.path)!r})."
        )


def _create_progress_display(
    directory: RunDirectory, store: ObjectStore | None, quiet: bool, rows: dict[str, str]
) -> ProgressDisplay:
    mirror_lines = [f"Mirror: {store.uri}"] if store else []
    heading = "\n".join([f"Run directory: {directory.path}", *mirror_lines, *format_labeled_rows(rows)])
    return ProgressDisplay(quiet=quiet, heading=heading)


def _load_runnable_config(source: ConfigSource, overrides: Overrides | None) -> CompletedConfig:
    completed = load_completed_config(source, overrides)
    if is_external(completed.config.model_dump(mode="json")):
        raise InputError(
            "evo cannot run an external environment or learner. "
            "Run the trials of this config yourself, with evo.Search(config) in Python."
        )
    return completed


def _resolve_options(config: AnyConfig, options: ExecutionOptions) -> ExecutionOptions:
    """Return `options` with the config's devices. Raise InputError if a GPU or memory is lacking."""
    options = options.with_devices(config.get_devices(), config.resources)
    _estimate_resources(config, options).check_capacity()
    return options


def _estimate_resources(config: AnyConfig, options: ExecutionOptions) -> ResourceEstimate:
    if isinstance(config, SearchConfig):
        return estimate_search_resources(config, options)
    return estimate_study_resources(config, options)


def _continue_run(
    directory: RunDirectory,
    overrides: Overrides,
    options: ExecutionOptions,
    progress: ProgressDisplay,
    callbacks: CallbackList,
    mirroring: AbstractContextManager[Callable[[], None]],
) -> Run | Study:
    """Extend the run by `overrides`, and run its remaining jobs. An InputError changes nothing."""
    state = directory.read_state()
    stored_header = state.header
    config, header = extend_header(stored_header, overrides)
    if _is_complete(directory, state, header):
        with mirroring:
            return open_run(directory.path)
    options, state.header = _resolve_options(config, options), header
    with mirroring as check_mirror:
        try:
            return _execute_run(directory, state, config, options, progress, callbacks, check_mirror)
        except InputError:
            directory.write_header(stored_header)
            raise


def _is_complete(directory: RunDirectory, state: RunState, requested_header: RunHeader) -> bool:
    stored_header = state.header
    return (
        state.is_finished
        and (requested_header.budgets, requested_header.plugin)
        == (stored_header.budgets, stored_header.plugin)
        and is_intact(directory, state)
    )


def _apply_plugin_correction(state: RunState) -> list[str]:
    """Return the keys of the jobs that must run again. A search without a score also drops its decisions."""
    if not is_unscored_search(state.decisions):
        return list_retryable_failures(state.results)
    state.decisions = []
    return list(state.results)


def _execute_run(
    directory: RunDirectory,
    state: RunState,
    config: AnyConfig,
    options: ExecutionOptions,
    progress: ProgressDisplay,
    callbacks: CallbackList,
    check_mirror: Callable[[], None],
) -> Run | Study:
    plan = (
        SearchPlan(config, state.header.budgets)
        if isinstance(config, SearchConfig)
        else build_study_plan(config)
    )
    command = f"evo resume {shlex.quote(str(directory.path))}"
    discarded_keys = _apply_plugin_correction(state) if state.has_new_plugin else []
    converter = RecordConverter(directory.path, config, plan, is_resumed=bool(state.starts))
    tensorboard_writer = LiveTensorBoardWriter(directory.path)

    def observe_records(records: Sequence[Record]) -> None:
        check_mirror()
        callbacks.send_events(converter.iterate_events(records))
        tensorboard_writer.observe_records(records)

    with callbacks.report_stop(), WorkerPool(options, config.resources) as worker_pool:
        run_plan(
            directory,
            state,
            plan,
            worker_pool=worker_pool,
            progress=progress,
            command=command,
            discarded_keys=discarded_keys,
            observe_records=observe_records,
        )
    completed_run = open_run(directory.path)
    tensorboard_writer.write_logs(completed_run)
    callbacks.send_events(iterate_result_events(completed_run))
    return completed_run
