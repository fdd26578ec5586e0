"""`evo export`."""

from pathlib import Path
from typing import Annotated

import typer

from evo.cli.application import app, handle_cli_errors


@app.command()
def export(
    path: Annotated[
        str,
        typer.Argument(metavar="RUN", help="A run directory, the URI of its mirror, or a teaching session."),
    ],
    out: Annotated[Path, typer.Option(metavar="DIR", help="A new directory.")],
    candidate: Annotated[
        str | None,
        typer.Argument(
            metavar="[CANDIDATE]",
            help="The id of a candidate or an evaluated reward, a goal's name, or standard. "
            "For a study, a learner.",
        ),
    ] = None,
    seed: Annotated[
        int, typer.Option(metavar="N", help="Index of the final-evaluation seed, or of a study's trial.")
    ] = 0,
    goal: Annotated[
        str | None, typer.Option(metavar="NAME", help="The goal whose standard reward or policy to export.")
    ] = None,
) -> None:
    """Write a reward and its policy, or a taught agent, as files that do not depend on evo."""
    from evo.export import api

    with handle_cli_errors():
        exported = api.export(path, candidate, out=out, seed=seed, goal=goal)
        if exported.reward:
            print(f"{exported.id}: {exported.reward}")
        print(f"Wrote {', '.join(exported.files)} to {exported.path}.", *exported.notes, sep="\n")
