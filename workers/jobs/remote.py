"""The entry point of a job in a worker process, and the classification of its errors."""

import functools
import re
import signal
import traceback
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Literal

from workers.jobs.interface import Inputs, JobSpec, Output
from workers.plugin_files import EXTRACTED_DIRECTORY
from workers.plugins import format_error
from workers.provenance import SOURCES, format_version_differences, get_versions

MAX_MESSAGE_LENGTH = 500
MAX_TRACEBACK_LENGTH = 8_000
INFRASTRUCTURE_ERRORS = (MemoryError, ImportError, OSError)
# torch reports failed allocations and device faults as RuntimeError.
INFRASTRUCTURE_MESSAGE = re.compile(r"CUDA|CUBLAS|cuDNN|out of memory|allocate memory|start new thread")
INSTALL_PREFIX = re.compile(
    rf'(?<=File ")({EXTRACTED_DIRECTORY.pattern}|.*/site-packages|.*/lib/python[\d.]+|'
    rf"{re.escape(str(SOURCES.root.parent))})/"
)

ErrorKind = Literal["exception", "crash", "timeout", "infrastructure", "version_mismatch"]
"""Only the first three can be caused by the job itself."""


@dataclass(frozen=True)
class JobError:
    """An error as text, because an exception's class may not exist in the process that reads it."""

    kind: ErrorKind
    message: str
    """A one-line cause, followed by the traceback if there is one."""

    @property
    def cause(self) -> str:
        return self.message.partition("\n")[0]


def run_job(spec: JobSpec, inputs: Inputs, expected_versions: dict[str, str]) -> Output | JobError:
    """Run `spec`, provided that this process has `expected_versions` both before and after it."""
    if mismatch := find_version_mismatch(expected_versions):
        return mismatch
    outcome = run_spec(spec, inputs)
    return find_version_mismatch(expected_versions) or outcome


_get_process_versions = functools.cache(get_versions)


def find_version_mismatch(expected_versions: dict[str, str]) -> JobError | None:
    mismatch = SOURCES.find_modification()
    if not mismatch and (changes := format_version_differences(expected_versions, _get_process_versions())):
        mismatch = f"a worker process loaded {changes}"
    return JobError("version_mismatch", mismatch) if mismatch else None


def run_spec(spec: JobSpec, inputs: Inputs) -> Output | JobError:
    try:
        return spec.run(inputs)
    except (Exception, SystemExit) as error:
        chain = list(iterate_causes(error))
        # Numba wraps an exception from a signal handler in a SystemError if it lands in a compiled call.
        if interruption := next(filter(_is_interruption, chain), None):
            raise interruption from None
        kind: ErrorKind = "infrastructure" if any(map(_is_infrastructure_error, chain)) else "exception"
        return JobError(kind, _format_error(error))


def iterate_causes(error: BaseException | None) -> Iterator[BaseException]:
    seen_ids = set()
    while error is not None and id(error) not in seen_ids:
        seen_ids.add(id(error))
        yield error
        error = error.__cause__ or (None if error.__suppress_context__ else error.__context__)


def _is_interruption(error: BaseException) -> bool:
    """Return whether `error` is Ctrl-C, or a `sys.exit` in a signal handler such as Ray's for SIGTERM."""
    if not isinstance(error, SystemExit):
        return isinstance(error, KeyboardInterrupt)
    handlers = [getattr(signal.getsignal(number), "__code__", None) for number in signal.valid_signals()]
    return any(frame.f_code in handlers for frame, _ in traceback.walk_tb(error.__traceback__))


def _is_infrastructure_error(error: BaseException) -> bool:
    if isinstance(error, RuntimeError):
        return bool(INFRASTRUCTURE_MESSAGE.search(str(error)))
    return isinstance(error, INFRASTRUCTURE_ERRORS)


def _format_error(error: BaseException) -> str:
    """Paths are relative to the installation, so that every node records the same text."""
    cause = " ".join(format_error(error).split())[:MAX_MESSAGE_LENGTH]
    details = INSTALL_PREFIX.sub("", "".join(traceback.format_exception(error)))
    text = f"{cause}\n{details[-MAX_TRACEBACK_LENGTH:].rstrip()}"
    # The journal is UTF-8, which cannot encode lone surrogates.
    return text.encode(errors="backslashreplace").decode()
