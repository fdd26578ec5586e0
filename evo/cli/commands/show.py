"""`evo show`."""

import json
import sys
from typing import Annotated

import typer

from evo.cli.application import AsJson, RunPath, app, handle_cli_errors
from evo.errors import InputError


@app.command()
def show(
    path: RunPath,
    candidate: Annotated[
        str | None, typer.Argument(metavar="CANDIDATE", help="An id, a goal's name, or a study's learner.")
    ] = None,
    as_json: AsJson = False,
    as_csv: Annotated[bool, typer.Option("--csv", help="Print every score as CSV.")] = False,
    table: Annotated[
        str | None, typer.Option(metavar="NAME", help="Print another table as CSV, such as curves.")
    ] = None,
) -> None:
    """Print each goal's survivors beside the baselines, one candidate's history, or a study's results."""
    from evo.reporting.terminal.search import print_candidate, print_run
    from evo.reporting.terminal.study import print_study
    from evo.results.loader import open_run
    from evo.results.run import Run
    from evo.results.study import Study

    with handle_cli_errors():
        if as_json and (as_csv or table):
            raise InputError("Choose one of --json and --csv.")
        run = open_run(path)
        get_details = run.learner if isinstance(run, Study) else run.candidate
        selection = None if candidate is None else get_details(candidate)
        if as_json:
            print(json.dumps(selection or run.summary(), indent=2, allow_nan=False))
        elif as_csv or table:
            row_id = selection["id"] if selection and isinstance(run, Run) else candidate
            run.table(table or "scores").write_csv(sys.stdout, row_id=row_id)
        elif isinstance(run, Study):
            print_study(run, learner_label=candidate)
        elif selection:
            print_candidate(selection)
        else:
            print_run(run)
