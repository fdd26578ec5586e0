"""The tutorial, followed block by block as a reader would."""

import contextlib
import re
import shlex
from pathlib import Path

import pytest
from typer.testing import CliRunner

import evo
from evo.cli import app

TUTORIAL = Path(__file__).parents[2] / "docs" / "your-problem.md"
BLOCK = re.compile(r"^```(\w+)(?: file=(\S+))?\n(.*?)^```", re.MULTILINE | re.DOTALL)


@pytest.fixture(scope="module")
def tutorial_directory(tmp_path_factory):
    directory = tmp_path_factory.mktemp("tutorial")
    with contextlib.chdir(directory):
        for language, file, text in BLOCK.findall(TUTORIAL.read_text("utf-8")):
            if file:
                with Path(file).open("a") as output_file:
                    output_file.write(text)
                continue
            assert language == "sh"
            for command in text.replace("\\\n", "").splitlines():
                program, *arguments = shlex.split(command)
                result = CliRunner().invoke(app, arguments, catch_exceptions=False)
                assert (program, result.exit_code) == ("evo", 0), result.output
    return directory


@pytest.mark.parametrize("run", ["rover", "table"])
def test_the_survivor_rewards_progress_and_beats_the_standard_baseline(tutorial_directory, run):
    [survivor] = evo.open_run(tutorial_directory / "runs" / run).goals["arrive"]["survivors"]
    assert re.search(r"(^|\+ )([\d.]+\*)?progress", survivor["reward"])
    assert survivor["versus"]["standard"]["verdict"] == "better"


def test_the_plugged_in_learner_and_space_were_the_ones_used(tutorial_directory):
    run = evo.open_run(tutorial_directory / "runs" / "table")
    assert run.weights("arrive")["values"].shape == (13, 13, 4)
    assert any(candidate["parent"] for candidate in run.candidates)
