"""Conformance: Paystack's sample bodies, as the rail reads them."""

import json
from datetime import UTC, datetime

import pytest

from risiti.common.money import Money
from risiti.rails.calls import ProviderError
from risiti.rails.notice import Movement, Pending, Unreadable
from risiti.rails.sending import Original
from tests.support import helpers
from tests.support.replay import attempt, replaying, transfer

REFERENCE, PAYOUT = "pay-7f3a9c1e5b2d4f60", "po-2c8e4a6b1d3f5079"
CHARGE = Movement(
    keys=("paystack-id:6100200301", f"paystack@acct:{REFERENCE}"),
    amount=Money(500_000, "NGN"),
    number=REFERENCE,
    occurred_at=datetime(2026, 3, 10, 9, 15, 2, tzinfo=UTC),
    fee_minor=17_500,
    payer_name="Ada Example",
)
PAID_OUT = Movement(
    leg="out",
    keys=("paystack-transfer:TRF_example000000001",),
    amount=Money(100_000, "NGN"),
    number="TRF_example000000001",
    occurred_at=CHARGE.occurred_at,
    fee_minor=1000,
)
REFUND = transfer("rf-0001", 200_000, Original(REFERENCE, CHARGE.keys, CHARGE.amount))


def sample(name):
    return helpers.sample(f"paystack/{name}.json")


@pytest.fixture
async def replay():
    async with replaying("paystack", secret_key="sk_test_1") as replay:
        replay.replies[f"/transaction/verify/{REFERENCE}"] = sample("verify_success")
        replay.replies["*"] = b'{"status": true, "data": []}'
        yield replay


async def test_a_charge_reads_the_same_by_every_route(replay):
    replay.replies["/transaction/initialize"] = sample("initialize_response")
    started = await replay.rail.collect(attempt(REFERENCE))
    notices = [replay.read(sample("webhook_charge_success")), *await replay.rail.query(attempt(REFERENCE))]
    for name in ("list_cursor", "list_offset"):
        replay.replies["/transaction"] = sample(name)
        notices += await replay.listed()

    assert started.checkout_url == "https://checkout.paystack.com/example0code001"
    assert [(notice.says, notice.provider_reference) for notice in notices] == [(CHARGE, REFERENCE)] * 4


@pytest.mark.parametrize(("status", "name"), [(200, "verify_abandoned"), (400, "error_verify_not_found")])
async def test_abandoned_and_not_found_mean_not_paid_yet(replay, status, name):
    replay.replies[f"/transaction/verify/{REFERENCE}"] = status, sample(name)

    assert [notice.says for notice in await replay.rail.query(attempt(REFERENCE))] == [Pending()]


async def test_the_list_goes_on_past_a_bad_row_and_stops_at_a_cursor_of_null(replay):
    page = json.loads(sample("list_cursor"))
    page["data"].insert(0, page["data"][0] | {"currency": None})
    replay.replies["/transaction"] = json.dumps(page | {"meta": {"next": "null"}}).encode()

    assert [notice.says for notice in await replay.listed()] == [Unreadable("currency is missing or malformed"), CHARGE]


async def test_a_list_that_never_ends_is_an_error(replay):
    replay.replies["/transaction"] = json.dumps(json.loads(sample("list_cursor")) | {"meta": {"next": "a"}}).encode()

    with pytest.raises(ProviderError, match="points to itself"):
        await replay.listed()


async def test_a_transfer_waits_for_its_password_and_is_paid(replay):
    replay.replies["/transfer"] = sample("transfer_create_otp")
    replay.replies[f"/transfer/verify/{PAYOUT}"] = sample("transfer_verify")

    sent = await replay.rail.send(transfer(PAYOUT), "RCP_1")
    notices = [*await replay.rail.query_payout(transfer(PAYOUT)), replay.read(sample("webhook_transfer_success"))]

    assert (sent.provider_id, sent.notices[0].says) == (PAID_OUT.number, Pending(needs_otp=True))
    assert [(notice.says, notice.provider_reference) for notice in notices] == [(PAID_OUT, PAYOUT)] * 2


def test_a_transfer_that_failed_and_one_that_came_back(replay):
    failed, returned = replay.read(sample("webhook_transfer_failed")), replay.read(sample("webhook_transfer_reversed"))

    assert (failed.says.code, failed.provider_reference) == ("failed", "po-2c8e4a6b1d3f5080")
    money = returned.says.returned
    assert (money.leg, money.reverses_leg, money.reverses) == ("reversal", "out", PAID_OUT.keys)
    assert (money.amount, money.occurred_at.hour, returned.provider_reference) == (PAID_OUT.amount, 11, PAYOUT)


async def test_a_refund_has_one_key_by_every_route(replay):
    replay.replies["/refund"] = sample("refund_create_response")
    sent = await replay.rail.send(REFUND, None)
    replay.replies["/refund"] = sample("refund_list")

    notices = [replay.read(sample("webhook_refund_processed")), *await replay.listed()]
    notices += [*await replay.rail.query_payout(REFUND), *await replay.rail.verify(REFERENCE)]

    assert (sent.provider_id, sent.notices[0].says) == ("17000001", Pending())
    assert replay.read(sample("webhook_refund_pending_older")).says is None
    expected = (("paystack-refund:17000001",), Money(200_000, "NGN"), "rf-0001")
    assert [(each.says.keys, each.says.amount, each.provider_reference) for each in notices] == [expected] * 4
    assert [each.says.reverses for each in notices] == [CHARGE.keys[1:], *[CHARGE.keys[:1]] * 3]


def test_a_dispute_is_open_lost_or_won(replay):
    opened, lost = (replay.read(sample(f"webhook_dispute_{name}")).says for name in ("create", "resolve"))
    declined = replay.read(sample("webhook_dispute_resolve").replace(b"auto-accepted", b"declined"))

    assert (opened.state, lost.state, declined.says.state) == ("open", "lost", "won")
    assert (lost.loss.leg, lost.loss.keys, lost.loss.amount) == ("reversal", (opened.key,), Money(500_000, "NGN"))
    assert lost.loss.reverses == ("paystack-id:6100200304", "paystack@acct:pay-0a1b2c3d4e5f6071")


@pytest.mark.parametrize(
    ("status", "name", "kind"),
    [
        (400, "error_duplicate_transfer", "unknown"),
        (400, "error_duplicate_reference", "unknown"),
        (400, "error_invalid_key", "config"),
        (401, "error_invalid_key", "config"),
    ],
)
async def test_a_refusal_as_a_duplicate_is_no_failure(replay, status, name, kind):
    replay.replies["/transfer"] = status, sample(name)

    with pytest.raises(ProviderError) as raised:
        await replay.rail.send(transfer(PAYOUT), "RCP_1")

    assert raised.value.failure.kind == kind
