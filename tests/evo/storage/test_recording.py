import subprocess
import sys

import pytest

from evo.errors import InputError
from evo.paths import RECORDING_FILE
from evo.storage.recording import FrameEvent, Recorder, read_recording, read_transcript

HEADER = (
    '{"format":1,"task":"t","learner":"tamer","seed":7,"opponent":"none",'
    '"environment":{"id":"x"},"config":{}}\n'
)
EVENTS = """\
{"action":2,"score":-1,"after":9.5}
{"action":0,"score":-2,"after":0.05}
{"feedback":1,"after":0.25}
{"feedback":1,"after":0.75}
{"action":1,"score":-3,"after":1.5}
{"feedback":-1,"after":0.5}
"""


@pytest.fixture
def recording_file(tmp_path):
    (tmp_path / "mine").mkdir()
    (tmp_path / "mine" / RECORDING_FILE).write_text(HEADER + EVENTS)
    return tmp_path / "mine" / RECORDING_FILE


def test_feedback_belongs_to_the_preceding_frame(recording_file):
    recording = read_recording(recording_file.parent)
    assert recording == read_recording(str(recording_file))
    assert (recording.source, recording.seed, recording.environment) == ("mine", 7, {"id": "x"})
    assert recording.actions == (2, 0, 1)
    assert recording.seconds == (0.05, 1.5, 0.55)
    assert recording.presses == ((1, 1, 0.25), (1, 1, 0.75), (2, -1, 0.5))


@pytest.mark.parametrize("truncated_line", ['{"feedb', '{"feedback":1,"after":0.6}', "\0\0\0"])
def test_truncated_last_line_is_ignored_and_overwritten(recording_file, truncated_line):
    expected = read_recording(recording_file)
    recording_file.write_text(HEADER + EVENTS + truncated_line)
    assert read_recording(recording_file) == expected
    recorder = Recorder(recording_file, read_transcript(recording_file))
    recorder.add(FrameEvent(action=2, score=-4, after=0.7))
    assert read_recording(recording_file).seconds == (0.05, 1.5, 0.7, 0.05)
    recorder.close()


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("", "not a recording of `evo teach`"),
        ("seed: 0\n", "not a recording of `evo teach`"),
        ('{"format": 2}\n', "format 2.*Upgrade"),
        (HEADER, "no feedback yet"),
        (HEADER + '{"feedback":1,"after":0}\n', "line 2 is corrupt"),
        (HEADER + EVENTS.replace('"action":0', '"action":-1'), "line 3 is corrupt"),
        (HEADER + EVENTS.replace("0.25", "NaN"), "line 4 is corrupt"),
    ],
)
def test_invalid_file_is_rejected(recording_file, text, message):
    recording_file.write_text(text)
    with pytest.raises(InputError, match=message):
        read_recording(recording_file)


@pytest.mark.parametrize("name", ["", "absent", "x" * 5000])
def test_path_without_a_recording_is_rejected(tmp_path, name):
    with pytest.raises(InputError, match="`evo teach` makes one"):
        read_recording(tmp_path / name)


def test_reader_and_cli_import_no_heavy_modules():
    script = "import sys, evo.cli, evo.api, evo.storage.recording; print(*sys.modules)"
    loaded = subprocess.run([sys.executable, "-c", script], check=True, capture_output=True, text=True)
    assert not {"aiohttp", "gymnasium", "numba", "PIL", "torch"} & set(loaded.stdout.split())
