from pathlib import Path

import pytest
from typer.testing import CliRunner

import evo
from evo.cli import app
from evo.execution.serial_executor import SerialExecutor

LEVERS = {
    "plugin": str(Path(__file__).with_name("levers.py")),
    "environment": {
        "name": "pettingzoo",
        "make": "Levers",
        "bots": ["always_two"],
        "features": {"one": "action == 1", "two": "action == 2", "twin": "action == 2"},
    },
    "learner": {"name": "greedy"},
    "goals": {"high": {"fitness": "score", "opponents": ["always_two"]}},
    "space": {"name": "fixed", "signals": ["two + twin + 0.5*one"]},
    "search": {"rungs": [{"steps": 10, "games": 1, "game_steps": 1}], "seeds": 2},
    "finals": {"games": 2, "game_steps": 1, "checkpoints": 2},
}


@pytest.fixture
def levers(tmp_path):
    """Return a function that runs a search in `Levers`. Against `always_two`, the levers score 2, 12, 22."""

    def run_search(*rewards, **overrides):
        space_overrides = {"space.signals": list(rewards)} if rewards else {}
        return evo.run(
            LEVERS, out=tmp_path / "run", overrides=space_overrides | overrides, serial=True, quiet=True
        )

    return run_search


@pytest.fixture
def command():
    return lambda *arguments: CliRunner().invoke(app, list(map(str, arguments)), catch_exceptions=False)


@pytest.fixture
def submitted(monkeypatch):
    """Return the list of tasks submitted to the serial executor, which grows as they are."""
    tasks, submit = [], SerialExecutor.submit
    monkeypatch.setattr(SerialExecutor, "submit", lambda self, task: (submit(self, task), tasks.append(task)))
    return tasks
