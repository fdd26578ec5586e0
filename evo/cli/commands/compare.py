"""`evo compare`."""

import json
from typing import Annotated

import typer

from evo.cli.application import AsJson, app, handle_cli_errors


@app.command()
def compare(
    paths: Annotated[
        list[str], typer.Argument(metavar="RUN RUN...", help="Run directories. The first is the reference.")
    ],
    as_json: AsJson = False,
) -> None:
    """Print the results, costs and config differences of two or more runs side by side."""
    from evo.analysis import run_comparison
    from evo.reporting.terminal.run_comparison import print_run_comparison

    with handle_cli_errors():
        comparison = run_comparison.compare(*paths)
        if as_json:
            print(json.dumps(comparison, indent=2, allow_nan=False))
        else:
            print_run_comparison(comparison)
