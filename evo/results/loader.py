"""Opening a run directory as a `Run` or a `Study`."""

import os

from evo.config.loading import is_study_config
from evo.results.run import Run
from evo.results.stored_run import open_mirror
from evo.results.study import Study
from evo.storage.run_directory import RunDirectory

RunPath = str | os.PathLike[str]
"""The path of a run directory, the URI or path of a mirror, or an opened run, which is path-like."""


def open_run(path: RunPath) -> Run | Study:
    """Return a snapshot of a finished, running or interrupted run."""
    mirror = open_mirror(path)
    run_type = Study if is_study_config((mirror or RunDirectory(path)).read_config()) else Run
    return run_type(mirror or path)


def ensure_run(run: RunPath) -> Run | Study:
    """Open `run`, unless it is open already."""
    return run if isinstance(run, Run | Study) else open_run(run)


def ensure_search_run(run: RunPath) -> Run:
    """Open `run` as a search, unless it is open already. A study raises InputError."""
    return run if isinstance(run, Run) else Run(run)
