from contextlib import contextmanager
from pathlib import Path

import pytest

import evo
from evo.feedback.session import server
from evo.feedback.session.commands import format_continue_command
from tests.evo.feedback.session.messages import advance_frames


@pytest.fixture
def teach(tmp_path, monkeypatch):
    """Return a function that runs `evo.teach` for some frames without a page, and returns its notice too."""
    monkeypatch.chdir(tmp_path)

    def run_session(task, frame_count, **options):
        notices = []

        @contextmanager
        def serve_frames(controller, _):
            notices.append(controller.build_initial_messages()[0]["notice"])
            advance_frames(controller, frame_count)
            handle = server.ServerHandle("", server.Future())
            handle.completion.set_result(None)
            yield handle

        monkeypatch.setattr(server, "serve_session", serve_frames)
        return evo.teach(task, browser=False, **options), notices[0]

    return run_session


def test_new_session_names_the_earlier_one_which_its_path_continues(teach, counter_config, capsys):
    first, notice = teach(counter_config, 5)
    assert (first.folder, notice) == (Path("runs/counter-lesson"), "")
    # The second session is empty, so the third names the first too.
    for _ in range(2):
        _, notice = teach(counter_config, 0)
        assert "runs/counter-lesson holds an earlier one of 5 steps" in notice
        assert notice.endswith("evo teach runs/counter-lesson")
        assert notice in capsys.readouterr().err
    continued, notice = teach("runs/counter-lesson", 2)
    assert (continued.steps, continued.task, notice) == (7, counter_config, "")
    assert "evo export runs/counter-lesson --out runs/counter-lesson-agent" in str(continued)
    with pytest.raises(evo.InputError, match="Remove --out"):
        teach(continued, 0, out="elsewhere")


@pytest.mark.parametrize(("directory", "expected"), [("pong", "./pong"), ("-a", "./-a"), ("a b", "'a b'")])
def test_continue_command_names_the_directory_unambiguously(directory, expected):
    assert format_continue_command(Path(directory)) == f"evo teach {expected}"
