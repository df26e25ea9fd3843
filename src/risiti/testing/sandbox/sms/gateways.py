"""All SMS gateways, each under `/sms/<name>`, with its controls under `/sms/<name>/_/`."""

from aiohttp import web
from pydantic import ValidationError
from pydantic_core import to_json

from risiti.common.clock import Clock
from risiti.testing.sandbox.sms.gateway import Gateway, SmsPlan, Text
from risiti.testing.sandbox.sms.protocols import PROTOCOLS


class SmsGateways(dict[str, Gateway]):
    def __init__(self, url: str, clock: Clock) -> None:
        super().__init__({kind.name: kind(url, clock) for kind in PROTOCOLS})

    @property
    def sent(self) -> list[Text]:
        """By any gateway, oldest first."""
        return sorted((text for gateway in self.values() for text in gateway.sent), key=lambda text: text.at)

    def app(self) -> web.Application:
        app = web.Application()
        for gateway in self.values():
            app.add_routes(_routes(gateway))
        return app


def _routes(gateway: Gateway) -> list[web.RouteDef]:
    async def channel(_: web.Request) -> web.Response:
        return web.json_response(gateway.channel())

    async def sent(_: web.Request) -> web.Response:
        return web.json_response(body=to_json(gateway.sent))

    async def set_plan(request: web.Request) -> web.Response:
        try:
            gateway.plan = SmsPlan.model_validate_json(await request.read() or b"{}")
        except ValidationError as error:
            return web.json_response({"message": f"Bad request: {error}"}, status=400)
        return web.json_response(body=to_json(gateway.plan))

    return [
        web.post(f"/{gateway.name}{gateway.path}", gateway.receive),
        web.get(f"/{gateway.name}/_/channel", channel),
        web.get(f"/{gateway.name}/_/sent", sent),
        web.post(f"/{gateway.name}/_/plan", set_plan),
    ]
