"""Conformance: Flutterwave's sample bodies, as the rail reads them."""

import json
from datetime import UTC, datetime

import pytest

from risiti.common.money import Money
from risiti.errors import Unauthorized
from risiti.rails.calls import ProviderError
from risiti.rails.notice import Concern, Hint, Movement, Pending, Unreadable
from risiti.rails.own_money import TopUp
from risiti.rails.rail import Webhook
from risiti.rails.sending import Original
from tests.support import helpers
from tests.support.replay import attempt, replaying, transfer

REFERENCE, PAYOUT = "pay-7f3a9c1e5b2d4f60", "po-2c8e4a6b1d3f5079"
CHARGE = Movement(
    keys=("flutterwave:1900000002", "flutterwave-ref:ExampleLtd/FLW900000002"),
    amount=Money(250_000, "NGN"),
    number="1900000002",
    occurred_at=datetime(2026, 3, 10, 9, 15, 2, tzinfo=UTC),
    fee_minor=3763,
    payer_name="Ada Example",
)
REFUND = transfer("rf-0001", original=Original(CHARGE.number, CHARGE.keys, CHARGE.amount))


def sample(name):
    return helpers.sample(f"flutterwave/{name}.json")


def fetched(name, part="data", **changes):
    """What a webhook's sample holds, as the answer to a query."""
    body = json.loads(sample(name))
    return json.dumps({"status": "success", "data": body.get(part, body) | changes}).encode()


@pytest.fixture
async def flutterwave():
    async with replaying("flutterwave", secret_key="FLWSECK_TEST-1", secret_hash="example-secret") as replay:
        replay.replies["/v3/transactions/1900000002/verify"] = sample("verify_successful")
        replay.replies["*"] = b'{"status": "success", "data": []}'
        yield replay


@pytest.mark.parametrize(
    ("name", "handle"),
    [
        ("charge_successful", "charge:1900000002"),
        ("charge_failed", "charge:1900000001"),
        ("legacy_charge", "charge:1900000002"),
        ("virtual_account_deposit", "charge:1900000004"),
        ("transfer_successful", "transfer:30000001"),
        ("transfer_failed", "transfer:30000002"),
        ("legacy_transfer", "transfer:30000001"),
        ("refund", "refund:70001"),
        ("chargeback_initiated", "chargeback:5001"),
    ],
)
def test_every_webhook_is_only_a_hint(flutterwave, name, handle):
    assert flutterwave.read(sample(f"webhook_{name}")).says == Hint(handle)


@pytest.mark.parametrize("name", ["v4_webhook_charge", "v4_webhook_transfer"])
def test_a_v4_webhook_is_kept_and_books_nothing(flutterwave, name):
    notice = flutterwave.read(sample(name))

    assert (type(notice.says), notice.body) == (Concern, sample(name))


def test_the_published_v4_signature_is_accepted_for_its_own_body_alone(flutterwave):
    signature = helpers.sample("flutterwave/README.md").decode().rpartition("flutterwave-signature: ")[2][:44]
    headers = {"flutterwave-signature": signature}

    flutterwave.rail.authenticate(Webhook("events", sample("v4_webhook_charge"), headers))
    with pytest.raises(Unauthorized):
        flutterwave.rail.authenticate(Webhook("events", sample("v4_webhook_transfer"), headers))


async def test_a_checkout_and_its_verification(flutterwave):
    flutterwave.replies["/v3/payments"] = sample("payments_response")
    flutterwave.replies["/v3/transactions/verify_by_reference"] = sample("verify_successful")

    started = await flutterwave.rail.collect(attempt(REFERENCE))
    (by_id,) = await flutterwave.rail.verify("charge:1900000002")
    (by_reference,) = await flutterwave.rail.query(attempt(REFERENCE))

    assert started.checkout_url.endswith("/flwlnk-01example00000000000000001")
    assert (by_id.says, by_id.provider_reference) == (by_reference.says, REFERENCE) == (CHARGE, REFERENCE)
    assert b"flw-t1nf" not in flutterwave.rail.redacted(by_id).body


async def test_a_verified_payment_is_not_held_up_by_a_list_that_fails(flutterwave):
    flutterwave.replies["/v3/transactions/verify_by_reference"] = sample("verify_successful")
    flutterwave.replies["/v3/transactions"] = 503, sample("error_timeout")

    assert [notice.says for notice in await flutterwave.rail.query(attempt(REFERENCE))] == [CHARGE]


@pytest.mark.parametrize("status", [400, 404])
async def test_not_found_means_not_paid_yet(flutterwave, status):
    flutterwave.replies["*"] = status, sample("error_not_found")

    assert [notice.says for notice in await flutterwave.rail.query(attempt(REFERENCE))] == [Pending()]
    assert await flutterwave.rail.verify("charge:1") == []


async def test_a_declined_try_and_a_deposit(flutterwave):
    flutterwave.replies["/v3/transactions/1900000001/verify"] = fetched("webhook_charge_failed")
    flutterwave.replies["/v3/transactions/1900000004/verify"] = fetched("webhook_virtual_account_deposit")

    (declined,) = await flutterwave.rail.verify("charge:1900000001")
    (deposit,) = await flutterwave.rail.verify("charge:1900000004")

    assert (declined.says.last_try.kind, declined.says.last_try.code) == ("decline", "invalid token supplied")
    money = deposit.says
    assert (money.amount.minor, money.fee_minor, money.account_reference) == (150_000, 2100, "va-customer-0001")


@pytest.mark.parametrize(
    ("wire", "minor"),
    [
        ({"amount": 19.99, "charged_amount": 19.99, "amount_settled": 19.71}, (1999, 0, 28)),
        ({"amount": "10.70", "charged_amount": None, "amount_settled": None, "app_fee": 0.155}, (1070, 0, 16)),
        ({"currency": "RWF", "charged_amount": 2572.5, "amount_settled": 2500}, (2573, 73, 73)),
        ({"charged_amount": 2000, "amount_settled": 1972}, (200_000, 0, 2800)),
        ({"currency": "USD", "amount_settled": 3_600_000}, (250_000, 0, 3500)),
    ],
)
async def test_amount_surcharge_and_fee(flutterwave, wire, minor):
    flutterwave.replies["/v3/transactions/1900000002/verify"] = fetched("verify_successful", **wire)

    (notice,) = await flutterwave.rail.verify("charge:1900000002")

    assert (notice.says.amount.minor, notice.says.surcharge_minor, notice.says.fee_minor) == minor


async def test_the_list_goes_on_past_a_row_that_cannot_be_read(flutterwave):
    page = json.loads(sample("list"))
    page["data"].insert(0, page["data"][0] | {"amount": 10.001})
    flutterwave.replies["/v3/transactions"] = json.dumps(page).encode()

    bad, good, *_ = await flutterwave.listed()

    assert isinstance(bad.says, Unreadable)
    money = good.says
    assert (money.keys[0], money.amount.minor, money.fee_minor) == ("flutterwave:1900000003", 100_000, 6400)
    assert (money.payer_name, good.provider_reference) == ("Ada Example", "pay-0a1b2c3d4e5f6071")


@pytest.mark.parametrize(("name", "part"), [("transfer_successful", "data"), ("legacy_transfer", "transfer")])
async def test_a_transfer_is_queued_and_paid(flutterwave, name, part):
    flutterwave.replies["/v3/transfers"] = sample("transfer_create_response")
    flutterwave.replies["/v3/transfers/30000001"] = fetched(f"webhook_{name}", part)

    sent = await flutterwave.rail.send(transfer(PAYOUT), None)
    (paid,) = await flutterwave.rail.query_payout(transfer(PAYOUT, provider_id=sent.provider_id))

    assert [notice.says for notice in sent.notices] == [Pending()]
    money = paid.says
    assert (money.leg, money.amount.minor, money.fee_minor, paid.provider_reference) == ("out", 3_000_000, 2688, PAYOUT)


async def test_a_failed_transfer_whether_in_a_refusal_or_a_query(flutterwave):
    failed = fetched("webhook_transfer_failed")
    flutterwave.replies["/v3/transfers/30000002"] = failed
    (queried,) = await flutterwave.rail.verify("transfer:30000002")
    flutterwave.replies["/v3/transfers"] = 400, failed.replace(b'"success"', b'"error"')

    (refused,) = (await flutterwave.rail.send(transfer(PAYOUT), None)).notices

    assert refused.says == queried.says
    assert (queried.says.kind, queried.provider_reference) == ("config", "po-2c8e4a6b1d3f5080")


async def test_funding_the_wallet_is_no_payout(flutterwave):
    funding = fetched("webhook_transfer_successful", narration="WALLET FUNDING", reference="100004")
    flutterwave.replies["/v3/transfers/30000001"] = funding

    assert [type(notice.says) for notice in await flutterwave.rail.verify("transfer:30000001")] == [TopUp]


async def test_a_refund_is_money_only_once_it_names_its_channel(flutterwave):
    flutterwave.replies["/v3/transactions/1900000002/refund"] = sample("refund_create_response")
    sent = await flutterwave.rail.send(REFUND, None)

    async def now(**changes):
        flutterwave.replies["/v3/refunds/70001"] = fetched("webhook_refund", **changes)
        (notice,) = await flutterwave.rail.query_payout(transfer("rf-0001", 1, REFUND.original, sent.provider_id))
        return notice.says

    assert await now() == Pending()
    assert (await now(meta='{"disburse_status": "failed"}')).code == "failed"
    paid = await now(status="completed-mpgs")
    assert (paid.keys, paid.amount.minor) == (("flutterwave-refund:70001",), 100_000)
    assert paid.reverses == CHARGE.keys[:1]


@pytest.mark.parametrize(("status", "state"), [("initiated", "open"), ("lost", "lost"), ("reversed", "won")])
async def test_a_chargeback(flutterwave, status, state):
    chargeback = fetched("webhook_chargeback_initiated", status=status, transaction_id=1900000002)
    flutterwave.replies["/v3/chargebacks"] = chargeback

    (notice,) = await flutterwave.rail.verify("chargeback:5001")

    assert (notice.says.state, notice.says.loss.amount) == (state, Money(150_000, "NGN"))
    assert await flutterwave.rail.verify("chargeback:5002") == []


@pytest.mark.parametrize(
    ("payout", "status", "name", "kind", "detail"),
    [
        (transfer(PAYOUT), 400, "error_duplicate_transfer", "unknown", "already has"),
        (transfer(PAYOUT), 503, "error_timeout", "unknown", "An error occurred"),
        (REFUND, 500, "error_app", "unknown", "Application error"),
        (REFUND, 400, "error_refund_no_balance", "config", "Insufficient Wallet Balance"),
        (REFUND, 400, "v4_error", "config", "HTTP 400"),
    ],
)
async def test_only_a_plain_refusal_is_a_definite_no(flutterwave, payout, status, name, kind, detail):
    flutterwave.replies["*"] = status, sample(name)

    with pytest.raises(ProviderError, match=detail) as raised:
        await flutterwave.rail.send(payout, None)

    assert raised.value.failure.kind == kind


@pytest.mark.parametrize("placeholder", ["N/A", "n/a", "0", "-"])
async def test_a_placeholder_for_flw_ref_is_no_key(flutterwave, placeholder):
    flutterwave.replies["/v3/transactions/1900000002/verify"] = fetched("verify_successful", flw_ref=placeholder)

    notices = await flutterwave.rail.verify("charge:1900000002")

    assert [notice.says.keys for notice in notices] == [("flutterwave:1900000002",)]
