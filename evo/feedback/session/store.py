"""The files of an open session: its recording, and the latest policy."""

import tempfile
from collections.abc import Mapping
from pathlib import Path
from typing import NamedTuple

from safetensors import SafetensorError, safe_open
from safetensors.numpy import save

from evo.errors import EvoError
from evo.paths import RECORDING_FILE, WEIGHTS_FILE
from evo.storage.atomic_files import write_atomically
from evo.storage.recording import FeedbackEvent, FrameEvent, Recorder, Transcript
from workers.arrays import StateDict

SAVE_INTERVAL_STEPS = 20
"""The policy is saved at least this often, and after each step with feedback."""

_STEP_COUNT_KEY = "steps"


class SavedPolicy(NamedTuple):
    weights: StateDict
    step_count: int
    """The number of recorded steps that it has learned from."""


class SessionStore:
    def __init__(self, directory: Path, transcript: Transcript, static_files: Mapping[str, bytes]) -> None:
        """`static_files` are the directory's other files by name, which a recovery writes again."""
        self.directory = directory
        self.steps = transcript.steps
        self._recorder = Recorder(directory / RECORDING_FILE, transcript)
        self._static_files = static_files

    def add_event(self, event: FrameEvent | FeedbackEvent) -> None:
        self.check_directory()
        self._recorder.add(event)

    def check_directory(self) -> None:
        if not self._recorder.is_linked():
            raise EvoError(f"{self.directory / RECORDING_FILE} was deleted or moved, so the session stopped.")

    def save_policy(self, policy: SavedPolicy, *, durable: bool) -> None:
        content = save(policy.weights, {_STEP_COUNT_KEY: str(policy.step_count)})
        write_atomically(self.directory / WEIGHTS_FILE, content, durable=durable)

    def recover_if_deleted(self) -> None:
        """If the recording's path no longer leads to its open file, copy the session to a new `directory`."""
        if self._recorder.is_linked():
            return
        parent, prefix = self.directory.parent, f"{self.directory.name}-recovered-"
        parent.mkdir(parents=True, exist_ok=True)
        directory = parent / Path(tempfile.mkdtemp(prefix=prefix, dir=parent)).name
        for name, content in {**self._static_files, RECORDING_FILE: self._recorder.read_content()}.items():
            write_atomically(directory / name, content)
        self.directory = directory

    def close(self) -> None:
        self._recorder.close()


def read_saved_policy(directory: Path) -> SavedPolicy | None:
    """Return None if the file is missing or corrupt."""
    try:
        with safe_open(directory / WEIGHTS_FILE, "numpy") as file:
            weights = {name: file.get_tensor(name) for name in file.keys()}  # noqa: SIM118 (not a dict)
            return SavedPolicy(weights, int((file.metadata() or {})[_STEP_COUNT_KEY]))
    except (OSError, SafetensorError, KeyError, ValueError):
        return None
