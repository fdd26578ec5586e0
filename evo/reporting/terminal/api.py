"""Terminal output for a run of either kind."""

from evo.reporting.terminal.search import print_run
from evo.reporting.terminal.study import print_study
from evo.results.run import Run
from evo.results.study import Study


def print_results(run: Run | Study) -> None:
    if isinstance(run, Study):
        print_study(run)
    else:
        print_run(run)
