"""Writing TensorBoard event files."""

import sys
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path


@contextmanager
def _block_torch_import() -> Iterator[None]:
    """Stop tensorboardX from importing torch for type hints, which multiplies its import time by ten."""
    is_blocked = sys.modules.setdefault("torch", None) is None  # type: ignore[arg-type]
    try:
        yield
    finally:
        if is_blocked:
            del sys.modules["torch"]


with _block_torch_import():
    from tensorboardX import RecordWriter
    from tensorboardX.proto.event_pb2 import Event, SessionLog
    from tensorboardX.proto.summary_pb2 import Summary
    from tensorboardX.summary import text


def write_events(path: Path, points: Iterable[tuple[str, int, float | str]]) -> None:
    """Write (tag, step, value) `points`. Unlike `SummaryWriter`, this records no time or host name."""
    # Use an absolute path, or a directory named s3:x would be parsed as a bucket URI.
    writer = RecordWriter(str(path.absolute()))
    try:
        writer.write(Event(file_version="brain.Event:2").SerializeToString())
        # A running TensorBoard then discards what it has read from the file that this one replaces.
        writer.write(Event(step=0, session_log=SessionLog(status=SessionLog.START)).SerializeToString())
        for tag, step, value in points:
            writer.write(Event(step=step, summary=_build_summary(tag, value)).SerializeToString())
    finally:
        writer.close()


def _build_summary(tag: str, value: float | str) -> object:
    if isinstance(value, str):
        # Indent as a code block, or Markdown would render the `*` of a formula as emphasis.
        return text(tag, "\n".join(f"    {line}" for line in value.splitlines()))
    return Summary(value=[Summary.Value(tag=tag, simple_value=value)])
