import socket

import pytest
import ray


@pytest.fixture(autouse=True)
def ray_start_attempts(monkeypatch):
    """Reject and record every attempt to start Ray in this process or to resolve a host name."""
    attempts = []

    def reject_call(*arguments, **options):
        attempts.append(arguments)
        raise RuntimeError("Ray was about to start.")

    monkeypatch.setattr(ray, "init", reject_call)
    monkeypatch.setattr(socket, "getaddrinfo", reject_call)
    yield attempts
    assert not attempts
    assert not ray.is_initialized()
