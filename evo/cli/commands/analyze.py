"""`evo analyze`."""

import json
from typing import Annotated

import typer

from evo.analysis.defaults import DEFAULT_TOLERANCE
from evo.cli.application import Address, AsJson, RunPath, Serial, Workers, app, handle_cli_errors


@app.command()
def analyze(
    path: RunPath,
    ablate: Annotated[
        bool, typer.Option("--ablate", help="Retrain without each term, simplify, and list statistical ties.")
    ] = False,
    cross_play: Annotated[
        bool, typer.Option("--cross-play", help="Evaluate survivors against each other and all opponents.")
    ] = False,
    goals: Annotated[
        list[str] | None, typer.Option("--goal", metavar="NAME", help="Only this goal. May be repeated.")
    ] = None,
    seeds: Annotated[
        int | None,
        typer.Option(metavar="N", help="Training seeds per ablated reward. By default, finals.seeds."),
    ] = None,
    tolerance: Annotated[
        float,
        typer.Option(metavar="FRACTION", help="Non-inferiority margin, as a fraction of a survivor's gain."),
    ] = DEFAULT_TOLERANCE,
    as_json: AsJson = False,
    workers: Workers = None,
    address: Address = None,
    serial: Serial = False,
) -> None:
    """Analyze why the survivors work. Without --ablate or --cross-play, run both."""
    from evo.analysis import api
    from evo.reporting.terminal.analysis import print_analysis
    from evo.results.run import Run

    with handle_cli_errors():
        results = api.analyze(
            path,
            ablate=ablate,
            cross_play=cross_play,
            goals=goals or (),
            seeds=seeds,
            tolerance=tolerance,
            workers=workers,
            address=address,
            serial=serial,
        )
        if as_json:
            print(json.dumps(results, indent=2, allow_nan=False))
        else:
            print_analysis(Run(path), results)
