"""A run in each released format, with the `evo show --json` output of that release. Never regenerate them."""

import json
import shutil
from pathlib import Path

import pytest

import evo
from evo.storage.records import FORMAT

STORED = Path(__file__).with_name("stored")


@pytest.fixture(params=range(1, FORMAT + 1))
def stored(request, tmp_path):
    name = f"format-{request.param}"
    return shutil.copytree(STORED / name, tmp_path / name), json.loads((STORED / f"{name}.json").read_text())


def assert_superset(actual, expected):
    """Assert that `actual` matches `expected`, except that its dicts may have more keys."""
    if isinstance(expected, dict):
        for key in expected:
            assert_superset(actual[key], expected[key])
    elif isinstance(expected, list):
        for pair in zip(actual, expected, strict=True):
            assert_superset(*pair)
    else:
        assert actual == pytest.approx(expected)


def test_a_stored_run_opens_with_all_its_results(stored):
    path, summary = stored
    run = evo.open_run(path)
    assert_superset(run.summary(), summary)
    assert run.weights("win", seed=4)["0.weight"].shape == (4, 8)
    assert run.trace("cooperate")["self"].shape == (80, 17)
    assert_superset(evo.resume(path, serial=True, quiet=True).summary(), summary)


def test_a_stored_run_can_be_extended(stored):
    path, summary = stored
    run = evo.resume(path, overrides={"search.mutations": 4}, serial=True, quiet=True)
    rewards = [candidate["reward"] for candidate in run.candidates]
    assert run.status == "finished"
    assert rewards[:-2] == [candidate["reward"] for candidate in summary["candidates"]]


def test_a_stored_study_opens_with_all_its_results(tmp_path):
    path = shutil.copytree(STORED / "format-1-study", tmp_path / "study")
    study = evo.resume(path, serial=True, quiet=True)
    assert_superset(study.summary(), json.loads((STORED / "format-1-study.json").read_text()))
    assert study.weights("deep-vr-coach", trial=1)["1.weight"].shape == (3, 4)
