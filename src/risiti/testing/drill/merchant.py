"""A merchant who has only the HTTP API, retries under the same key, and notes each webhook."""

import asyncio
import json
import secrets
import socket
import time
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from datetime import datetime
from typing import Any

from aiohttp import web

from risiti.errors import SetupError
from risiti.testing.drill.network import Network

_EVENTS = ["order.paid", *(f"subscription.{each}" for each in ("extended", "shortened", "corrected", "changed"))]


class Refused(SetupError):
    """The API's definite "no"."""


class Merchant:
    def __init__(self, network: Network, api_key: str) -> None:
        self.paid_orders: dict[str, set[str]] = {}
        """The ids of the `order.paid` events that were delivered, by the order's reference."""
        self.receipts: dict[str, str] = {}
        """The receipt that each of those events named first."""
        self.paid_until: dict[str, datetime | None] = {}
        """The end that was announced last, by customer."""
        self.answer_seconds = 0.0
        """How long its endpoint takes."""
        self.turned_away: set[str] = set()
        """The keys of the requests that a breaker refused at least once."""
        self.network = network
        self._api_key = api_key
        self._versions: dict[str, int] = {}

    async def call(self, method: str, path: str, body: Any = None, *, key: str | None = None, **options: Any) -> Any:
        headers = {"Authorization": f"Bearer {self._api_key}", "Idempotency-Key": key or secrets.token_hex(16)}
        deadline = time.monotonic() + self.network.site.patience_seconds
        while True:
            status, reply = await self.network.request(method, path, json=body, headers=headers, **options)
            if status in (200, 201):
                return json.loads(reply)
            if b"breaker-open" in reply:
                self.turned_away.add(headers["Idempotency-Key"])
            said = f"{method} {path} gave {status or 'no answer'}: {reply.decode()}"
            if 400 <= status < 500 and status != 429 and b"request-in-progress" not in reply:
                raise Refused(said)
            if time.monotonic() > deadline:
                raise SetupError(said)
            await asyncio.sleep(0.3)

    def forget_versions(self) -> None:
        """After a restore, they count on from those in the backup."""
        self._versions.clear()

    @asynccontextmanager
    async def listening(self) -> AsyncIterator[None]:
        listener = socket.create_server(("127.0.0.1", 0))
        runner = web.ServerRunner(web.Server(self._hear, access_log=None), shutdown_timeout=0.5)
        await runner.setup()
        try:
            await web.SockSite(runner, listener).start()
            url = f"http://127.0.0.1:{listener.getsockname()[1]}/"
            await self.call("POST", "/v1/endpoints", {"url": url, "types": _EVENTS})
            yield
        finally:
            await runner.cleanup()

    async def _hear(self, request: web.BaseRequest) -> web.Response:
        try:
            event = await request.json()
        except ConnectionError:  # Its worker was killed.
            return web.Response(status=400)
        data = event["data"]
        if event["type"] == "order.paid":
            self.paid_orders.setdefault(data["reference"], set()).add(event["id"])
            self.receipts[data["reference"]] = data["receipts"][0]
        elif data["version"] > self._versions.get(data["id"], 0):  # Events can overtake each other.
            self._versions[data["id"]] = data["version"]
            self.paid_until[data["customer"]] = data["paid_until"] and datetime.fromisoformat(data["paid_until"])
        await asyncio.sleep(self.answer_seconds)
        return web.Response()
