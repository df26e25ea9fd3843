"""The guard is tried on a stand-in for the `socket` module, so nothing could leave even if it were broken."""

import socket
from unittest.mock import Mock

import pytest

from tests.support.outside_clients import Threaded, keep_on_loopback


def test_only_look_ups_and_connections_for_loopback_get_through(monkeypatch):
    sockets, sock = Mock(), Mock(family=socket.AF_INET)
    look_up, connect = sockets.getaddrinfo, sockets.socket.connect
    strays = keep_on_loopback(monkeypatch, sockets)

    sockets.getaddrinfo("localhost", 80)
    sockets.socket.connect(sock, ("127.0.0.1", 80))
    with pytest.raises(PermissionError):
        sockets.getaddrinfo("provider.invalid", 443)
    with pytest.raises(PermissionError):
        sockets.socket.connect(sock, ("192.0.2.1", 443))

    assert strays == ["provider.invalid", "192.0.2.1"]
    assert (look_up.call_count, connect.call_count) == (1, 1)


async def test_a_blocking_client_reaches_the_sandbox_through_the_guard(sandbox):
    import requests

    reply = await Threaded(requests).get(f"{sandbox.url}/phone", timeout=10)

    assert reply.status_code == 200
