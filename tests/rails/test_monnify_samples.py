"""Conformance: Monnify's sample bodies, as webhooks and as the replies of a server on loopback."""

from datetime import UTC, datetime

import pytest
from aiohttp import web
from aiohttp.test_utils import TestServer

from risiti.common.money import Money
from risiti.rails.calls import ProviderError
from risiti.rails.collecting import Attempt
from risiti.rails.notice import Hint, Pending
from risiti.rails.rail import Webhook
from risiti.rails.sending import Destination, Original, Transfer
from tests.support.helpers import sample

pytestmark = pytest.mark.settings(worker=False)

SECRET = "EXAMPLESECRETKEY0000000000000000"
CHECKOUT, DEPOSIT = "MNFY|10|20260310101424|000101", "MNFY|10|20260310101502|000102"
PAYMENT, PAYOUT = "pay-7f3a9c1e5b2d4f60", "po-2c8e4a6b1d3f5079"
NOW, AMOUNT = datetime(2026, 3, 10, 12, tzinfo=UTC), Money(500_000, "NGN")
COMMON = {"id": "x", "amount": AMOUNT, "created_at": NOW}
ATTEMPT = Attempt(**COMMON, phone=None, email="a@example.com", code=None, provider_reference=PAYMENT, return_url="")
_PAYOUT = COMMON | {"reason": None, "provider_reference": PAYOUT, "provider_id": None}
TRANSFER = Transfer(**_PAYOUT, destination=Destination(bank_code="058", account="0000000002"), original=None)
REFUND = Transfer(**_PAYOUT, destination=None, original=Original(CHECKOUT, (), AMOUNT))


@pytest.fixture
def replies():
    """Status and sample, for each call after the login."""
    return []


@pytest.fixture
async def rail(world, merchant, replies):
    async def answer(request):
        status, name = (200, "login_response") if request.path.endswith("/login") else replies.pop(0)
        return web.Response(status=status, body=sample(f"monnify/{name}.json"))

    sample("monnify/login_response.json")  # Skips here, and not inside the server, if there are no samples.
    app = web.Application()
    app.router.add_route("*", "/{path:.*}", answer)
    async with TestServer(app) as server:
        connection = await merchant.connect(
            "monnify", credentials={"secret_key": SECRET}, base_url=str(server.make_url(""))
        )
        yield (await world.engine.connections.by_id(connection.id)).rail


def read(rail, name):
    return rail.read(Webhook("events", sample(f"monnify/webhook_{name}.json"), {}))


def gist(money):
    return money.leg, money.number, money.amount.minor, money.fee_minor, f"{money.occurred_at.astimezone(UTC):%m-%d %T}"


async def test_payments(rail, replies):
    signature = (
        "667ac367772796897bf978022fe1ae2a4377cb127ff9336bf1bed234e28a417a"
        "35243d3d1893aaf335dc72dae86130f80207a454119b3443bbc010208299a463"
    )
    paid = rail.receive(
        Webhook("events", sample("monnify/webhook_checkout_paid.json"), {"monnify-signature": signature})
    )
    assert gist(paid.says) == ("in", CHECKOUT, 500_000, 7500, "03-10 09:15:02")
    assert (paid.provider_reference, paid.says.account_reference, paid.says.surcharge_minor) == (PAYMENT, None, 0)

    deposit = read(rail, "reserved_account").says
    assert gist(deposit) == ("in", DEPOSIT, 300_000, 1000, "03-10 09:15:02")
    assert (deposit.account_reference, deposit.payer_name) == ("va-customer-0001", "ADA EXAMPLE")
    assert rail.receive(Webhook("events", sample("monnify/webhook_legacy.json"), {})).says == Hint(
        f"transactionReference {DEPOSIT}"
    )
    assert read(rail, "rejected_payment").says.last_try.code == "UNDER_PAYMENT"

    replies += [(200, "init_response"), (200, "query_pending"), (404, "error_not_found"), (200, "query_paid")]
    assert (await rail.collect(ATTEMPT)).checkout_url.endswith(f"/checkout/{CHECKOUT}")
    pending, absent, queried = [(await rail.query(ATTEMPT))[0].says for _ in range(3)]
    assert (pending, absent, queried.keys, gist(queried)) == (Pending(), Pending(), paid.says.keys, gist(paid.says))

    replies.append((422, "error_duplicate_payment"))
    with pytest.raises(ProviderError, match="Duplicate payment reference"):
        await rail.collect(ATTEMPT)


async def test_the_listing(rail, replies):
    async def turn():
        pass

    replies += [(200, "search"), (404, "error_not_found"), (404, "error_not_found")]
    assert ([page async for page in rail.listing(NOW, NOW, turn)], replies) == ([[]], [])


async def test_transfers(rail, replies):
    paid, returned = read(rail, "disbursement_successful"), read(rail, "disbursement_reversed").says.returned
    assert (gist(paid.says), paid.provider_reference) == (("out", PAYOUT, 2_000_000, 1000, "03-10 09:14:30"), PAYOUT)
    assert gist(returned) == ("reversal", PAYOUT, 2_000_000, 0, "03-10 09:14:30")
    assert (returned.reverses, returned.reverses_leg) == (paid.says.keys, "out")

    replies += [(200, "disbursement_create_response"), (200, "disbursement_summary")]
    for (notice,) in (await rail.send(TRANSFER, None)).notices, await rail.query_payout(TRANSFER):
        assert gist(notice.says) == ("out", PAYOUT, 2_000_000, 1000, "03-10 09:14:24")
        assert notice.says.keys[-1] == paid.says.keys[-1]


async def test_refunds(rail, replies):
    refund = read(rail, "refund_successful")
    assert (gist(refund.says), refund.provider_reference) == (
        ("reversal", "rf-0001", 100_000, 0, "03-11 08:00:28"),
        "rf-0001",
    )
    assert refund.says.reverses == read(rail, "checkout_paid").says.keys

    replies.append((200, "refund_response"))  # COMPLETED, but "in progress".
    assert [notice.says for notice in (await rail.send(REFUND, None)).notices] == [Pending()]


@pytest.mark.parametrize(("name", "transfer"), [("disbursement", TRANSFER), ("refund", REFUND)])
async def test_a_refusal_as_a_duplicate_is_no_failure(rail, replies, name, transfer):
    replies.append((400, f"error_duplicate_{name}"))
    with pytest.raises(ProviderError) as refused:
        await rail.send(transfer, None)
    assert refused.value.may_have_acted
