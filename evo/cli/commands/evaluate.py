"""`evo evaluate`."""

import json
from typing import Annotated

import typer

from evo.cli.application import Address, AsJson, RunPath, Serial, Workers, app, handle_cli_errors


@app.command()
def evaluate(
    path: RunPath,
    rewards: Annotated[
        list[str] | None,
        typer.Option("--reward", metavar="FORMULA", help="A reward to train. May be repeated."),
    ] = None,
    goals: Annotated[
        list[str] | None, typer.Option("--goal", metavar="NAME", help="Only this goal. May be repeated.")
    ] = None,
    seeds: Annotated[
        int | None,
        typer.Option(metavar="N", help="Train the survivors, baselines and rewards on N seeds in all."),
    ] = None,
    as_json: AsJson = False,
    workers: Workers = None,
    address: Address = None,
    serial: Serial = False,
) -> None:
    """Train any reward beside a run's survivors on the same seeds, or add seeds."""
    from evo.analysis import evaluation
    from evo.reporting.terminal.finals import print_goals

    with handle_cli_errors():
        results = evaluation.evaluate(
            path,
            rewards=rewards or (),
            goals=goals or (),
            seeds=seeds,
            workers=workers,
            address=address,
            serial=serial,
        )
        if as_json:
            print(json.dumps(results, indent=2, allow_nan=False))
        else:
            print_goals(results)
