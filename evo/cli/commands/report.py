"""`evo report`."""

from pathlib import Path
from typing import Annotated

import typer

from evo.cli.application import RunPath, app, handle_cli_errors


@app.command()
def report(
    path: RunPath,
    out: Annotated[
        Path | None, typer.Option(metavar="FILE", help="By default RUN-report.html, beside the run.")
    ] = None,
) -> None:
    """Write the results, charts and replays as one HTML file that works offline."""
    from evo.reporting.html.api import report as write_report

    with handle_cli_errors():
        print(write_report(path, out=out))
