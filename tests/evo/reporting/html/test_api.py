"""`evo report`, and the files that it may and may not write."""

import shutil
from pathlib import Path

import pytest

STORED = Path(__file__).parents[2] / "storage" / "stored" / "format-1"


@pytest.fixture
def run(tmp_path):
    return shutil.copytree(STORED, tmp_path / "old")


def read_files(directory):
    return {path: path.read_bytes() for path in directory.rglob("*") if path.is_file()}


def test_report_is_written_beside_run_and_replaces_earlier_report(run, tmp_path, monkeypatch, command):
    before, expected = read_files(run), tmp_path / "old-report.html"
    assert command("report", run).stdout == f"{expected}\n"
    page = expected.read_bytes()
    expected.write_bytes(page[:1_000])
    assert command("report", run).exit_code == 0
    assert expected.read_bytes() == page
    monkeypatch.chdir(run)
    assert command("report", ".").stdout == f"{expected}\n"
    assert read_files(run) == before


def test_out_may_be_in_new_directory(run, tmp_path, command):
    assert command("report", run, "--out", tmp_path / "new" / "a.html").exit_code == 0
    assert (tmp_path / "new" / "a.html").read_text("utf-8").startswith("<!doctype html>")


@pytest.mark.parametrize(
    ("out", "message"),
    [
        ("lock", '"lock" is reserved for the run'),
        ("run.json", '"run.json" is reserved for the run'),
        ("blobs/a.html", '"blobs" is reserved for the run'),
        ("notes.txt", "is not an evo report"),
        (".", "is not a file"),
        ("notes.txt/a.html", "Cannot write"),
    ],
)
def test_invalid_out_changes_no_file(run, out, message, command):
    (run / "lock").touch()
    (run / "notes.txt").write_text("notes")
    before, result = read_files(run), command("report", run, "--out", run / out)
    assert result.exit_code == 2
    assert message in result.stderr
    assert read_files(run) == before


def test_directory_without_run_is_rejected(tmp_path, command):
    result = command("report", tmp_path / "nothing")
    assert result.exit_code == 2
    assert "is not a run directory" in result.stderr
    assert not list(tmp_path.iterdir())


def test_home_of_unknown_user_is_rejected(run, command):
    result = command("report", run, "--out", "~no-such-user/report.html")
    assert (result.exit_code, "unknown user" in result.stderr) == (2, True)
