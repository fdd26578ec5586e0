"""The driver's end of the child process that runs Ray.

A separate process isolates the caller, which may use Ray itself, from Ray's environment variables, signal
handlers and abrupt exits. It also cleans up after Ray if the driver is killed.
"""

import contextlib
import os
import shutil
import signal
import socket
import struct
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from multiprocessing.connection import Connection
from pathlib import Path

from evo.errors import EvoError
from evo.execution.messages import Command, Reply

SOCKET_TIMEOUT_SECONDS = 120
# Ray adds up to 64 bytes to this path, and a Unix socket's path is limited to 103.
MAX_TEMP_PATH_BYTES = 25
# -P keeps the working directory off the import path.
COMMAND = [sys.executable, "-P", "-m", "evo.execution.ray_bridge"]
LOG_FILE = "log"


class BridgeProcess:
    """A connection without a queue of its own: the socket buffer provides backpressure."""

    def __init__(self, connection: Connection, log_path: Path) -> None:
        self._connection, self._log_path = connection, log_path

    def send_command(self, message: Command) -> None:
        try:
            self._connection.send(message)
        except OSError:
            raise self._create_connection_error() from None

    def receive_reply(self, timeout: float) -> Reply | None:
        try:
            return self._connection.recv() if self._connection.poll(timeout) else None
        except (EOFError, OSError):
            raise self._create_connection_error() from None

    def _create_connection_error(self) -> EvoError:
        log_tail = ""
        with contextlib.suppress(OSError):
            log_tail = self._log_path.read_text(errors="replace").strip()[-600:]
        return EvoError(f"Lost contact with Ray.{f' Its log ends with: {log_tail}' if log_tail else ''}")


@contextlib.contextmanager
def start_bridge() -> Iterator[BridgeProcess]:
    with contextlib.ExitStack() as cleanup:
        # Ray makes its directories world-writable, so they go inside a private one.
        is_temp_path_short = len(os.fsencode(tempfile.gettempdir())) < MAX_TEMP_PATH_BYTES
        directory = Path(tempfile.mkdtemp(prefix="evo-", dir=None if is_temp_path_short else "/tmp"))
        cleanup.callback(shutil.rmtree, directory, ignore_errors=True)
        driver_socket, bridge_socket = socket.socketpair()
        for option in (socket.SO_RCVTIMEO, socket.SO_SNDTIMEO):
            driver_socket.setsockopt(socket.SOL_SOCKET, option, struct.pack("ll", SOCKET_TIMEOUT_SECONDS, 0))
        connection = cleanup.enter_context(Connection(driver_socket.detach()))
        with bridge_socket, (directory / LOG_FILE).open("wb") as log:
            # A new session shields it from Ctrl-C, and puts its descendants in one process group.
            process = subprocess.Popen(
                [*COMMAND, directory],
                stdin=bridge_socket.fileno(),
                stdout=log,
                stderr=log,
                env={**os.environ, "PYTHONPATH": _build_import_path()},
                start_new_session=True,
            )
            cleanup.callback(_kill_process_group, process)
        yield BridgeProcess(connection, directory / LOG_FILE)


def _build_import_path() -> str:
    """Return a PYTHONPATH with which a process in another directory imports this copy of evo."""
    inherited = [Path(entry) for entry in os.environ.get("PYTHONPATH", "").split(os.pathsep) if entry]
    source_root = Path(__file__).parents[2]
    checkout = [] if source_root.name.endswith("-packages") else [source_root]
    return os.pathsep.join(str(path.absolute()) for path in checkout + inherited)


def _kill_process_group(process: subprocess.Popen[bytes]) -> None:
    """Kill the process group: Ray holds no state to save, and its graceful shutdown takes seconds."""
    with contextlib.suppress(OSError):
        os.killpg(process.pid, signal.SIGKILL)
    process.wait()
