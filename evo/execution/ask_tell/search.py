"""The ask/tell interface. Any number of processes may share one run directory."""

import math
import reprlib
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from numbers import Real
from typing import Any, Self

from evo.config.external import is_external
from evo.config.loading import ConfigSource, Overrides, load_external_config
from evo.config.models import SearchConfig
from evo.config.resume import build_header, extend_header
from evo.config.sizing import apply_train_step_budget
from evo.errors import EvoError, InputError, SearchFailedError
from evo.execution.ask_tell.journaled_plan import JournaledPlan
from evo.execution.ask_tell.metrics import convert_metrics
from evo.execution.ask_tell.trials import Trial, build_trial
from evo.paths import PathName, resolve_output_path
from evo.storage.atomic_files import write_atomically
from evo.storage.default_directories import create_unused_directory, get_run_name
from evo.storage.locking import lock_directory
from evo.storage.run_directory import RunDirectory
from workers.environments.interface import LEAGUE

ASKED_FILE = "asked"
"""The ids of the outstanding trials, one per line. It is not in the journal, as no result depends on it."""

LOCK_TIMEOUT_SECONDS = 600.0
"""Long enough for thousands of scheduled jobs that finish together to tell in turn."""


class Search:
    """A reward search whose trials the caller runs. Results do not depend on the order of `tell` calls.

    search = evo.Search("search.yaml", out="runs/mine")
    while trial := search.ask():
        search.tell(trial, train_and_evaluate(trial.weights, trial.seed, trial.steps))
    """

    def __init__(
        self, config: ConfigSource, *, out: PathName | None = None, overrides: Overrides | None = None
    ) -> None:
        """Start a search in the new directory `out`. The arguments are those of `evo.run`."""
        search_config = _load_trial_config(config, overrides)
        directory = RunDirectory(resolve_output_path(out or create_unused_directory(get_run_name(config))))
        _check_unused(directory)
        with directory.acquire_lock():
            _check_unused(directory)
            directory.write_header(build_header(search_config))
        self._attach_directory(directory)

    @classmethod
    def open(cls, path: PathName) -> Self:
        """Join a search from any process. Its outstanding trials stay with whoever runs them."""
        directory = RunDirectory(path)
        if not is_external(directory.read_config()):
            raise InputError(f"evo.Search did not start {directory.path}. Continue it with `evo resume`.")
        search = cls.__new__(cls)
        search._attach_directory(directory)
        return search

    @classmethod
    def resume(cls, path: PathName, *, overrides: Overrides | None = None) -> Self:
        """Continue after an interruption: `ask` returns the outstanding trials again.

        `overrides` may raise the budget, as in `evo.resume`.
        """
        search = cls.open(path)
        with search._lock_plan():
            if overrides:
                _, header = extend_header(search._directory.read_state().header, overrides)
                search._directory.write_header(header)
            search._write_asked_ids([])
        # Only a replay of the journal reads the header.
        return cls.open(path) if overrides else search

    def __fspath__(self) -> str:
        """Make a search usable wherever the path of its directory is, as in `evo.open_run(search)`."""
        return str(self.path)

    def __reduce__(self) -> tuple[Callable[[PathName], Self], tuple[PathName]]:
        """Pickle a search as its directory, so that a process pool can send it to its workers."""
        return type(self).open, (self._directory.path,)

    def __repr__(self) -> str:
        return f"<Search {self.path}>"

    @property
    def is_finished(self) -> bool:
        """Whether every trial, those of finals included, has been told."""
        with self._lock_plan() as plan:
            return plan.is_finished

    def ask(self) -> Trial | None:
        """Return a new trial, or None if the search is finished or must wait for outstanding trials.

        Raise EvoError if the search has stopped because every candidate failed.
        """
        with self._lock_plan() as plan:
            if plan.error:
                raise SearchFailedError(plan.error)
            asked_ids = self._read_asked_ids(plan)
            trial_id = next((id for id in plan.ready_jobs if id not in asked_ids), None)
            if trial_id is None:
                return None
            self._write_asked_ids([*asked_ids, trial_id])
            return build_trial(plan.config, plan.ready_jobs[trial_id])

    def tell(
        self,
        trial: Trial | str,
        metrics: Mapping[str, Any] | None = None,
        *,
        term_totals: Mapping[str, Any] | None = None,
        failure: str | None = None,
        cpu_seconds: float = 0.0,
    ) -> None:
        """Record the mean `metrics` per evaluation episode of a trial or trial id, or else its `failure`.

        `term_totals` has the mean total per episode of each of `trial.terms`, before weighting.
        The result is on disk when this returns. After an InputError nothing has changed.
        """
        if (metrics is None) == (failure is None) or not (
            failure is None or (isinstance(failure, str) and failure)
        ):
            raise InputError('tell needs either metrics, or failure="the reason" as a non-empty string.')
        if not (isinstance(cpu_seconds, Real) and 0 <= float(cpu_seconds) < math.inf):
            raise InputError(f"cpu_seconds must be a finite number of at least 0, not {cpu_seconds!r}.")
        with self._lock_plan() as plan:
            trial = self._find_trial(plan, trial.id if isinstance(trial, Trial) else trial)
            job_metrics = {} if failure else convert_metrics(plan.config, trial, metrics, term_totals)
            plan.commit_result(trial.id, job_metrics, failure, float(cpu_seconds))

    def get_trial(self, trial_id: str) -> Trial:
        """Return a trial that awaits its result."""
        with self._lock_plan() as plan:
            return self._find_trial(plan, trial_id)

    def list_outstanding_trials(self) -> list[Trial]:
        """Return the trials that `ask` has returned in any process, and that have not been told."""
        with self._lock_plan() as plan:
            return [build_trial(plan.config, plan.ready_jobs[id]) for id in self._read_asked_ids(plan)]

    def _attach_directory(self, directory: RunDirectory) -> None:
        self.path = directory.path
        # The caller's trainer may change the working directory.
        self._directory = RunDirectory(directory.path.absolute())
        self._plan: JournaledPlan | None = None
        with self._lock_plan():
            pass

    @contextmanager
    def _lock_plan(self) -> Iterator[JournaledPlan]:
        """Lock the run directory, and yield a plan that includes what other processes have told."""
        self._directory.check_is_run()
        message = f"Another process has held the lock of {self.path} for {LOCK_TIMEOUT_SECONDS:.0f} s."
        try:
            with lock_directory(
                self._directory.path, locked_message=message, timeout_seconds=LOCK_TIMEOUT_SECONDS
            ):
                # An exception may leave the plan ahead of the journal, so it is kept only on success.
                plan, self._plan = self._plan, None
                if plan is None or not plan.apply_appended_records():
                    plan = JournaledPlan(self._directory)
                yield plan
                self._plan = plan
        except OSError as error:
            raise EvoError(f"Cannot write to {error.filename or self.path}: {error.strerror}.") from error

    def _find_trial(self, plan: JournaledPlan, trial_id: object) -> Trial:
        if not isinstance(trial_id, str):
            raise InputError(f"Expected a trial from ask(), or its id, not {reprlib.repr(trial_id)}.")
        if trial_id in plan.ready_jobs:
            return build_trial(plan.config, plan.ready_jobs[trial_id])
        if plan.has_result(trial_id):
            raise InputError(f"Trial {trial_id} has already been told. Its first result is kept.")
        raise InputError(
            f"{self.path} has no trial {reprlib.repr(trial_id)} that awaits a result. "
            "list_outstanding_trials() returns those that do."
        )

    def _read_asked_ids(self, plan: JournaledPlan) -> dict[str, None]:
        """Return the outstanding ids, as an ordered set."""
        path = self._directory.path / ASKED_FILE
        ids = path.read_text("ascii", errors="replace").split() if path.exists() else []
        return dict.fromkeys(id for id in ids if id in plan.ready_jobs)

    def _write_asked_ids(self, ids: list[str]) -> None:
        write_atomically(self._directory.path / ASKED_FILE, "\n".join(ids).encode(), durable=False)


def _check_unused(directory: RunDirectory) -> None:
    if directory.is_run():
        raise InputError(
            f"{directory.path} already holds a run. Continue it with evo.Search.resume(path), "
            "join it with evo.Search.open(path), or choose another `out`."
        )
    directory.check_empty()


def _load_trial_config(source: ConfigSource, overrides: Overrides | None) -> SearchConfig:
    """Load a config whose learner is external, and whose every training job is one evaluated trial."""
    config = load_external_config(source, overrides)
    for name, goal in config.goals.items():
        if LEAGUE in goal.training_opponents:
            raise InputError(f"goals.{name}.training: evo.Search has no policies to play as {LEAGUE}.")
    # Curves cost a trial per point, and fixed policies need code that a trainer may not have.
    finals = {"checkpoints": 1, "baselines": ["zero"]} | config.finals.model_dump(exclude_unset=True)
    search = config.search.model_copy(update={"job_steps": config.search.total_timesteps})
    config = config.model_copy(update={"search": search, "finals": config.finals.model_validate(finals)})
    return apply_train_step_budget(config)
