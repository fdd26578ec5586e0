"""`evo teach`."""

from pathlib import Path
from typing import Annotated

import typer

from evo.cli.application import Assignments, app, handle_cli_errors


@app.command()
def teach(
    task: Annotated[
        str,
        typer.Argument(
            metavar="TASK",
            help="mountain-car, navigation, bowling, pong, a Gymnasium id, a study's config, "
            "or the directory of a session to continue.",
        ),
    ],
    learner: Annotated[
        str | None, typer.Option(metavar="NAME", help="A feedback learner. By default, the task's TAMER.")
    ] = None,
    out: Annotated[
        Path | None,
        typer.Option(metavar="DIR", help="A new directory, or a session to resume. By default, under runs/."),
    ] = None,
    assignments: Assignments = None,
    port: Annotated[
        int, typer.Option(metavar="N", help="By default, any free port.", show_default=False)
    ] = 0,
    no_browser: Annotated[bool, typer.Option("--no-browser", help="Only print the link.")] = False,
) -> None:
    """Train an agent in your browser, by giving positive or negative feedback as it acts."""
    from evo.config.loading import parse_overrides
    from evo.feedback.session import api

    with handle_cli_errors():
        overrides = parse_overrides(assignments or [])
        print(
            api.teach(task, learner=learner, out=out, overrides=overrides, port=port, browser=not no_browser)
        )
