"""Conformance: pawaPay's sample bodies, as callbacks and as the replies of a server on loopback."""

import json
from dataclasses import replace
from datetime import UTC, datetime

import pytest

from risiti.common.money import Money
from risiti.rails.calls import ProviderError
from risiti.rails.notice import Hint, Pending
from risiti.rails.own_money import Balance
from risiti.rails.rail import Webhook
from risiti.rails.sending import Destination, NeverReceived, Original
from tests.support.helpers import sample
from tests.support.merchant import send
from tests.support.replay import attempt, replaying, transfer

DEPOSIT, FAILED = "8c41d7e2-35a9-4f60-b1d8-92e07a6c4f13", "1e95b3a7-c802-4d4f-86b1-f3a72d09c5e8"
PROMPT = replace(attempt(DEPOSIT), amount=Money(5000, "RWF"), phone="+250780000301", order_reference="Order 1042")
PAYOUT = replace(
    transfer("4a7f02c9-9e61-4b35-a8d4-63c1e5b7f920"),
    amount=Money(9000, "RWF"),
    destination=Destination(phone="+250780000303"),
    reason=None,
)
REFUND = replace(
    transfer("d93c6b15-07e4-42a8-9f5d-b8a410e37c62", original=Original(None, (f"pawapay:{DEPOSIT}",), PROMPT.amount)),
    amount=Money(2000, "RWF"),
)


def body(name):
    return sample(f"pawapay/{name}.json")


def found(name):
    return {"status": "FOUND", "data": json.loads(body(name))}


@pytest.fixture
async def replay():
    async with replaying("pawapay", api_token="token") as replay:
        replay.replies["/v2/predict-provider"] = body("predict_provider")
        yield replay


async def test_our_requests_are_the_samples_and_the_simulator_takes_those(merchant):
    connection = await merchant.connect("pawapay", webhooks=False)
    simulator, headers = connection.simulator, {"Authorization": "Bearer samples"}
    rail = (await merchant.world.engine.connections.by_id(connection.id)).rail
    await rail.collect(PROMPT)
    simulator.approve(ours := connection.charges[0])
    for each in (PAYOUT, REFUND):
        await rail.send(each, await rail.prepare_payout(each))

    requests = {"deposit": "deposit_request", "payout": "payout_request", "refund": "refund_request"}
    for (kind, name), sent in zip(requests.items(), (ours, *simulator.payouts), strict=True):
        theirs, optional = json.loads(body(name)), dict.fromkeys(("clientReferenceId", "metadata"))
        assert sent.request | optional == theirs | optional
        reply = await send(merchant.world.http, "POST", f"{simulator.url}/v2/{kind}s", json=theirs, headers=headers)
        assert reply.json["status"] == "ACCEPTED"
        simulator.approve(simulator.charges[DEPOSIT])


async def test_replies_to_requests(replay):
    replay.replies["*"] = body("deposit_accepted")
    assert (await replay.rail.collect(PROMPT)).provider_reference == DEPOSIT

    for status, name, kind in [
        (200, "deposit_rejected", "provider"),
        (401, "error_authentication", "config"),
        (500, "error_unknown", "unknown"),
        (200, "payout_duplicate", "unknown"),
    ]:
        replay.replies["*"] = status, body(name)
        for request in (replay.rail.collect(PROMPT), replay.rail.send(PAYOUT, "MTN_MOMO_RWA")):
            with pytest.raises(ProviderError) as error:
                await request
            assert error.value.failure.kind == kind


async def test_statuses(replay):
    replay.replies["*"] = body("status_deposit_completed")
    money = (await replay.rail.query(PROMPT))[0].says
    assert (money.amount, money.number, money.fee_minor) == (Money(5000, "RWF"), "24100870356", 0)
    assert (money.keys, money.payer_phone) == ((f"pawapay:{DEPOSIT}", "mtn-rw:24100870356"), "+250780000301")
    assert money.occurred_at == datetime(2026, 3, 14, 9, 15, 2, tzinfo=UTC)

    replay.replies["*"] = body("status_deposit_reconciling")
    assert (await replay.rail.query(replace(PROMPT, provider_reference=FAILED)))[0].says == Pending(in_flight=True)
    replay.replies["*"] = body("status_payout_enqueued")
    assert (await replay.rail.query_payout(PAYOUT))[0].says == Pending()
    replay.replies["*"] = body("status_not_found")
    assert await replay.rail.query(PROMPT) == []
    with pytest.raises(NeverReceived):
        await replay.rail.query_payout(PAYOUT)


async def test_each_callback_is_a_hint_and_reads_the_same_as_a_status(replay):
    async def verified(name):
        hint, replay.replies["*"] = replay.read(body(name)).says, found(name)
        assert isinstance(hint, Hint)
        return (await replay.rail.verify(hint.handle))[0].says

    deposit, payout = await verified("callback_deposit_completed"), await verified("callback_payout_completed")
    assert (deposit.leg, deposit.amount, deposit.number) == ("in", Money(5000, "RWF"), "24100870356")
    assert (payout.leg, payout.amount, payout.number) == ("out", Money(9000, "RWF"), "24100871942")
    failure = await verified("callback_deposit_failed")
    assert (failure.kind, failure.code) == ("decline", "PAYMENT_NOT_APPROVED")

    assert (await verified("callback_refund_completed")).amount == Money(2000, "RWF")
    refund = (await replay.rail.query_payout(REFUND))[0].says
    assert (refund.leg, refund.amount, refund.reverses) == ("reversal", Money(2000, "RWF"), (f"pawapay:{DEPOSIT}",))


async def test_a_signed_callback_is_no_more_than_a_hint(replay):
    headers = {name.lower(): value for name, value in json.loads(body("callback_deposit_completed.headers")).items()}

    notice = replay.rail.receive(Webhook("events", body("callback_deposit_completed"), headers))

    assert notice.says == Hint(f"deposit:{DEPOSIT}")


async def test_what_is_no_news_of_money(replay):
    statement = replay.read(json.loads(body("statement_completed"))["data"])

    assert (statement.says, b"files.example.com" in statement.body) == (None, False)
    assert replay.read(body("resend_rejected")).says is None


async def test_the_account(replay):
    replay.replies["*"] = body("wallet_balances")
    assert await replay.rail.balances() == [Balance(currency="RWF", spendable_minor=84_210, rest_minor=0)]

    replay.replies["*"] = body("active_conf")
    findings = {each.name: each for each in await replay.rail.check()}
    assert (findings["operators"].message, findings["callbacks"].ok) == ("The account has MTN_MOMO_RWA (RWF).", False)
