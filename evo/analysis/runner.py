"""Running analysis jobs on the survivors of a stored run.

Each analysis has its own run directory inside the run's, so it resumes like any run and cannot corrupt the
search.
"""

import shlex
from collections import ChainMap
from collections.abc import Iterable, Mapping, Sequence
from contextlib import ExitStack
from dataclasses import replace
from functools import cache

from evo.config.external import ExternalAlgorithm
from evo.config.finals import MAX_SEED_COUNT, MIN_SEED_COUNT
from evo.errors import EvoError, InputError
from evo.execution.estimates.search import estimate_search_resources
from evo.execution.gpus import assign_gpu_fraction
from evo.execution.options import ExecutionOptions
from evo.execution.progress import ProgressDisplay
from evo.execution.recovery import is_intact
from evo.execution.runner import run_plan
from evo.execution.worker_pool import WorkerPool
from evo.plans import Job, JobResult, StaticPlan
from evo.results.run import Run
from evo.storage.blobs import CorruptBlobError
from evo.storage.records import FORMAT, RunHeader
from evo.storage.run_directory import RunDirectory, RunState
from workers.devices import diagnose_gpu
from workers.jobs.inline_inputs import JobWithInputs
from workers.learners.function.settings import FunctionAlgorithm
from workers.suggestions import format_unknown_name


def require_stored_policies(run: Run, analysis: str) -> None:
    if isinstance(learner := run.config.learner, FunctionAlgorithm | ExternalAlgorithm):
        raise InputError(f"{analysis} needs stored policies, but {learner.explain_missing_weights()}")


def select_goals(run: Run, goals: str | Sequence[str]) -> list[str]:
    """Return the requested goal names without duplicates. An unknown name raises InputError."""
    names = [goals] if isinstance(goals, str) else list(dict.fromkeys(goals))
    for name in names:
        if name not in run.config.goals:
            raise InputError(f"--goal: {format_unknown_name('goal', name, run.config.goals)}")
    return names


def require_finished_search(run: Run, command: str) -> None:
    if run.status != "finished":
        resume_hint = f"First run: {run.format_resume_command()}"
        hint = "Wait for it to finish." if run.status == "running" else resume_hint
        raise InputError(f"{command} needs a finished search, but {run.location} is {run.status}. {hint}")


def validate_seed_count(seed_count: int | None) -> None:
    if seed_count is not None and (
        type(seed_count) is not int or not MIN_SEED_COUNT <= seed_count <= MAX_SEED_COUNT
    ):
        raise InputError(f"--seeds must be from {MIN_SEED_COUNT} to {MAX_SEED_COUNT}, not {seed_count!r}.")


def format_flags(values: Mapping[str, object], options: ExecutionOptions, goals: Iterable[str]) -> list[str]:
    """Return the command-line flags that repeat a call. Flags whose value is falsy are omitted."""
    values = {
        **values,
        "--workers": options.workers,
        "--address": options.address,
        "--serial": options.serial,
    }
    flags = [name if value is True else f"{name}={value}" for name, value in values.items() if value]
    return flags + [f"--goal={name}" for name in goals]


class AnalysisRunner(ExitStack):
    """Runs batches of jobs on a worker pool that lives until the `with` block ends.

    `command` is the argument list of the command that resumes after an interruption.
    """

    def __init__(self, run: Run, options: ExecutionOptions, command: Sequence[str], *, quiet: bool) -> None:
        super().__init__()
        run.check_writable()
        if isinstance(run.config.learner, ExternalAlgorithm):
            raise InputError(
                f"evo cannot train or evaluate for {run.path}, because its trials run outside evo, through "
                "evo.Search. To compare rewards, start an evo.Search whose space is `fixed`."
            )
        self.run, self.config = run, run.load_executable_config()
        self.results = ChainMap[str, JobResult]({}, run.results)
        """The job results of all batches so far and of the search."""
        self._options, self._command, self._quiet = options, shlex.join(command), quiet
        self._read_artifact = cache(run.read_artifact)
        self._worker_pool: WorkerPool | None = None

    def run_jobs(self, analysis_name: str, jobs: Iterable[Job], status_line: str) -> None:
        """Run `jobs`, whose inputs are artifacts of the search, and add their results to `results`.

        Results are cached by job key across commands, so a key must identify all of its job's inputs.
        """
        required_jobs = list({job.key: job for job in jobs if job.key not in self.run.results}.values())
        directory = self.run.get_analysis_directory(analysis_name)
        # Read without the lock first: it cannot be acquired in a read-only run directory.
        state = _read_state(directory, analysis_name)
        if not _is_complete(directory, state, required_jobs):
            worker_pool = self._acquire_pool(is_training=any(job.steps for job in required_jobs))
            plan = StaticPlan([self._inline_inputs(job) for job in required_jobs], status_line)
            with directory.acquire_lock(), ProgressDisplay(quiet=self._quiet) as progress:
                state = _read_state(directory, analysis_name)
                # Do not journal failures: a journaled job is never retried, and no decision depends on it.
                run_plan(
                    directory,
                    state,
                    plan,
                    worker_pool=worker_pool,
                    progress=progress,
                    command=self._command,
                    records_failures=False,
                )
        self.results.update(state.results)

    def _acquire_pool(self, *, is_training: bool) -> WorkerPool:
        """Return a pool, reusing the current one if it is equal. Evaluation needs no GPU or memory check."""
        cpu_resources = self.config.resources.model_copy(update={"gpus": 0.0})
        requested_pool = (
            self._build_training_pool() if is_training else WorkerPool(self._options, cpu_resources)
        )
        if not (self._worker_pool and self._worker_pool.has_same_settings(requested_pool)):
            self.close()
            self._worker_pool = self.enter_context(requested_pool)
        return self._worker_pool

    def _build_training_pool(self) -> WorkerPool:
        devices, resources = self.config.get_devices(), self.config.resources
        # The default errors suggest changing `device` or `resources`, which a finished run cannot do.
        if "cuda" in devices and self._options.address and not resources.gpus:
            resources = assign_gpu_fraction(resources, gpus=1, workers=None)
        if "cuda" in devices and not self._options.address and (problem := diagnose_gpu()):
            raise InputError(
                f"Retraining uses the run's device: cuda, but {problem}. "
                "Use a machine or a cluster (--address) that has a GPU. "
                "To analyze without training, pass only --cross-play."
            )
        options = self._options.with_devices(devices, resources)
        estimate_search_resources(self.config, options).check_capacity()
        return WorkerPool(options, resources)

    def _inline_inputs(self, job: Job) -> Job:
        try:
            inputs = {name: self._read_artifact(ref.job_key, ref.name) for name, ref in job.inputs.items()}
        except CorruptBlobError as error:
            raise EvoError(f"{error}. `evo resume` repairs the run.") from None
        return replace(job, spec=JobWithInputs(job.spec, inputs), inputs={}) if inputs else job


def _read_state(directory: RunDirectory, analysis_name: str) -> RunState:
    return (
        directory.read_state()
        if directory.is_run()
        else RunState(RunHeader(FORMAT, {"follow_up": analysis_name}, []))
    )


def _is_complete(directory: RunDirectory, state: RunState, jobs: Sequence[Job]) -> bool:
    return all(job.key in state.results for job in jobs) and is_intact(directory, state)
