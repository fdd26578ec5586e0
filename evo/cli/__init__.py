"""The `evo` command."""

import signal
from importlib import import_module

from evo.cli.application import app

# In the order of the help text. Importing a module adds its commands.
for module in (
    "init",
    "run",
    "show",
    "compare",
    "report",
    "evaluate",
    "analyze",
    "verify",
    "export",
    "tensorboard",
    "teach",
):
    import_module(f"evo.cli.commands.{module}")


def main() -> None:
    # Slurm and Kubernetes stop a process with SIGTERM.
    for signal_number in (signal.SIGINT, signal.SIGTERM):
        signal.signal(signal_number, signal.default_int_handler)
    app(prog_name="evo")
