"""The MalmoEnv 0.37 protocol, for one agent. Each message is a 4-byte length and then its bytes."""

import socket
import struct
import time
import uuid
from collections.abc import Iterator
from contextlib import closing, suppress
from typing import Any

VERSION = "0.37.0"
MAX_MESSAGE_BYTES = 1_000_000
RETRY_DELAY_SECONDS = 0.05
QUIT_DELAY_SECONDS = 0.2
"""Minecraft acts on a request to quit at a later 50 ms tick. A mission request before then cancels it."""

_LENGTH = _STATUS = struct.Struct("!I")
_DONE = struct.Struct("!?")
_REWARD_DONE_SENT = struct.Struct("!d??")
_MISSION_INIT = """\
<MissionInit xmlns="http://ProjectMalmo.microsoft.com" SchemaVersion="" PlatformVersion="{version}">
{mission}
<ExperimentUID>{experiment}</ExperimentUID>
<ClientRole>0</ClientRole>
<ClientAgentConnection>
  <ClientIPAddress>127.0.0.1</ClientIPAddress>
  <ClientMissionControlPort>0</ClientMissionControlPort>
  <ClientCommandsPort>0</ClientCommandsPort>
  <AgentIPAddress>127.0.0.1</AgentIPAddress>
  <AgentMissionControlPort>0</AgentMissionControlPort>
  <AgentVideoPort>0</AgentVideoPort>
  <AgentDepthPort>0</AgentDepthPort>
  <AgentLuminancePort>0</AgentLuminancePort>
  <AgentObservationsPort>0</AgentObservationsPort>
  <AgentRewardsPort>0</AgentRewardsPort>
  <AgentColourMapPort>0</AgentColourMapPort>
</ClientAgentConnection>
</MissionInit>"""


class MalmoError(ConnectionError):
    """Minecraft is unreachable, timed out, or violated the protocol."""


class MalmoClient:
    """One connection. Each request, with its retries, ends within `timeout` seconds.

    Minecraft has one mission for all connections, and rejects another until that one has ended.
    """

    def __init__(self, host: str, port: int, timeout: float) -> None:
        self._address, self._timeout = (host, port), timeout
        self._experiment, self._episode = uuid.uuid4(), 0
        self._deadline = time.monotonic() + timeout
        self._socket = socket.create_connection(self._address, timeout)
        self._socket.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        self._send_messages(f"<MalmoEnv{VERSION}/>")

    def start_mission(self, mission: str) -> None:
        """End the running mission, if there is one, and start another."""
        self._quit_mission()
        self._episode += 1
        request = _MISSION_INIT.format(version=VERSION, mission=mission, experiment=self._experiment)
        for _ in self._iterate_attempts("accept the mission"):
            self._send_messages(request, f"{self._client_token}:1")
            status, _turn_key = self._receive_fields(_STATUS), self._receive_message()
            if status == (1,):
                return

    def fetch_frame(self) -> bytes:
        """Return the latest frame as RGB bytes, bottom row first."""
        attempts, frame = self._iterate_attempts("send a frame"), b""
        while not frame:
            next(attempts)
            self._send_messages("<Peek/>")
            frame, (done,) = self._receive_message(), self._receive_fields(_DONE)
            _check_running(done)
        return frame

    def send_command(self, text: str) -> bytes:
        """Queue a command, and return Minecraft's latest statistics (JSON or empty), which may predate it."""
        attempts, sent = self._iterate_attempts("take a command"), False
        while not sent:
            next(attempts)
            # The server strips a fixed number of characters, so the closing tag needs the extra space.
            self._send_messages(f"<Step0>{text}</Step0 >", "")
            _frame, (_reward, done, sent) = self._receive_message(), self._receive_fields(_REWARD_DONE_SENT)
            statistics, _turn_key = self._receive_message(), self._receive_message()
            _check_running(done)
        return statistics

    def disconnect(self) -> None:
        """Close the socket, which makes Minecraft end the mission."""
        self._socket.close()
        time.sleep(QUIT_DELAY_SECONDS)

    def release_token(self) -> None:
        """End the mission, disconnect, and release this experiment's token, if Minecraft is reachable."""
        with suppress(OSError):
            self._quit_mission()
        self.disconnect()
        with suppress(OSError):
            closing_client = MalmoClient(*self._address, self._timeout)
            with closing(closing_client._socket):
                closing_client._send_messages(f"<Close>{self._client_token}</Close>")
                closing_client._receive_message()

    @property
    def _client_token(self) -> str:
        return f"{self._experiment}:0:{self._episode}"

    def _quit_mission(self) -> None:
        """Return when Minecraft confirms that this connection's mission, if it started one, has ended."""
        if not self._episode:
            return
        for _ in self._iterate_attempts("end the last mission"):
            self._send_messages("<Quit/>")
            if self._receive_fields(_STATUS) != (0,):
                return

    def _iterate_attempts(self, operation: str) -> Iterator[None]:
        """Yield once per attempt at `operation`, with a delay between attempts. Raise at the deadline."""
        self._deadline = time.monotonic() + self._timeout
        yield
        while time.monotonic() + 2 * RETRY_DELAY_SECONDS < self._deadline:
            time.sleep(RETRY_DELAY_SECONDS)
            yield
        raise MalmoError(f"it did not {operation} in time")

    def _send_messages(self, *messages: str) -> None:
        self._update_socket_timeout()
        self._socket.sendall(b"".join(_LENGTH.pack(len(data)) + data for data in map(str.encode, messages)))

    def _receive_message(self) -> bytes:
        (length,) = _LENGTH.unpack(self._read_bytes(_LENGTH.size))
        if length > MAX_MESSAGE_BYTES:
            raise MalmoError(f"it announced a message of {length:,} bytes")
        return self._read_bytes(length)

    def _receive_fields(self, message_format: struct.Struct) -> tuple[Any, ...]:
        message = self._receive_message()
        if len(message) != message_format.size:
            raise MalmoError(f"it sent {len(message):,} bytes instead of {message_format.size}")
        return message_format.unpack(message)

    def _read_bytes(self, byte_count: int) -> bytes:
        data = bytearray()
        while len(data) < byte_count:
            self._update_socket_timeout()
            if not (chunk := self._socket.recv(byte_count - len(data))):
                raise MalmoError("it closed the connection")
            data += chunk
        return bytes(data)

    def _update_socket_timeout(self) -> None:
        remaining_seconds = self._deadline - time.monotonic()
        if remaining_seconds <= 0:
            raise TimeoutError("timed out")
        self._socket.settimeout(remaining_seconds)


def _check_running(done: bool) -> None:
    if done:
        raise MalmoError("it ended the mission")
