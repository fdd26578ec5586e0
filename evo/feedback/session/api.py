"""Running an interactive session, from startup to its summary."""

import os
import webbrowser
from dataclasses import dataclass
from pathlib import Path
from threading import Thread

from rich.console import Console

from evo.config.loading import Overrides
from evo.errors import EvoError, InputError
from evo.feedback.session.commands import format_continue_command, list_next_commands
from evo.feedback.session.config import TASKS
from evo.feedback.session.directory import choose_default_directory, find_earlier_session
from evo.formatting import format_quantity
from evo.paths import RECORDING_FILE, STUDY_FILE, PathName, expand_home, resolve_output_path
from evo.results.loader import RunPath


@dataclass(frozen=True)
class SessionSummary:
    """A session's totals, including those from before it was continued."""

    folder: Path
    """The session directory."""
    task: str
    steps: int
    good: int
    bad: int
    scores: tuple[float, ...]
    """The score of each finished episode."""
    study: Path | None
    """The study config that replays the recording, or None if the environment is not deterministic."""

    def __fspath__(self) -> str:
        """Make a summary usable wherever the path of its directory is, as in `evo.export`."""
        return str(self.folder)

    def __str__(self) -> str:
        last_score = f", the last scoring {self.scores[-1]:g}" if self.scores else ""
        lines = [
            f"{self.folder} holds {self.steps:,} steps, "
            f"{self.good:,} good and {self.bad:,} bad feedback events, "
            f"and {len(self.scores):,} finished episode{'s' * (len(self.scores) != 1)}{last_score}."
        ]
        commands = list_next_commands(
            self.folder, is_replayable=self.study is not None, has_feedback=self.good + self.bad > 0
        )
        lines += (f"{caption}:\n  {command}" for caption, command in commands.items())
        return "\n".join(lines)


def teach(
    task: PathName,
    *,
    learner: str | None = None,
    out: RunPath | None = None,
    overrides: Overrides | None = None,
    port: int = 0,
    browser: bool = True,
) -> SessionSummary:
    """Serve the feedback page until the user presses Finish, and print its URL to standard error.

    `task` is mountain-car, navigation, bowling, pong, a Gymnasium id, a study's config file, or the directory
    of a session to continue. If `out` holds a session, it is continued too. `port=0` selects any free port.
    """
    from evo.feedback.session.initialization import open_session
    from evo.feedback.session.server import format_session_error, open_listener, serve_session

    new_task, directory = _resolve_target(os.fspath(task), out)
    console = Console(stderr=True, markup=False, highlight=False, emoji=False, soft_wrap=True)
    with (
        open_listener(port) as listener,
        open_session(new_task, directory, learner, overrides or {}, console) as (session, controller),
    ):

        def build_summary() -> SessionSummary:
            return SessionSummary(
                controller.store.directory,
                session.task,
                steps=len(controller.steps),
                **controller.count_feedback(),
                scores=tuple(controller.agent.scores),
                study=controller.store.directory / STUDY_FILE if session.is_replayable else None,
            )

        if new_task and not out and (notice := _describe_earlier_session(new_task, session.is_replayable)):
            controller.notice = notice
            console.print(notice)
        try:
            with serve_session(controller, listener) as server:
                console.print(f"Teach at this link, and end with Finish or Ctrl-C:\n{server.url}")
                if browser:
                    # Some browser commands block until the browser is closed.
                    Thread(target=webbrowser.open, args=[server.url], daemon=True).start()
                error = server.completion.exception()
        except KeyboardInterrupt:
            raise KeyboardInterrupt(str(build_summary())) from None
        if error:
            raise EvoError(f"{format_session_error(error)}\n{build_summary()}") from error
        return build_summary()


def _resolve_target(task: str, out: RunPath | None) -> tuple[str | None, Path]:
    """Return the task, or None if `task` is a session's path, and the session directory."""
    path = expand_home(task)
    directory = path.parent if path.name == RECORDING_FILE else path
    if task in TASKS or not os.path.isfile(directory / RECORDING_FILE):  # noqa: PTH113 (Path's own may raise)
        return task, resolve_output_path(out) if out else choose_default_directory(task)
    if out and resolve_output_path(out).resolve() != directory.resolve():
        raise InputError(f"{task} is a session, which continues in its own directory. Remove --out.")
    return None, directory


def _describe_earlier_session(task: str, is_replayable: bool) -> str:
    if (earlier_session := find_earlier_session(task)) is None:
        return ""
    directory, transcript = earlier_session
    text = f"This is a new session. {directory} holds an earlier one"
    text += f" of {format_quantity(len(transcript.steps), 'step')}."
    if not is_replayable:
        return text
    return (
        f"{text} To continue that one instead, end this one and run:\n  {format_continue_command(directory)}"
    )
