"""`evo verify`."""

import json
from typing import Annotated

import typer

from evo.analysis.defaults import DEFAULT_EPISODE_COUNT
from evo.cli.application import Address, AsJson, RunPath, Serial, Workers, app, handle_cli_errors


@app.command()
def verify(
    path: RunPath,
    games: Annotated[
        int, typer.Option(metavar="N", help="Atari episodes per opponent, split among the final seeds.")
    ] = DEFAULT_EPISODE_COUNT,
    goals: Annotated[
        list[str] | None, typer.Option("--goal", metavar="NAME", help="Only this goal. May be repeated.")
    ] = None,
    as_json: AsJson = False,
    workers: Workers = None,
    address: Address = None,
    serial: Serial = False,
) -> None:
    """Evaluate a Pong run's survivors on the Atari emulator, and compare with the simulator."""
    from evo.analysis.verification import api
    from evo.reporting.terminal.verification import print_verification
    from evo.results.run import Run

    with handle_cli_errors():
        verification = api.verify(
            path, games=games, goals=goals or (), workers=workers, address=address, serial=serial
        )
        if as_json:
            print(json.dumps(verification, indent=2, allow_nan=False))
        else:
            print_verification(Run(path), verification)
