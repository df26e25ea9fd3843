"""Conformance: Kopo Kopo's sample bodies, as webhooks and as the replies of a server on loopback."""

import json
from datetime import UTC, datetime, timedelta

import pytest
from aiohttp import web
from aiohttp.test_utils import TestServer

from risiti.common.money import Money
from risiti.rails.calls import ProviderError
from risiti.rails.collecting import Attempt
from risiti.rails.notice import Pending
from risiti.rails.rail import Webhook
from risiti.rails.safaricom_prompts import prompt_result
from tests.support.helpers import sample

pytestmark = pytest.mark.settings(worker=False)

REQUEST_ID = "00000000-0000-4000-8000-000000000001"
PAID_AT = datetime(2026, 3, 14, 7, 15, 30, tzinfo=UTC)
ATTEMPT = Attempt(
    id="pay_1",
    amount=Money(150_000, "KES"),
    phone="+254700000001",
    email=None,
    code="ABC123",
    provider_reference=REQUEST_ID,
    created_at=PAID_AT,
    return_url="",
)


class Replay:
    """Answers each call after the token's with the next status and sample. None is the sample of a 201."""

    def __init__(self):
        self.token, self.created = sample("kopokopo/token_response.json"), sample("kopokopo/stk_response.http")
        self.replies, self.requests = [], []

    async def answer(self, request):
        if request.path == "/oauth/token":
            return web.Response(body=self.token)
        self.requests.append(await request.json() if request.method == "POST" else request.path)
        status, name = self.replies.pop(0)
        if name is None:
            return web.Response(status=status, headers={"Location": self.created.split()[-1].decode()})
        return web.Response(status=status, body=sample(f"kopokopo/{name}.json"))


@pytest.fixture
def replay():
    return Replay()


@pytest.fixture
async def rail(world, merchant, replay):
    app = web.Application()
    app.router.add_route("*", "/{path:.*}", replay.answer)
    async with TestServer(app) as server:
        credentials = {"api_key": "sample-api-key", "till_number": "K000111"}
        connection = await merchant.connect("kopokopo", credentials=credentials, base_url=str(server.make_url("")))
        yield (await world.engine.connections.by_id(connection.id)).rail


def read(rail, name):
    return rail.read(Webhook("events", sample(f"kopokopo/{name}.json"), {}))


def fields_of(name):
    return json.loads(sample(f"kopokopo/{name}.json"))


async def test_one_payment_seen_three_ways_and_then_reversed(rail, replay):
    async def turn():
        pass

    signature = {"x-kopokopo-signature": "2d47e7cb39344f0191d29c8a33328c373f4ca8cc32fbbb990e1917b793ffe7b3"}
    hooked = rail.receive(Webhook("events", sample("kopokopo/webhook_buygoods_received.json"), signature))
    result, money = read(rail, "stk_result_success"), hooked.says
    replay.replies += [(201, None), (200, "polling_result")]
    ((listed,),) = [page async for page in rail.listing(PAID_AT, PAID_AT + timedelta(days=1), turn)]

    assert (money.keys, money.amount, money.occurred_at) == (("mpesa:UCE1AA0001",), ATTEMPT.amount, PAID_AT)
    assert (money.network, money.payer_name, money.payer_phone) == ("mpesa", "Amina Mfano", "+254700000001")
    assert [(each.says, each.doubt) for each in (hooked, result, listed)] == [(money, None)] * 3
    assert result.provider_reference == REQUEST_ID
    assert replay.requests[0].keys() == fields_of("polling_request").keys()

    reversal = read(rail, "webhook_buygoods_reversed").says
    assert (reversal.leg, reversal.reverses, reversal.amount) == ("reversal", money.keys, money.amount)
    assert not set(reversal.keys) & set(money.keys)


async def test_other_webhooks(rail):
    till, daraja = read(rail, "webhook_b2b_received"), read(rail, "webhook_daraja_style")
    assert [
        (each.says.keys, each.says.amount.minor, each.says.occurred_at, each.says.payer_name, each.says.payer_key)
        for each in (till, daraja)
    ] == [
        (("mpesa:UCE1AA0002",), 82_000, PAID_AT, "Till 000333", "till:000333"),
        (("mpesa:UCE1AA0003",), 25_000, PAID_AT, "Amina", None),
    ]
    assert till.doubt.kind == daraja.doubt.kind == "foreign_account"  # They were paid to till 000222.
    assert read(rail, "polling_result").says is None
    said = "The balance is insufficient for the transaction"
    assert read(rail, "stk_result_failed").says == prompt_result("1", said)


async def test_a_prompt(rail, replay):
    replay.replies += [(201, None), (200, "stk_status_pending"), (400, "error_400"), (429, "error_429_phone_busy")]

    assert (await rail.collect(ATTEMPT)).provider_reference == REQUEST_ID
    assert [notice.says for notice in await rail.query(ATTEMPT)] == [Pending()]
    for _ in range(2):
        with pytest.raises(ProviderError) as refused:
            await rail.collect(ATTEMPT)
        assert refused.value.failure.kind == "decline"

    sent, theirs = replay.requests[0], fields_of("stk_request")
    assert sent.keys() == theirs.keys()
    assert all(sent[name] == theirs[name] for name in ("payment_channel", "till_number", "amount"))
    # Asked of our own base URL, and not of the host that the Location header names.
    assert replay.requests[1] == f"/api/v2/incoming_payments/{REQUEST_ID}"
