"""Conformance: the providers' sample balances, settlements and top-ups. And bodies for which no sample exists."""

import json
from datetime import UTC, datetime

import pytest

from risiti.common.money import Money
from risiti.rails.notice import Hint, Unreadable
from risiti.rails.own_money import Balance, Deduction, TopUp
from risiti.rails.rail import Webhook
from risiti.rails.settling import Known
from tests.support.helpers import sample
from tests.support.replay import THEN, replaying

WALLET, STATEMENT = "0000000009", "/api/v1/disbursements/wallet/0000000009/statement"


def load(name):
    return json.loads(sample(f"balances/{name}.json"))


async def pulled(replay, known=None):
    async def turn():
        pass

    return [notice.says async for page in replay.rail.settlements(THEN, known or Known(THEN), turn) for notice in page]


def covered(settlement):
    return [(each.keys[0], each.amount_minor, each.net_minor) for each in settlement.covers]


@pytest.fixture
async def paystack():
    async with replaying("paystack", secret_key="sk_test_1") as replay:
        replay.replies["*"] = {"status": True, "data": []}
        yield replay


@pytest.fixture
async def flutterwave():
    async with replaying("flutterwave", secret_key="FLWSECK_TEST-1", secret_hash="hash") as replay:
        replay.replies["*"] = {"status": "success", "data": []}
        yield replay


@pytest.fixture
async def monnify():
    keys = {"api_key": "MK_TEST_1", "secret_key": "secret", "contract_code": "1"}
    async with replaying("monnify", **keys, wallet_account_number=WALLET) as replay:
        yield replay


@pytest.fixture
async def kopokopo():
    async with replaying("kopokopo", client_id="a", client_secret="b", api_key="c", till_number="K1234") as replay:
        yield replay


async def test_paystacks_settlement_is_read_with_its_payments_and_its_ledger_has_no_top_up(paystack):
    member = {"id": 4, "reference": "pay-1", "amount": 1_000_000, "fees": 25_000}
    paystack.replies["/settlement"] = load("paystack_settlement_list")
    paystack.replies["/settlement/9000001/transactions"] = {"status": True, "data": [member]}
    paystack.replies["/balance/ledger"] = load("paystack_balance_ledger")

    (settlement,) = await pulled(paystack)
    (again,) = await pulled(paystack, Known(THEN, {settlement.key}))

    assert (settlement.amount, settlement.state, settlement.number) == (Money(975_000, "NGN"), "sent", "9000001")
    assert (settlement.gross_minor, settlement.deductions) == (1_000_000, (Deduction("fees", 25_000),))
    assert (covered(settlement), again.covers) == ([("paystack-id:4", 1_000_000, 975_000)], None)


async def test_paystack_counts_francs_in_hundredths_and_a_bad_row_stops_no_other(paystack):
    row = {"id": 1, "status": "processing", "currency": "XOF", "createdAt": "2026-03-11T01:10:00.000Z"}
    sums = {"total_amount": 900_000, "effective_amount": 700_000}
    paystack.replies["/settlement"] = {"status": True, "data": [row | sums, row]}
    paystack.replies["/balance"] = {"status": True, "data": [{"currency": "XOF", "balance": 500_000}]}

    bad, good = await pulled(paystack)

    assert (type(bad), good.state, good.amount.minor) == (Unreadable, "pending", 7000)
    assert good.deductions == (Deduction("other", 2000),)
    assert await paystack.rail.balances() == [Balance(currency="XOF", spendable_minor=5000, rest_minor=None)]


async def test_only_a_credit_that_paystack_calls_a_top_up_is_one(paystack):
    rows = [("Topup", "", 500), ("Other", "Balance top-up", 600), ("Transfer", "Airtime top up", 7), ("Topup", "", -8)]
    common = {"currency": "NGN", "createdAt": "2026-03-11T01:10:00.000Z"}
    lines = [common | {"id": n, "model_responsible": by, "reason": why, "difference": n} for by, why, n in rows]
    paystack.replies["/balance/ledger"] = {"status": True, "data": lines}

    assert [(type(each), each.amount.minor) for each in await pulled(paystack)] == [(TopUp, 500), (TopUp, 600)]


async def test_flutterwaves_settlement_went_to_the_wallet_although_it_shows_a_bank_account(flutterwave):
    fetched = flutterwave.replies["/v3/settlements/90001"] = load("flutterwave_settlement")
    flutterwave.replies["/v3/settlements"] = fetched | {"data": [fetched["data"] | {"transactions": None}]}
    flutterwave.replies["/v3/balances"] = load("flutterwave_balances")

    (settlement,) = await pulled(flutterwave)

    assert (settlement.destination, settlement.bank_account, settlement.state) == ("wallet", None, "sent")
    assert (settlement.gross_minor, settlement.amount) == (800_000, Money(688_800, "NGN"))
    assert settlement.deductions == (Deduction("fees", 11_200), Deduction("refunds", 100_000))
    assert covered(settlement) == [("flutterwave:8000001", 500_000, 493_000), ("flutterwave:8000002", 300_000, 295_800)]
    assert await flutterwave.rail.balances() == [
        Balance(currency="NGN", spendable_minor=5_200_000, rest_minor=788_850),
        Balance(currency="KES", spendable_minor=0, rest_minor=0),
    ]


async def test_monnifys_samples_are_a_settlement_a_balance_and_no_top_up(monnify):
    monnify.replies[STATEMENT] = load("monnify_wallet_statement")
    monnify.replies["*"] = load("monnify_wallet_balance")
    event = load("monnify_webhook_settlement")

    def read(**changes):
        return monnify.rail.read_or_keep(signed(event | {"eventData": event["eventData"] | changes})).says

    settlement = read()

    assert (settlement.amount, settlement.bank_account) == (Money(299_000, "NGN"), "0000000002")
    assert settlement.occurred_at == datetime(2026, 3, 10, 21, 0, 5, tzinfo=UTC)
    assert covered(settlement) == [("monnify:MNFY|10|20260310101502|000102", 300_000, None)]
    assert (settlement.destination, read(destinationAccountNumber=WALLET).destination) == ("bank", "wallet")
    assert read(transactionsCount=2).covers is None
    assert isinstance(monnify.read(event).says, Hint)  # Nobody signed it.
    assert await pulled(monnify) == []
    assert await monnify.rail.balances() == [Balance(currency="NGN", spendable_minor=399_000, rest_minor=None)]


def signed(body):
    return Webhook("events", json.dumps(body).encode(), {"monnify-signature": "checked before it is read"})


async def test_kopo_kopos_withdrawal_is_booked_from_its_webhook_and_not_from_its_status_too(kopokopo):
    settlement = kopokopo.read(sample("kopokopo/webhook_settlement_completed.json")).says

    assert (settlement.amount, settlement.parts_minor) == (Money(4_000_000, "KES"), (1_500_000, 2_500_000))
    assert (settlement.state, settlement.bank_account, settlement.covers) == ("sent", "0000000001", None)
    # It is the same withdrawal under another id.
    assert kopokopo.read(load("kopokopo_settlement_transfer_status")).says is None
