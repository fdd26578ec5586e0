"""The checks around each job: the code that the process has loaded, and signals."""

import signal
import sys
from types import ModuleType, SimpleNamespace

import pytest

from workers.jobs.interface import Output
from workers.jobs.remote import JobError, run_job
from workers.provenance import CODE_VERSION_KEY, SourceSnapshot, get_versions

MODIFIED = JobError("version_mismatch", "package/module.py was modified after evo started")


@pytest.fixture
def source(tmp_path, monkeypatch):
    path = tmp_path / "package/module.py"
    path.parent.mkdir()
    path.write_text("original")
    monkeypatch.setattr("workers.jobs.remote.SOURCES", SourceSnapshot(path.parent))
    return path


def run(action=lambda: None, expected_versions=None):
    def run_action(inputs):
        action()
        return Output()

    return run_job(SimpleNamespace(run=run_action), {}, expected_versions or get_versions())


def replace_text(path, text):
    """Through a new file, so that the change is visible within one tick of the file system's clock."""
    path.with_suffix(".new").write_text(text)
    path.with_suffix(".new").replace(path)


def test_a_process_that_loaded_other_code_runs_no_job():
    error = run(lambda: pytest.fail("the job ran"), {**get_versions(), CODE_VERSION_KEY: "0123"})
    assert error.kind == "version_mismatch"
    assert f"{CODE_VERSION_KEY} {get_versions()[CODE_VERSION_KEY]} (here 0123)" in error.message


def test_an_edit_during_a_job_discards_its_output_and_every_later_one(source):
    assert run(lambda: replace_text(source, "edited")) == MODIFIED
    replace_text(source, "original")
    assert run() == MODIFIED


def test_an_exception_under_changed_code_is_not_the_jobs_fault(source):
    assert run(lambda: source.unlink() or 1 / 0) == MODIFIED


def test_rewriting_a_file_with_equal_text_is_harmless(source):
    assert run(lambda: replace_text(source, "original")) == Output()


def test_an_edit_that_is_imported_and_then_reverted_is_detected(source, monkeypatch):
    def import_edited_module():
        replace_text(source, "edited")
        monkeypatch.setitem(sys.modules, "package.module", ModuleType("package.module"))
        source.with_suffix(".old").touch()
        replace_text(source, "original")

    assert run(import_edited_module) == MODIFIED


def test_sys_exit_in_a_signal_handler_still_ends_the_process():
    previous_handler = signal.signal(signal.SIGUSR1, lambda *_: sys.exit(7))
    try:
        with pytest.raises(SystemExit, match="7"):
            run(lambda: signal.raise_signal(signal.SIGUSR1))
    finally:
        signal.signal(signal.SIGUSR1, previous_handler)
