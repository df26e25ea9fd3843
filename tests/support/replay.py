"""A rail on its own, facing a loopback server that replays given replies."""

from contextlib import AsyncExitStack, asynccontextmanager
from datetime import UTC, datetime
from ipaddress import ip_network

from aiohttp import web
from aiohttp.test_utils import RawTestServer

from risiti.common.clock import Clock
from risiti.common.money import Money
from risiti.infra.net.http import Client
from risiti.rails.collecting import Attempt
from risiti.rails.rail import Context, Webhook
from risiti.rails.registry import RAILS
from risiti.rails.sending import Destination, Transfer
from tests.support.bodies import encoded

THEN = datetime(2026, 3, 10, 9, tzinfo=UTC)


class Replay:
    def __init__(self):
        self.rail = self.server = None
        self.replies = {}
        """By path, or `*` for any other: a body, or a status and a body. A body is bytes, or what JSON can hold."""

    async def answer(self, request):
        reply = self.replies.get(request.path) or self.replies["*"]
        status, body = reply if isinstance(reply, tuple) else (200, reply)
        return web.Response(status=status, body=encoded(body))

    def read(self, body):
        return self.rail.read_or_keep(Webhook("events", encoded(body), {}))

    async def listed(self):
        async def turn():
            pass

        return [notice async for page in self.rail.listing(THEN, datetime.now(UTC), turn) for notice in page]


class _OneToken:
    async def get(self, identity, fetch, rejected=None):
        return "token"


@asynccontextmanager
async def replaying(provider, **credentials):
    replay, http = Replay(), Client((ip_network("127.0.0.0/8"),), 30)
    async with AsyncExitStack() as stack:
        stack.push_async_callback(http.close)
        replay.server = await stack.enter_async_context(RawTestServer(replay.answer, host="127.0.0.1"))
        url = f"http://127.0.0.1:{replay.server.port}"
        context = Context("acct", url, False, lambda *_: f"{url}/hook", http, _OneToken(), Clock(), None)
        replay.rail = RAILS[provider](RAILS[provider].credentials_form(**credentials), context)
        yield replay


def attempt(reference, amount_minor=100_000):
    payer = {"phone": None, "email": "payer@example.com", "code": None, "return_url": "https://shop.example/back"}
    return Attempt(
        id="pay_1", amount=Money(amount_minor, "NGN"), provider_reference=reference, created_at=THEN, **payer
    )


def transfer(reference, amount_minor=100_000, original=None, provider_id=None):
    return Transfer(
        id="out_1",
        amount=Money(amount_minor, "NGN"),
        destination=None if original else Destination(bank_code="044", account="0000000001"),
        original=original,
        reason="Payout",
        provider_reference=reference,
        provider_id=provider_id,
        created_at=THEN,
    )
