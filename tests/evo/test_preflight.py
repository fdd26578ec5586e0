"""A new run is checked before anything is written."""

import shutil

import pytest

import evo

UNPLAYED_OPPONENT = {"learner.seats": 2, "goals.win.training": ["robot", "self", "tracker"]}


def test_an_opponent_without_an_environment_is_rejected(tmp_path):
    with pytest.raises(evo.InputError, match=r"learner\.seats.* 4"):
        evo.run("smoke", out=tmp_path / "run", overrides=UNPLAYED_OPPONENT, serial=True, quiet=True)
    assert not (tmp_path / "run").exists()


def test_a_run_that_would_fill_the_disk_is_rejected(tmp_path, monkeypatch):
    usage = shutil.disk_usage(tmp_path)._replace(free=1_000)
    monkeypatch.setattr(shutil, "disk_usage", lambda path: usage)
    with pytest.raises(evo.InputError, match="disk"):
        evo.run("smoke", out=tmp_path / "run", serial=True, quiet=True)
    assert not (tmp_path / "run").exists()


def test_a_run_cannot_be_written_into_another_runs_reserved_directory(levers):
    with pytest.raises(evo.InputError, match="reserved"):
        evo.run("smoke", out=levers().path / "follow-ups", serial=True, quiet=True)
