"""`evo init`."""

from typing import Annotated

import typer

from evo.cli.application import app, handle_cli_errors
from evo.errors import InputError


@app.command()
def init(
    preset: Annotated[str | None, typer.Argument(metavar="PRESET", help="A preset's name.")] = None,
) -> None:
    """List the presets, or print one to start from: evo init pong > search.yaml"""
    from evo.config.presets import list_presets, read_preset_summary
    from workers.suggestions import format_unknown_name

    with handle_cli_errors():
        if preset is None:
            print("\n".join(f"{name:22}{read_preset_summary(path)}" for name, path in list_presets().items()))
        elif preset in list_presets():
            print(list_presets()[preset].read_text("utf-8"), end="")
        else:
            raise InputError(format_unknown_name("preset", preset, list_presets()))
