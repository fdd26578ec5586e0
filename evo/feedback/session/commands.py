"""The commands that the terminal and the page suggest for a session directory."""

import shlex
from pathlib import Path

from evo.feedback.session.config import TASKS
from evo.paths import STUDY_FILE


def format_continue_command(directory: Path) -> str:
    return shlex.join(["evo", "teach", _format_argument(directory)])


def list_next_commands(directory: Path, *, is_replayable: bool, has_feedback: bool) -> dict[str, str]:
    """Return each command that applies to an ended session, by its caption."""
    argument = _format_argument(directory)
    commands = {"Export the agent": shlex.join(["evo", "export", argument, "--out", f"{argument}-agent"])}
    if is_replayable:
        commands["Continue the session"] = format_continue_command(directory)
    if is_replayable and has_feedback:
        commands["Replay it to the learners"] = shlex.join(["evo", "run", f"{argument}/{STUDY_FILE}"])
    return commands


def _format_argument(directory: Path) -> str:
    """Return a path that the command line reads as neither a task nor an option."""
    text = str(directory if directory.name else directory.absolute())
    return f"./{text}" if text in TASKS or text.startswith("-") else text
