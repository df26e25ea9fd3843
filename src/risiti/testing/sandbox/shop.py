"""A merchant's endpoint that keeps what it is sent."""

import json
from dataclasses import dataclass
from typing import Any

from aiohttp import web


@dataclass(frozen=True, slots=True)
class Delivery:
    headers: dict[str, str]
    body: bytes
    status: int

    @property
    def event(self) -> Any:
        return json.loads(self.body)


class Shop:
    def __init__(self, url: str) -> None:
        self.url = url
        self.status = 200
        """What it answers."""
        self.deliveries: list[Delivery] = []

    def events(self, type: str | None = None) -> list[Any]:
        """Those that it accepted, repeats included."""
        accepted = (delivery.event for delivery in self.deliveries if delivery.status == 200)
        return [event for event in accepted if type in (None, event["type"])]

    async def receive(self, request: web.Request) -> web.Response:
        headers = {name.lower(): value for name, value in request.headers.items()}
        self.deliveries.append(Delivery(headers, await request.read(), self.status))
        return web.Response(status=self.status)
