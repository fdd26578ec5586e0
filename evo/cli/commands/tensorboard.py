"""`evo tensorboard`."""

import shlex

from evo.cli.application import RunPath, app, handle_cli_errors


@app.command()
def tensorboard(path: RunPath) -> None:
    """Write a run's TensorBoard logs, or bring those of a live run up to date."""
    from evo.reporting.tensorboard import write_tensorboard

    with handle_cli_errors():
        log_directory = write_tensorboard(path)
        print(f"View the logs with: tensorboard --logdir {shlex.quote(str(log_directory))}")
