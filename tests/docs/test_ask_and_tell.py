import re
import runpy
import shlex
import subprocess
import sys
from pathlib import Path

import pytest

import evo

PAGE = Path(__file__).parents[2] / "docs" / "ask-and-tell.md"
FILES = dict(re.findall(r"^```\w+ file=(\S+)\n(.*?)^```", PAGE.read_text("utf-8"), re.MULTILINE | re.DOTALL))


@pytest.fixture(autouse=True)
def _write_examples(tmp_path, monkeypatch):
    for name, text in FILES.items():
        (tmp_path / name).write_text(text)
    monkeypatch.chdir(tmp_path)
    monkeypatch.syspath_prepend(tmp_path)


def test_the_first_search_beats_its_baselines(capsys):
    runpy.run_path("search.py")
    [survivor] = evo.open_run("runs/rover").goals["far"]["survivors"]
    assert capsys.readouterr().out == survivor["reward"] + "\n"
    assert {name: entry["verdict"] for name, entry in survivor["versus"].items()} == {
        "standard": "better",
        "zero": "better",
    }


def test_jobs_that_submit_their_successors_finish_the_search(monkeypatch):
    search = evo.Search("search.yaml", overrides={"search": {"population": 2, "mutations": 0, "rungs": [5]}})
    queue = [["job.py", str(search.path)]]
    monkeypatch.setattr(subprocess, "run", lambda command, check: queue.append(shlex.split(command[-1])[1:]))
    while queue:
        monkeypatch.setattr(sys, "argv", queue.pop())
        runpy.run_path("job.py")
    assert search.is_finished
