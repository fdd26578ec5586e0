import http.client
import socket
from urllib.parse import urlsplit

import pytest

from evo.errors import InputError
from evo.feedback.session.server import open_listener, serve_session

UPGRADE_HEADERS = {
    "Connection": "Upgrade",
    "Upgrade": "websocket",
    "Sec-WebSocket-Version": "13",
    "Sec-WebSocket-Key": "AAAAAAAAAAAAAAAAAAAAAA==",
}


@pytest.fixture
def send_request(open_test_session):
    with (
        open_listener(0) as listener,
        open_test_session() as (_, controller),
        serve_session(controller, listener) as server,
    ):
        url = urlsplit(server.url)

        def request(path, headers=None):
            fields = {"token": url.path.strip("/"), "port": url.port}
            connection = http.client.HTTPConnection(url.netloc, timeout=60)
            formatted_headers = {name: value.format(**fields) for name, value in (headers or {}).items()}
            connection.request("GET", path.format(**fields), headers=formatted_headers)
            response = connection.getresponse()
            connection.close()
            return response

        yield request


def test_page_requires_the_token_and_a_loopback_host(send_request):
    page = send_request("/{token}/")
    assert page.status == send_request("/{token}/page.js", {"Host": "localhost:1"}).status == 200
    assert "default-src 'none'" in page.headers["Content-Security-Policy"]
    for path in "/", "/page.js", "/wrong/", "/%C3%A9/", "/{token}x/page.js", "/{token}/../server.py":
        assert send_request(path).status == 403
    assert send_request("/{token}/..%2Fserver.py").status == 404
    for host in "other.test:{port}", "127.0.0.1.other.test", "":
        assert send_request("/{token}/", {"Host": host}).status == 403


def test_websocket_requires_the_token_and_the_same_origin(send_request):
    same_origin = UPGRADE_HEADERS | {"Origin": "http://127.0.0.1:{port}"}
    assert send_request("/{token}/socket", same_origin).status == 101
    assert (
        send_request("/wrong/socket", same_origin).status
        == send_request("/{token}/socket", UPGRADE_HEADERS).status
        == 403
    )
    for origin in "http://other.test", "http://127.0.0.1:1", "null":
        assert send_request("/{token}/socket", UPGRADE_HEADERS | {"Origin": origin}).status == 403


def test_listener_binds_to_loopback_and_rejects_an_invalid_port():
    with open_listener(0) as listener:
        host, port = listener.getsockname()
        assert (host, listener.family) == ("127.0.0.1", socket.AF_INET)
        for invalid_port in port, -1, 70_000:
            with pytest.raises(InputError, match=f"port {invalid_port}: .*another --port"):
                open_listener(invalid_port)
