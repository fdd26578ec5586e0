"""The HTTP and WebSocket server of a session. It listens on loopback and requires a URL token."""

import asyncio
import secrets
import socket
from collections.abc import AsyncIterator, Iterator
from concurrent.futures import Future
from contextlib import asynccontextmanager, contextmanager, suppress
from dataclasses import dataclass
from importlib.resources import files
from threading import Thread

from aiohttp import WSCloseCode, WSMsgType, web
from aiohttp.typedefs import Handler

from evo.errors import EvoError, InputError
from evo.feedback.session.controller import Message, ProtocolError, SessionController
from workers.plugins import format_error

LOOPBACK = "127.0.0.1"
MAX_MESSAGE_BYTES = 1024
CLOSE_TIMEOUT_SECONDS = 1.0
FINAL_CLOSE_CODE = 4000
"""The WebSocket close code after which the page does not reconnect."""

ASSETS = {
    "": ("index.html", "text/html"),
    "page.css": ("page.css", "text/css"),
    "page.js": ("page.js", "text/javascript"),
    "connection.js": ("connection.js", "text/javascript"),
    "input.js": ("input.js", "text/javascript"),
    "plot.js": ("plot.js", "text/javascript"),
}
HEADERS = {
    "Content-Security-Policy": (
        "default-src 'none'; script-src 'self'; style-src 'self'; connect-src 'self'; img-src data:; "
        "base-uri 'none'; form-action 'none'; frame-ancestors 'none'"
    ),
    "Cache-Control": "no-store",
    "Cross-Origin-Resource-Policy": "same-origin",
    "Referrer-Policy": "no-referrer",
    "X-Content-Type-Options": "nosniff",
}


@dataclass(frozen=True)
class ServerHandle:
    url: str
    completion: Future[None]
    """Resolves when the user presses Finish, or holds the exception that stopped the session."""


def format_session_error(error: BaseException) -> str:
    return str(error) if isinstance(error, EvoError) else f"The session stopped: {format_error(error)}"


def open_listener(port: int) -> socket.socket:
    """Listen on loopback. `port=0` selects any free port."""
    try:
        return socket.create_server((LOOPBACK, port))
    except (OSError, OverflowError) as error:
        reason = str(getattr(error, "strerror", error)).partition(" (")[0].rstrip(".")
        raise InputError(f"Cannot listen on port {port}: {reason}. Choose another --port.") from None


@contextmanager
def serve_session(controller: SessionController, listener: socket.socket) -> Iterator[ServerHandle]:
    """Serve from a thread, so that Ctrl-C cannot interrupt a step and a notebook's event loop is unused."""
    server = _Server(controller)
    stop: Future[None] = Future()

    async def serve_until_stopped() -> None:
        async with server.accept_connections(listener):
            await asyncio.wrap_future(stop)

    thread = Thread(target=lambda: asyncio.run(serve_until_stopped()), name="evo teach", daemon=True)
    url = f"http://{LOOPBACK}:{listener.getsockname()[1]}/{server.token}/"
    thread.start()
    try:
        yield ServerHandle(url, server.completion)
    finally:
        stop.set_result(None)
        thread.join()


class _Server:
    def __init__(self, controller: SessionController) -> None:
        self.token = secrets.token_urlsafe(24)
        self.completion: Future[None] = Future()
        self._controller = controller
        self._active_socket: web.WebSocketResponse | None = None

    @asynccontextmanager
    async def accept_connections(self, listener: socket.socket) -> AsyncIterator[None]:
        app = web.Application(middlewares=[self._authorize_request])
        app.router.add_get("/{token}/socket", self._handle_websocket)
        app.router.add_get("/{token}/{name:[^/]*}", _serve_asset)
        runner = web.AppRunner(app, access_log=None, shutdown_timeout=CLOSE_TIMEOUT_SECONDS)
        await runner.setup()
        await web.SockSite(runner, listener).start()
        try:
            yield
        finally:
            self._complete_session(None)
            if self._active_socket is not None:
                error = self.completion.exception()
                message = self._controller.build_final_message(format_session_error(error) if error else "")
                await _send_messages(self._active_socket, [message])
            await self._replace_connection(None, "The session has ended.")
            await runner.cleanup()
            # aiohttp caches handlers permanently, which would keep the environment and learner alive.
            del self._controller

    @web.middleware
    async def _authorize_request(self, request: web.Request, handler: Handler) -> web.StreamResponse:
        # Allow any port, for port forwarding. Reject other host names, to prevent DNS rebinding.
        if request.host.partition(":")[0] not in (LOOPBACK, "localhost"):
            raise web.HTTPForbidden(text=f"Use the address {LOOPBACK}.")
        token = request.match_info.get("token", "")
        if not (token.isascii() and secrets.compare_digest(token, self.token)):
            raise web.HTTPForbidden(
                text="Open the full URL that `evo teach` printed. Its token changes at every start."
            )
        return await handler(request)

    async def _handle_websocket(self, request: web.Request) -> web.WebSocketResponse:
        if request.headers.get("Origin") != f"http://{request.host}":
            raise web.HTTPForbidden(text="Only the session's own page may connect.")
        websocket = web.WebSocketResponse(
            max_msg_size=MAX_MESSAGE_BYTES, timeout=CLOSE_TIMEOUT_SECONDS, compress=False
        )
        await websocket.prepare(request)
        await self._replace_connection(
            websocket, "The session has moved to another tab. Reload to bring it back."
        )
        try:
            await self._process_messages(websocket)
        except ProtocolError:
            await websocket.close(code=WSCloseCode.POLICY_VIOLATION)
        except (Exception, SystemExit) as error:
            self._complete_session(error)
            # Returning would close the socket before `accept_connections` sends the final message.
            async for _ in websocket:
                pass
        return websocket

    async def _process_messages(self, websocket: web.WebSocketResponse) -> None:
        if self._is_active(websocket):
            await _send_messages(websocket, self._controller.build_initial_messages())
        async for message in websocket:
            if message.type is not WSMsgType.TEXT:
                raise ProtocolError
            if self._is_active(websocket):
                await _send_messages(websocket, self._controller.handle_message(message.data))
                if self._controller.is_finished:
                    self._complete_session(None)

    def _is_active(self, websocket: web.WebSocketResponse) -> bool:
        return websocket is self._active_socket and not self.completion.done()

    async def _replace_connection(self, websocket: web.WebSocketResponse | None, reason: str) -> None:
        """Make `websocket` the only active connection, and close the previous one with `reason`."""
        previous, self._active_socket = self._active_socket, websocket
        if previous is not None:
            await previous.close(code=FINAL_CLOSE_CODE, message=reason.encode(), drain=False)

    def _complete_session(self, error: BaseException | None) -> None:
        if self.completion.done():
            return
        try:
            self._controller.close()
        except (Exception, SystemExit) as close_error:
            error = error or close_error
        if error:
            self.completion.set_exception(error)
        else:
            self.completion.set_result(None)


async def _send_messages(websocket: web.WebSocketResponse, messages: list[Message]) -> None:
    # Nothing is lost on a disconnect: the next connection receives the same frames.
    with suppress(ConnectionError):
        for message in messages:
            await websocket.send_json(message)


async def _serve_asset(request: web.Request) -> web.Response:
    if request.match_info["name"] not in ASSETS:
        raise web.HTTPNotFound
    name, content_type = ASSETS[request.match_info["name"]]
    return web.Response(
        text=(files(__package__) / "page" / name).read_text("utf-8"),
        content_type=content_type,
        headers=HEADERS,
    )
