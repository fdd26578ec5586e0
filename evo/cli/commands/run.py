"""`evo run` and `evo resume`."""

from pathlib import Path
from typing import Annotated

import typer

from evo.cli.application import (
    Address,
    Assignments,
    RunPath,
    Serial,
    Workers,
    app,
    handle_cli_errors,
)

StorageUri = Annotated[
    str | None,
    typer.Option(metavar="URI", help="Mirror the run as it goes to s3://BUCKET/PREFIX, gs://... or a path."),
]


@app.command()
def run(
    config: Annotated[str, typer.Argument(metavar="CONFIG", help="A YAML file, or a preset's name.")],
    out: Annotated[
        Path | None, typer.Option(metavar="DIR", help="A new directory. By default, under runs/.")
    ] = None,
    storage_uri: StorageUri = None,
    assignments: Assignments = None,
    workers: Workers = None,
    address: Address = None,
    serial: Serial = False,
    dry_run: Annotated[
        bool, typer.Option("--dry-run", help="Validate the config, and estimate resources and duration.")
    ] = False,
) -> None:
    """Search for rewards, or run a study of feedback learners, then print the results."""
    from evo import api
    from evo.config.loading import parse_overrides
    from evo.execution.options import ExecutionOptions
    from evo.formatting import format_labeled_rows
    from evo.reporting.terminal.api import print_results

    with handle_cli_errors():
        overrides = parse_overrides(assignments or [])
        if dry_run:
            rows = api.estimate_run(
                config, out, overrides, ExecutionOptions(workers, address, serial), storage_uri
            )
            print("\n".join(format_labeled_rows(rows)))
        else:
            print_results(
                api.run(
                    config,
                    out=out,
                    storage_uri=storage_uri,
                    overrides=overrides,
                    workers=workers,
                    address=address,
                    serial=serial,
                )
            )


@app.command()
def resume(
    path: RunPath,
    out: Annotated[
        Path | None,
        typer.Option(
            metavar="DIR", help="For a mirror, the new directory to restore it to. By default, under runs/."
        ),
    ] = None,
    storage_uri: StorageUri = None,
    assignments: Assignments = None,
    workers: Workers = None,
    address: Address = None,
    serial: Serial = False,
) -> None:
    """Resume an interrupted run, or extend one with --set search.max_train_steps=N or search.mutations=N.

    --set study.trials=N extends a study. --set plugin=FILE resumes with a corrected plug-in.
    """
    from evo import api
    from evo.config.loading import parse_overrides
    from evo.reporting.terminal.api import print_results

    with handle_cli_errors():
        overrides = parse_overrides(assignments or [])
        print_results(
            api.resume(
                path,
                out=out,
                storage_uri=storage_uri,
                overrides=overrides,
                workers=workers,
                address=address,
                serial=serial,
            )
        )
