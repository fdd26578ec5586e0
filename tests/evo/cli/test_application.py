from unittest.mock import patch

import pytest
import typer
from rich.console import Console

from evo.cli.application import handle_cli_errors


def test_a_closed_output_pipe_ends_a_command_without_a_message(capsys):
    console = Console()
    with (
        patch.object(console, "_write_buffer", side_effect=BrokenPipeError),
        patch("os.dup2"),
        patch("sys.stdout"),
        pytest.raises(typer.Exit),
        handle_cli_errors(),
    ):
        console.print("row")
    assert capsys.readouterr().err == ""
