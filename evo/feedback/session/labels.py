"""The session page's title, action names, advice and initial speed."""

from pathlib import Path
from typing import NamedTuple

from evo.errors import InputError
from evo.feedback.session.config import SessionConfig
from workers.feedback.interface import STEP_SECONDS

NORMAL_SPEED = 1 / STEP_SECONDS
DEFAULT_ADVICE = "Press good when you like what the agent has just done, and bad when you do not."


class UiLabels(NamedTuple):
    title: str
    actions: list[str]
    advice: str
    speed: float
    """Steps per second."""


def get_ui_labels(session: SessionConfig) -> UiLabels:
    hints = session.config.environment.get_ui_hints()
    action_names = session.config.study.action_names or hints.action_names
    if len(action_names) != len(hints.action_names):
        raise InputError(
            f"study.action_names has {len(action_names)} names, but the environment has "
            f"{len(hints.action_names)} actions. Give one name for each, in order."
        )
    return UiLabels(
        title=f"{Path(session.task).name} \N{MIDDLE DOT} {session.label}",
        actions=list(action_names),
        advice=hints.advice or DEFAULT_ADVICE,
        speed=min(hints.steps_per_second or NORMAL_SPEED, NORMAL_SPEED),
    )
