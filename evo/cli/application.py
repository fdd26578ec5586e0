"""What all commands share: the application, common options, and error handling.

Commands import the rest of evo only when they run, so that `evo --help` starts quickly.
"""

import sys
from collections.abc import Iterator
from contextlib import contextmanager
from importlib import metadata
from typing import Annotated

import typer

from evo.errors import EvoError

INTERRUPTED_EXIT_CODE = 130

app = typer.Typer(
    help="State goals, get the reward signals that teach them. Start with: evo run pong",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
)


def _print_version(is_requested: bool) -> None:
    if is_requested:
        print(metadata.version("evo-rewards"))
        raise typer.Exit


@app.callback()
def _declare_global_options(
    version: Annotated[
        bool, typer.Option("--version", help="Print the version.", callback=_print_version, is_eager=True)
    ] = False,
) -> None: ...


# Not a Path, which would reduce the two slashes of a URI to one.
RunPath = Annotated[str, typer.Argument(metavar="RUN", help="A run directory, or the URI of its mirror.")]
Assignments = Annotated[
    list[str] | None,
    typer.Option("--set", metavar="KEY=VALUE", help="Override one config key. May be repeated."),
]
Workers = Annotated[
    int | None, typer.Option(metavar="N", help="Number of concurrent jobs. By default, one per usable CPU.")
]
Address = Annotated[
    str | None,
    typer.Option(metavar="HOST:PORT", help="A Ray cluster's head, auto or local. By default, $RAY_ADDRESS."),
]
Serial = Annotated[bool, typer.Option("--serial", help="Run jobs in this process, without Ray.")]
AsJson = Annotated[bool, typer.Option("--json", help="Print JSON.")]


@contextmanager
def handle_cli_errors() -> Iterator[None]:
    try:
        yield
    except EvoError as error:
        print(error, file=sys.stderr)
        raise typer.Exit(error.exit_code) from None
    except SystemExit as error:
        from workers.plugins import format_error

        # evo itself exits through typer.Exit, so this comes from a plug-in or a library.
        # Rich exits when the reader of a pipe, such as `head`, has closed it.
        if not isinstance(error.__context__, BrokenPipeError):
            print(f"sys.exit was called before evo finished: {format_error(error)}", file=sys.stderr)
        raise typer.Exit(EvoError.exit_code) from None
    except KeyboardInterrupt as interruption:
        print(f"Interrupted. {interruption}".strip(), file=sys.stderr)
        raise typer.Exit(INTERRUPTED_EXIT_CODE) from None
