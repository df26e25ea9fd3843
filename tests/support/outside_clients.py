"""Running a client that someone else wrote. It may know its provider's real host, and it usually blocks."""

import asyncio
import socket

LOOPBACK = ("127.0.0.1", "localhost", "::1")


def keep_on_loopback(monkeypatch, sockets=socket):
    """Makes look-ups and connections fail unless they are for loopback. Returns the list of hosts that were refused."""
    strays = []

    def guard(owner, name, host_of):
        call = getattr(owner, name)

        def guarded(*args, **options):
            host = host_of(*args, **options)
            if (host.decode() if isinstance(host, bytes) else host) not in LOOPBACK:
                strays.append(host)
                raise PermissionError(f"tests stay on loopback, and {host} is not")
            return call(*args, **options)

        monkeypatch.setattr(owner, name, guarded)

    def peer(sock, *args):
        return "localhost" if sock.family == socket.AF_UNIX else args[-1][0]

    for name in ("getaddrinfo", "gethostbyname", "gethostbyname_ex", "gethostbyaddr"):
        guard(sockets, name, lambda host, *_, **__: host)
    for name in ("connect", "connect_ex", "sendto"):
        guard(sockets.socket, name, peer)
    # A proxy on loopback would pass a request on to wherever it is addressed.
    for name in ("no_proxy", "NO_PROXY"):
        monkeypatch.setenv(name, "*")
    return strays


class Threaded:
    """Wraps a blocking client so that its calls are awaited: `await Threaded(client).transfers.send(...)`.

    The sandbox runs on the test's event loop, and could not answer a call that blocked that loop.
    """

    def __init__(self, client):
        self._client = client

    def __getattr__(self, name):
        return Threaded(getattr(self._client, name))

    def __call__(self, *args, **options):
        return asyncio.to_thread(self._client, *args, **options)
