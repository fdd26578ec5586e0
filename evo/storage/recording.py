"""A session's recording in JSON Lines: a header, then each displayed frame and each feedback event."""

import os
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path
from typing import IO, Annotated, Any, Literal

from pydantic import BaseModel, ConfigDict, Field, TypeAdapter, ValidationError

from evo.errors import InputError
from evo.paths import RECORDING_FILE, PathName, expand_home
from evo.storage.atomic_files import write_atomically
from evo.storage.migrations import migrate_config
from workers.feedback.interface import STEP_SECONDS
from workers.feedback.teachers import MAX_RECORDED_STEPS, RecordedTeacherConfig

FORMAT = 1
MAX_LINE_BYTES = 4_000_000

Seconds = Annotated[float, Field(ge=0, le=1e9)]


class RecordingLine(BaseModel):
    model_config = ConfigDict(frozen=True, strict=True, allow_inf_nan=False)


class _Versioned(RecordingLine):
    format: int


class RecordingHeader(_Versioned):
    task: str
    learner: str
    seed: int
    """The seed passed to `Environment.open`."""
    opponent: str
    environment: dict[str, Any]
    config: dict[str, Any]
    """The session's study config, without `environment`."""

    def get_settings(self) -> dict[str, Any]:
        return self.config | {"environment": self.environment}


class FrameEvent(RecordingLine):
    """A step's frame was displayed, `after` seconds after the previous frame."""

    action: Annotated[int, Field(ge=0)]
    score: float
    after: Seconds


class FeedbackEvent(RecordingLine):
    """Feedback given `after` seconds after the latest frame was displayed."""

    feedback: Literal[-1, 1]
    after: Seconds


_EVENT_ADAPTER: TypeAdapter[FrameEvent | FeedbackEvent] = TypeAdapter(FrameEvent | FeedbackEvent)


@dataclass(slots=True)
class LabeledStep:
    """A step, and the feedback given while its frame was on screen."""

    action: int
    score: float
    feedback_events: list[FeedbackEvent] = field(default_factory=list)
    display_seconds: float | None = None
    """The time until the next frame was displayed, or None for the latest frame."""

    @property
    def last_feedback_seconds(self) -> float:
        return self.feedback_events[-1].after if self.feedback_events else 0.0

    @property
    def seconds(self) -> float:
        return (
            self.last_feedback_seconds + STEP_SECONDS
            if self.display_seconds is None
            else self.display_seconds
        )


@dataclass
class Transcript:
    header: RecordingHeader
    steps: list[LabeledStep] = field(default_factory=list)
    valid_bytes: int = 0
    """The size of the file without a truncated last line."""

    def add(self, event: FrameEvent | FeedbackEvent) -> None:
        if isinstance(event, FeedbackEvent):
            self.steps[-1].feedback_events.append(event)
            return
        if self.steps:
            self.steps[-1].display_seconds = event.after
        self.steps.append(LabeledStep(event.action, event.score))


def read_recording(path: PathName) -> RecordedTeacherConfig:
    """Load a session as a study's teacher. `path` is the session directory, or its recording file."""
    file = find_recording_file(path)
    transcript = read_transcript(file)
    header, steps = transcript.header, transcript.steps
    if not any(step.feedback_events for step in steps):
        raise InputError(f"{file} has no feedback yet. Record some with `evo teach` and the same --out.")
    return RecordedTeacherConfig(
        source=file.resolve().parent.name if file.name == RECORDING_FILE else file.stem,
        path=str(file.resolve()),
        normalizers={
            label: learner["normaliser"]
            for label, learner in header.config.get("learners", {}).items()
            if "normaliser" in learner
        },
        environment=header.environment,
        opponent=header.opponent,
        seed=header.seed,
        actions=tuple(step.action for step in steps),
        seconds=tuple(step.seconds for step in steps),
        presses=tuple(
            (timestep, event.feedback, event.after)
            for timestep, step in enumerate(steps)
            for event in step.feedback_events
        ),
    )


def find_recording_file(path: PathName) -> Path:
    expanded = expand_home(path)
    file = next(filter(os.path.isfile, [expanded, expanded / RECORDING_FILE]), None)
    if file is None:
        raise InputError(
            f"{path} is neither a recording nor a directory with a {RECORDING_FILE}. `evo teach` makes one."
        )
    return file


def read_transcript(path: Path) -> Transcript:
    try:
        with path.open("rb") as file:
            return _parse_transcript(_read_complete_lines(file), path)
    except OSError as error:
        raise InputError(f"Cannot read {path}: {error.strerror}.") from None


class Recorder:
    """Appends to a transcript and its file. Each line is flushed, so it survives a killed process."""

    def __init__(self, path: Path, transcript: Transcript) -> None:
        self.transcript = transcript
        self._path, self._file = path, path.open("a+b")
        self._file.truncate(transcript.valid_bytes)

    def add(self, event: FrameEvent | FeedbackEvent) -> None:
        self._file.write(_encode_line(event))
        self._file.flush()
        self.transcript.add(event)

    def is_linked(self) -> bool:
        """Return whether the path still leads to the open file. Writes to a deleted file do not fail."""
        try:
            return os.path.samestat(self._path.stat(), os.fstat(self._file.fileno()))
        except OSError:
            return False

    def read_content(self) -> bytes:
        self._file.seek(0)
        return self._file.read()

    def close(self) -> None:
        # On a full disk `add` has already failed, and its error is the one to report.
        with suppress(OSError), self._file:
            os.fsync(self._file.fileno())


def start_transcript(path: Path, header: RecordingHeader, steps: list[LabeledStep]) -> Transcript:
    """Write `header`, and return a transcript that appends to the empty list `steps`."""
    write_atomically(path, _encode_line(header))
    return Transcript(header, steps, valid_bytes=len(_encode_line(header)))


def _encode_line(line: RecordingLine) -> bytes:
    return line.model_dump_json().encode() + b"\n"


def _read_complete_lines(file: IO[bytes]) -> Iterator[bytes]:
    """Skip a last line that has no newline. Yield an overlong line, so that it is reported as corrupt."""
    while (line := file.readline(MAX_LINE_BYTES)).endswith(b"\n") or len(line) == MAX_LINE_BYTES:
        yield line


def _parse_transcript(lines: Iterator[bytes], path: Path) -> Transcript:
    header_line = next(lines, b"")
    transcript = Transcript(_parse_header(header_line, path), valid_bytes=len(header_line))
    for line_number, line in enumerate(lines, 2):
        try:
            transcript.add(_EVENT_ADAPTER.validate_json(line))
        except (ValidationError, IndexError):
            advice = "Repair it, or delete it and every later line."
            raise InputError(f"{path}, line {line_number} is corrupt. {advice}") from None
        if len(transcript.steps) > MAX_RECORDED_STEPS:
            raise InputError(
                f"{path} has over {MAX_RECORDED_STEPS:,} steps. Truncate it before line {line_number}."
            )
        transcript.valid_bytes += len(line)
    return transcript


def _parse_header(line: bytes, path: Path) -> RecordingHeader:
    try:
        version = _Versioned.model_validate_json(line).format
        if version > FORMAT:
            raise InputError(f"{path} has format {version}, and this evo reads up to {FORMAT}. Upgrade evo.")
        header = RecordingHeader.model_validate_json(line)
        config = migrate_config(header.get_settings(), version)
        return header.model_copy(update={"environment": config.pop("environment"), "config": config})
    except ValidationError:
        raise InputError(f"{path} is not a recording of `evo teach`, or its first line is corrupt.") from None
