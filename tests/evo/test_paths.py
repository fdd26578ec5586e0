"""An output path may be inside a run or a session, but never on one of its own entries."""

import pytest

import evo
from evo.errors import InputError
from evo.paths import resolve_output_path

RUN_ENTRIES = ["run.json", "journal", "blobs", "lock", "follow-ups"]
SESSION_ENTRIES = ["recording.jsonl", "lock", "study.yaml", "encoder.safetensors"]


@pytest.mark.parametrize(
    ("marker", "entries"),
    [("run.json", RUN_ENTRIES), ("journal", RUN_ENTRIES), ("recording.jsonl", SESSION_ENTRIES)],
)
def test_reserved_entries_are_rejected_even_before_they_exist(marker, entries, tmp_path):
    (tmp_path / marker).touch()
    for entry in entries:
        for name in (entry, f"{entry}.partial", f"{entry}/nested/file", f"other/../{entry}"):
            with pytest.raises(InputError, match="is reserved for the"):
                resolve_output_path(tmp_path / name)
    assert resolve_output_path(tmp_path / "report.html") == tmp_path / "report.html"


def test_symbolic_links_into_and_out_of_a_run_are_rejected(tmp_path):
    for name in ("run", "storage"):
        (tmp_path / name).mkdir()
    (tmp_path / "run" / "run.json").touch()
    (tmp_path / "run" / "blobs").symlink_to(tmp_path / "storage")
    (tmp_path / "link").symlink_to(tmp_path / "run" / "lock")
    for name in ("link", "run/blobs/file"):
        with pytest.raises(InputError, match="is reserved for the run"):
            resolve_output_path(tmp_path / name)


def test_names_are_not_reserved_outside_runs_and_sessions(tmp_path):
    assert resolve_output_path(tmp_path / "blobs" / "lock") == tmp_path / "blobs" / "lock"


def test_a_uri_given_as_a_run_directory_is_rejected_without_its_credentials():
    with pytest.raises(InputError, match="not a URI") as error:
        evo.Search.resume("s3://key:secret@bucket/run")
    assert "secret" not in str(error.value)
