import io
import logging

import pytest
from rich.console import Console

from evo.execution.progress import ProgressDisplay
from evo.execution.status import DriverStatus

STATUS_LINES = ["3 of 9 candidates", "win: c1 leads"]


def capture_progress(capsys, monkeypatch, *updates):
    """Return the last output after `updates`, each a (seconds, completed steps, slot count) tuple."""
    monkeypatch.delenv("FORCE_COLOR", raising=False)
    with ProgressDisplay(quiet=False) as progress:
        for seconds, steps, slots in updates:
            capsys.readouterr()
            with monkeypatch.context() as patch:
                patch.setattr("time.monotonic", lambda seconds=seconds: seconds)
                progress.update(DriverStatus(5, 1, slots, slots, steps, 10e6 - steps, STATUS_LINES))
    return capsys.readouterr().err


def test_the_remaining_time_excludes_start_up_and_the_steps_of_earlier_drivers(capsys, monkeypatch):
    message = capture_progress(capsys, monkeypatch, (100, 2e6, 2), (200, 3e6, 2), (220, 5e6, 2))
    assert message.splitlines() == [
        "50% | 3 of 9 candidates | 5 jobs done | 2 running | 100k steps/s | about 50 s left",
        "  win: c1 leads",
    ]


def test_a_run_without_slots_reports_that_it_waits_for_a_node(capsys, monkeypatch):
    assert "waiting for a node" in capture_progress(capsys, monkeypatch, (100, 0, 0))


def test_a_quiet_display_prints_only_errors(capsys):
    with ProgressDisplay(quiet=True):
        logging.getLogger("evo").warning("a job will run again")
        logging.getLogger("evo").error("a callback raised")
    assert capsys.readouterr().err == "a callback raised\n"


@pytest.mark.parametrize(("total", "expected_words"), [(4, ["Training", "100%"]), (None, [])])
def test_a_tracked_task_is_written_to_a_log_file_only_if_it_has_a_total(total, expected_words):
    log = io.StringIO()
    with ProgressDisplay(console=Console(file=log, force_terminal=False)).track("Training", total) as advance:
        advance()
    assert log.getvalue().split()[::2] == expected_words
