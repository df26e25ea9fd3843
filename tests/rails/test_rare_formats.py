"""Bodies and replies that no simulator sends: older formats, refusals of a repeat, and damaged rows."""

import json
from dataclasses import replace
from datetime import UTC, datetime

import pytest

from risiti.common.money import Money
from risiti.rails.calls import Duplicate, ProviderError
from risiti.rails.notice import Concern, Hint, Pending, Unreadable
from risiti.rails.own_money import TopUp
from risiti.rails.sending import Original
from tests.support.replay import THEN, attempt, replaying, transfer


async def refusal_of(call):
    with pytest.raises(ProviderError) as caught:
        await call
    return caught.value


# Flutterwave

CHARGE = {"id": 71, "tx_ref": "pay-1", "status": "successful", "amount": 1000, "currency": "NGN", "app_fee": 14.005}
REFUND = transfer("rf-1", original=Original("71", ("flutterwave:71",), Money(100_000, "NGN")), provider_id="refund-9")


def success(data):
    return {"status": "success", "data": data}


@pytest.fixture
async def flutterwave():
    async with replaying("flutterwave", secret_key="FLWSECK_TEST-key-X", secret_hash="a secret hash") as replay:
        replay.replies["*"] = success([])
        yield replay


async def test_a_legacy_transfer_webhook_is_a_hint_to_ask_about_that_transfer(flutterwave):
    notice = flutterwave.read({"event.type": "Transfer", "transfer": {"id": 55, "status": "SUCCESSFUL", "amount": 9}})

    assert notice.says == Hint("transfer:55")


async def test_v4_webhooks_book_nothing_and_share_one_review(flutterwave):
    said = [flutterwave.read({"type": kind, "data": {"id": "chg_1"}}).says for kind in ("charge.completed", "transfer")]

    assert (type(said[0]), "v3" in said[0].summary, said[0].key) == (Concern, True, said[1].key)


async def test_a_top_up_of_the_flutterwave_wallet_is_no_payout(flutterwave):
    row = {"id": 55, "status": "SUCCESSFUL", "reference": "x1", "amount": 9000, "currency": "NGN"}
    flutterwave.replies["/v3/transfers/55"] = success(
        row | {"narration": "WALLET FUNDING", "created_at": THEN.isoformat()}
    )

    assert [each.says for each in await flutterwave.rail.verify("transfer:55")] == [
        TopUp(key="flutterwave-top-up:55", amount=Money(900_000, "NGN"), occurred_at=THEN, number="x1")
    ]


async def test_a_paid_charge_is_booked_with_its_rounded_app_fee_although_the_list_is_down(flutterwave):
    flutterwave.replies = {"/v3/transactions/verify_by_reference": success(CHARGE), "*": (502, b"Bad gateway")}

    (notice,) = await flutterwave.rail.query(attempt("pay-1"))

    assert (notice.says.amount, notice.says.fee_minor) == (Money(100_000, "NGN"), 1401)


@pytest.mark.parametrize("meta", [{"disburse_status": "failed"}, json.dumps({"disburse_status": "failed"})])
async def test_a_completed_refund_whose_meta_says_failed_has_failed(flutterwave, meta):
    flutterwave.replies["/v3/refunds/9"] = success({"id": 9, "status": "completed", "meta": meta})

    (notice,) = await flutterwave.rail.query_payout(REFUND)

    assert (notice.says.kind, notice.provider_reference) == ("decline", "rf-1")


async def test_a_transfer_that_flutterwave_has_already_may_have_been_paid(flutterwave):
    flutterwave.replies["*"] = (400, {"status": "error", "message": "Payout with this ref already exists"})

    refusal = await refusal_of(flutterwave.rail.send(transfer("po-1"), None))

    assert (refusal.failure.code, refusal.may_have_acted) == ("duplicate_reference", True)


async def test_a_damaged_row_of_flutterwaves_is_kept_and_stops_no_other(flutterwave):
    row = {"id": 55, "status": "SUCCESSFUL", "reference": "po-1", "amount": 9000, "currency": "NGN"}
    flutterwave.replies["/v3/transfers"] = success([row | {"id": 54, "amount": "many"}, row])

    damaged, sound = await flutterwave.listed()

    assert (type(damaged.says), json.loads(damaged.body)["amount"]) == (Unreadable, "many")
    assert sound.says.amount == Money(900_000, "NGN")


# Paystack


def ok(data, **more):
    return {"status": True, "data": data, **more}


@pytest.fixture
async def paystack():
    async with replaying("paystack", secret_key="sk_test_key") as replay:
        replay.replies["*"] = ok([])
        yield replay


async def test_a_paystack_event_that_is_not_about_money_is_only_noted(paystack):
    notice = paystack.read({"event": "customeridentification.success", "data": {"customer_id": 1}})

    assert (notice.kind, notice.says) == ("customeridentification.success", None)


async def test_a_paystack_refund_is_asked_about_by_its_id(paystack):
    paystack.replies["/refund/9"] = ok({"id": 9, "status": "failed", "amount": 100_000, "currency": "NGN"})
    refund = transfer("rf-1", original=Original("pay-1", (), Money(100_000, "NGN")), provider_id="9")

    (notice,) = await paystack.rail.query_payout(refund)

    assert (notice.says.kind, notice.provider_reference) == ("decline", "rf-1")


async def test_a_transfer_that_paystack_has_already_may_have_been_paid(paystack):
    paystack.replies["*"] = (400, {"status": False, "message": "Reference already exists on a transfer"})

    refusal = await refusal_of(paystack.rail.send(transfer("po-1"), "RCP_1"))

    assert (refusal.failure.code, refusal.may_have_acted) == ("duplicate_reference", True)


async def test_a_damaged_row_of_paystacks_is_kept_and_stops_no_other(paystack):
    row = {"id": 2, "status": "success", "reference": "pay-2", "amount": 500_000, "currency": "NGN"}
    paystack.replies["/transaction"] = ok([row | {"id": 1, "reference": "pay-1", "amount": "many"}, row])

    damaged, sound = await paystack.listed()

    assert (type(damaged.says), json.loads(damaged.body)["amount"]) == (Unreadable, "many")
    assert sound.says.amount == Money(500_000, "NGN")


async def test_a_cursor_that_points_to_itself_ends_the_pull_with_an_error(paystack):
    paystack.replies["/transaction"] = ok([{"id": 1, "status": "abandoned"}], meta={"next": "again"})

    assert (await refusal_of(paystack.listed())).failure.code == "unreadable_reply"


# Monnify


def monnify_refuses(status, message):
    return status, {"requestSuccessful": False, "responseMessage": message, "responseCode": "99"}


@pytest.fixture
async def monnify():
    async with replaying("monnify", api_key="MK_TEST_KEY", secret_key="secret", contract_code="1000000001") as replay:
        yield replay


async def test_monnify_tells_of_a_checkout_that_it_has_already(monnify):
    monnify.replies["*"] = monnify_refuses(422, "Duplicate payment reference")

    assert isinstance(await refusal_of(monnify.rail.collect(attempt("pay-1"))), Duplicate)


async def test_monnifys_not_found_is_a_payment_still_open_and_an_empty_listing(monnify):
    monnify.replies["*"] = monnify_refuses(404, "Could not find transaction with the specified reference")

    assert [notice.says for notice in await monnify.rail.query(attempt("pay-1"))] == [Pending()]
    assert await monnify.listed() == []


# Kopo Kopo


@pytest.fixture
async def kopokopo():
    credentials = {"client_id": "id", "client_secret": "secret", "api_key": "key", "till_number": "K000111"}
    async with replaying("kopokopo", **credentials) as replay:
        yield replay


@pytest.mark.parametrize(("till", "doubt"), [("000111", None), ("000222", "foreign_account")])
async def test_a_kopo_kopo_webhook_in_darajas_style_gives_the_same_money(kopokopo, till, doubt):
    payer = {"MSISDN": "254700000001", "FirstName": "Amani", "LastName": "Mfano"}
    paid = {"TransID": "UCE1AA0001", "TransAmount": "150.0", "TransTime": "20260314101530", "BusinessShortCode": till}

    notice = kopokopo.read(paid | payer)

    money = notice.says
    assert (money.keys, money.amount) == (("mpesa:UCE1AA0001",), Money(15_000, "KES"))
    assert (money.payer_name, money.payer_phone) == ("Amani Mfano", "+254700000001")
    assert money.occurred_at == datetime(2026, 3, 14, 7, 15, 30, tzinfo=UTC)
    assert (notice.doubt and notice.doubt.kind) == doubt


async def test_a_phone_that_kopo_kopo_refuses_is_a_decline_and_no_fault_of_the_connection(kopokopo):
    kopokopo.replies["*"] = (400, {"error_code": 400, "error_message": "Subscriber phone number is invalid"})
    prompt = replace(attempt(None), amount=Money(15_000, "KES"), phone="+254700000001", code="ABC123")

    assert (await refusal_of(kopokopo.rail.collect(prompt))).failure.kind == "decline"


# Any rail


async def test_a_provider_that_takes_no_connection_has_surely_done_nothing():
    async with replaying("paystack", secret_key="sk_test_key") as replay:
        await replay.server.close()
        refusal = await refusal_of(replay.rail.collect(attempt("pay-1")))

    assert (refusal.failure.code, refusal.may_have_acted) == ("not_sent", False)
