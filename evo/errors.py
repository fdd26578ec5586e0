"""Errors that are shown to the user as a message, without a traceback."""


class EvoError(Exception):
    """The run cannot continue. Its recorded results are kept."""

    exit_code = 1


class InputError(EvoError):
    """A config, option or path is invalid. Nothing was changed."""

    exit_code = 2


class JobFailedError(EvoError):
    """A job's own code fails, so resuming with the same code would end the same way."""


class SearchFailedError(JobFailedError):
    """No candidate could be scored."""


class VersionMismatchError(EvoError):
    """A process has different code or libraries than the driver loaded at start-up."""

    def __init__(self, mismatch: str) -> None:
        super().__init__(
            f"evo's code or libraries changed: {mismatch}. No result was recorded from the changed code. "
            "Restore it to keep results unchanged; resuming without doing so records the change in the run. "
            "In Python, restart the interpreter first."
        )
