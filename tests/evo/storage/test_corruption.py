"""Corruption is reported, and the lost data is recomputed."""

import errno
import json
import os
import zlib
from pathlib import Path

import pytest

import evo
from evo.errors import EvoError, InputError
from evo.execution.host import count_usable_cpus
from evo.storage.records import FORMAT
from evo.storage.run_directory import RunDirectory
from scripts.experiments.soak import list_recorded_keys, read_outcome
from workers.jobs.interface import CHECKPOINT
from workers.jobs.training import Train

CORRUPTIONS = {
    "missing": lambda path: path.unlink(),
    "truncated": lambda path: path.write_bytes(path.read_bytes()[:-20]),
    "corrupt": lambda path: path.write_bytes(flip_bit(path.read_bytes())),
}


def flip_bit(content):
    middle = len(content) // 2
    return content[:middle] + bytes([content[middle] ^ 1]) + content[middle + 1 :]


def read_files(path):
    return {file: file.read_bytes() for file in path.rglob("*") if file.is_file()}


@pytest.mark.parametrize("corruption", CORRUPTIONS)
def test_a_corrupt_policy_is_recomputed(runner, reference_run, run_copy, caplog, corruption):
    results = RunDirectory(run_copy).read_state().results.values()
    blob = min((run_copy / "blobs").iterdir())
    CORRUPTIONS[corruption](blob)
    assert read_outcome(runner.resume(run_copy)) == read_outcome(reference_run)
    assert f"{blob} is" in caplog.text
    # Each job that saved the blob runs again, after the job that saved its input checkpoint.
    assert runner.job_count == 2 * sum(blob.name in result.files.values() for result in results)


@pytest.mark.parametrize("corruption", CORRUPTIONS)
def test_corrupt_checkpoints_are_recomputed(runner, reference_run, tmp_path, caplog, monkeypatch, corruption):
    run, train = tmp_path / "run", Train.run

    def interrupt_at_first_checkpoint(spec, inputs):
        if CHECKPOINT in inputs:
            raise KeyboardInterrupt
        return train(spec, inputs)

    with monkeypatch.context() as patch:
        patch.setattr(Train, "run", interrupt_at_first_checkpoint)
        with pytest.raises(KeyboardInterrupt):
            runner.run(run)
    checkpoints = list((run / "blobs").iterdir())
    for checkpoint in checkpoints:
        CORRUPTIONS[corruption](checkpoint)
    assert read_outcome(runner.resume(run)) == read_outcome(reference_run)
    assert any(f"{checkpoint} is" in caplog.text for checkpoint in checkpoints)
    assert sorted(list_recorded_keys(run)) == sorted(list_recorded_keys(reference_run))


@pytest.mark.parametrize("corruption", CORRUPTIONS)
@pytest.mark.parametrize("name", ["run.json", "journal"])
def test_a_corrupt_header_or_journal_is_repaired(runner, reference_run, run_copy, caplog, name, corruption):
    CORRUPTIONS[corruption](run_copy / name)
    assert str(run_copy / name) in evo.open_run(run_copy).summary()["damage"][0]
    assert read_outcome(runner.resume(run_copy)) == read_outcome(reference_run)
    assert str(run_copy / name) in caplog.text
    assert evo.open_run(run_copy).status == "finished"


@pytest.mark.parametrize(("kind", "jobs"), [("started", 0), ("decided", 0), ("completed", 1)])
def test_a_corrupt_line_loses_only_its_own_record(runner, reference_run, run_copy, caplog, kind, jobs):
    lines = (run_copy / "journal").read_bytes().splitlines(keepends=True)
    index = next(index for index, line in enumerate(lines) if f'"type":"{kind}"'.encode() in line)
    lines[index] = flip_bit(lines[index])
    (run_copy / "journal").write_bytes(b"".join(lines))
    assert read_outcome(runner.resume(run_copy)) == read_outcome(reference_run)
    assert f"journal, line {index + 1} is corrupt" in caplog.text
    assert runner.job_count == jobs


@pytest.mark.parametrize("fraction", [0.02, 0.15, 0.3, 0.6])
def test_a_truncated_journal_keeps_its_complete_lines(runner, reference_run, run_copy, fraction):
    os.truncate(run_copy / "journal", int(fraction * (run_copy / "journal").stat().st_size))
    kept_count = len(list_recorded_keys(run_copy))
    assert read_outcome(runner.resume(run_copy)) == read_outcome(reference_run)
    assert sorted(list_recorded_keys(run_copy)) == sorted(list_recorded_keys(reference_run))
    # The finished run had deleted its checkpoints, so a few recorded jobs rerun to recompute them.
    assert 0 <= runner.job_count - (len(list_recorded_keys(reference_run)) - kept_count) <= kept_count // 2


def test_a_run_without_any_copy_of_its_config_is_rejected(runner, run_copy):
    (run_copy / "journal").unlink()
    CORRUPTIONS["truncated"](run_copy / "run.json")
    with pytest.raises(EvoError, match=r"run\.json is corrupt"):
        runner.resume(run_copy)


def write_newer_header(run):
    header = json.loads((run / "run.json").read_text())
    (run / "run.json").write_text(json.dumps({**header, "format": FORMAT + 1}))


def write_newer_record(run):
    record = b'{"type":"from the future"}'
    with (run / "journal").open("ab") as journal:
        journal.write(b"%08x %s\n" % (zlib.crc32(record), record))


@pytest.mark.parametrize("change", [write_newer_header, write_newer_record])
def test_a_newer_format_is_rejected_and_left_unchanged(runner, run_copy, change):
    change(run_copy)
    before = read_files(run_copy)
    for use in (evo.open_run, runner.resume):
        with pytest.raises(InputError, match=r"format.*Upgrade evo"):
            use(run_copy)
    assert read_files(run_copy) == before


@pytest.mark.skipif(not Path("/dev/full").exists(), reason="needs /dev/full")
def test_a_disk_too_full_for_a_blob_stops_the_run_and_says_how_to_resume(runner, reference_run, tmp_path):
    run = tmp_path / "run"
    partial = run / "blobs" / f"{read_outcome(reference_run)['blobs'][0]}.partial"

    def fill_disk():
        if partial.parent.exists() and not partial.exists():
            partial.symlink_to("/dev/full")

    runner.before_job = fill_disk
    with pytest.raises(EvoError, match=r"(?s)No space left on device.*evo resume"):
        runner.run(run)
    runner.before_job = lambda: None
    assert read_outcome(runner.resume(run)) == read_outcome(reference_run)
    assert sorted(list_recorded_keys(run)) == sorted(list_recorded_keys(reference_run))


def test_a_disk_too_full_for_the_journal_stops_the_run_and_says_how_to_resume(
    runner, reference_run, tmp_path, monkeypatch
):
    run, fsync = tmp_path / "run", os.fsync

    def truncate_and_fail(descriptor):
        if runner.job_count > 10:
            os.ftruncate(descriptor, os.fstat(descriptor).st_size - 20)
            raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))
        fsync(descriptor)

    with monkeypatch.context() as patch:
        patch.setattr(os, "fsync", truncate_and_fail)
        with pytest.raises(EvoError, match=r"(?s)No space left on device.*evo resume"):
            runner.run(run)
    assert read_outcome(runner.resume(run)) == read_outcome(reference_run)


def test_a_resume_that_cannot_start_workers_leaves_corruption_detectable(
    runner, reference_run, run_copy, monkeypatch
):
    monkeypatch.setattr("evo.execution.estimates.resources.get_usable_memory_bytes", lambda: 1e15)
    lines = (run_copy / "journal").read_bytes().splitlines(keepends=True)
    lines[-2] = flip_bit(lines[-2])
    (run_copy / "journal").write_bytes(b"".join(lines))
    with pytest.raises(InputError, match="oversubscribe"):
        evo.resume(run_copy, workers=9 * count_usable_cpus(), quiet=True)
    assert evo.open_run(run_copy).status == "damaged"
    assert read_outcome(runner.resume(run_copy)) == read_outcome(reference_run)
