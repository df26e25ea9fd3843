"""What is particular to Monnify's money in: three kinds of webhook, odd sums, and a listing that must be confirmed."""

import hmac
import json

import pytest

from risiti.rails.rail import Webhook
from tests.support import bodies


@pytest.fixture
async def monnify(merchant):
    return await merchant.connect("monnify")


async def signed(connection, body):
    signature = hmac.digest(connection.credentials["secret_key"].encode(), bodies.encoded(body), "sha512").hex()
    return await connection.hook(body, headers={"monnify-signature": signature})


def paid_event(reference="MNFY|10|1|1", **more):
    payment = {"transactionReference": reference, "paymentReference": reference, "paymentStatus": "PAID"}
    return {"eventType": "SUCCESSFUL_TRANSACTION", "eventData": payment | {"amountPaid": 50, "currency": "NGN"} | more}


async def pull(connection):
    return await connection.merchant.post(f"/v1/connections/{connection.id}/reconcile", {})


@pytest.mark.parametrize("style", ["signed", "unsigned", "legacy"])
async def test_a_deposit_goes_to_the_customer_whose_account_was_reserved(world, merchant, monnify, style):
    customer = await merchant.customer("va-0001")
    monnify.simulator.webhook_style, monnify.simulator.plan.copies = style, 2

    await monnify.simulator.deposit(monnify.account, 300_000, "va-0001")
    await world.until_idle()

    assert [receipt["fee_minor"] for receipt in await merchant.all("receipts")] == [4500]
    assert await merchant.credit(customer, "NGN") == 300_000


@pytest.mark.parametrize("style", ["unsigned", "legacy"])
async def test_a_body_that_is_not_signed_books_only_what_monnify_confirms(world, merchant, monnify, style):
    honest, other = await merchant.customer("va-0001"), await merchant.customer("va-0002")
    monnify.simulator.webhook_style, monnify.simulator.plan.drop = style, 1
    await monnify.simulator.deposit(monnify.account, 300_000, "va-0001")

    altered = monnify.simulator.callbacks[0].body.replace(b"va-0001", b"va-0002")
    assert [(await monnify.hook(body)).status for body in (altered, paid_event())] == [200, 200]
    await world.until_idle()

    assert len(await merchant.all("receipts")) == 1
    assert [await merchant.credit(each, "NGN") for each in (honest, other)] == [300_000, 0]


async def test_an_unsigned_webhook_that_is_ahead_of_monnifys_records_is_asked_about_again(world, merchant, monnify):
    payment = await monnify.pay()
    await world.advance(hours=2)  # Polling has given up.
    (number,) = monnify.simulator.transactions
    await monnify.hook(paid_event(number))
    await world.until_idle()

    monnify.simulator.plan.drop = 1
    monnify.simulator.approve(monnify.charges[0])
    await world.advance(minutes=2)

    assert (await merchant.fresh("payments", payment))["status"] == "completed"


@pytest.mark.settings(worker=False)
async def test_a_live_tenant_takes_no_body_without_a_signature_or_a_right_hash(world):
    merchant = await world.merchant(live=True)
    connection = await merchant.connect("monnify", credentials={"api_key": "MK_PROD_EXAMPLE"})
    connection.simulator.webhook_style, connection.simulator.plan.drop = "legacy", 1
    await connection.simulator.deposit(connection.account, 300_000, "va-0001")
    legacy = json.loads(connection.simulator.callbacks[0].body)

    refused = [paid_event(), b"not JSON", legacy | {"amountPaid": "9000.00"}, legacy | paid_event()]
    assert [(await connection.hook(body)).status for body in refused] == [401] * 4
    assert await merchant.all("notices") == []

    assert (await connection.hook(legacy)).status == 200
    assert await merchant.all("receipts") == []


async def test_sandbox_keys_are_refused_for_a_live_tenant(world):
    merchant = await world.merchant(live=True)
    form = {"provider": "monnify", "credentials": world.sandbox.simulators["monnify"].new_credentials()}
    assert (await merchant.request("POST", "/v1/connections", form)).status == 422


@pytest.mark.parametrize("route", ["signed", "unsigned", "query", "listing"])
@pytest.mark.parametrize(
    ("more", "status", "paid", "credit"), [(-40_000, "held", 60_000, 0), (700, "completed", 100_000, 700)]
)
async def test_another_sum_is_booked_as_it_came_less_the_payers_fee(
    world, merchant, monnify, route, more, status, paid, credit
):
    customer = await merchant.customer("AB102")
    payment = await monnify.pay(order="A-1", customer="AB102")
    simulator = monnify.simulator
    simulator.plan.payer_bears_fee = True
    if route in ("query", "listing"):
        simulator.plan.drop = 1
        next(iter(simulator.transactions.values())).meta = {}  # These two must not need the echo.
    else:
        simulator.webhook_style = route

    simulator.pay_another_sum(monnify.charges[0], more)
    if route == "query":
        await merchant.post(f"/v1/payments/{payment['id']}/refresh")
    elif route == "listing":
        await pull(monnify)
    await merchant.becomes("payments", payment, status)

    (receipt,), (order,) = await merchant.all("receipts"), await merchant.all("orders")
    assert (receipt["amount_minor"], receipt["surcharge_minor"]) == (101_500 + more, 1500)
    assert (order["paid_minor"], await merchant.credit(customer, "NGN")) == (paid, credit)


async def test_a_rejected_transfer_books_nothing_and_tells_the_payer_why(merchant, monnify):
    payment = await monnify.pay()
    rejection = {"rejectionReason": "UNDER_PAYMENT"}
    data = {"paymentReference": payment["provider_reference"], "paymentRejectionInformation": rejection}

    await signed(monnify, {"eventType": "REJECTED_PAYMENT", "eventData": data})

    payment = await merchant.fresh("payments", payment)
    assert (payment["status"], payment["failure"]["code"]) == ("processing", "UNDER_PAYMENT")
    assert await merchant.all("receipts") == []


async def test_a_settlement_is_not_income(merchant, monnify):
    data = {"amount": "50.00", "transactions": [paid_event()["eventData"]]}
    data |= {"settlementReference": "LB1", "settlementTime": "10/03/2026 10:00:05 PM"}
    assert (await signed(monnify, {"eventType": "SETTLEMENT", "eventData": data})).status == 200
    assert (await merchant.all("receipts"), await merchant.open_reviews()) == ([], [])


@pytest.mark.parametrize("settled", [None, "0.00", "n/a", 51])
async def test_no_money_is_refused_over_its_fee(merchant, monnify, settled):
    await signed(monnify, paid_event(settlementAmount=settled, cardDetails={"cardToken": "MNFY_TOKEN"}))

    assert [(each["amount_minor"], each["fee_minor"]) for each in await merchant.all("receipts")] == [(5000, 0)]
    assert b"MNFY_TOKEN" not in await merchant.world.db.fetchval("SELECT body FROM notices")


async def test_one_token_serves_many_calls_and_a_refused_one_is_replaced(monnify):
    await monnify.pay()
    await monnify.pay()
    assert len(monnify.simulator.tokens) == 1

    monnify.simulator.tokens.clear()
    assert (await monnify.pay())["checkout_url"]
    assert len(monnify.charges) == 3


async def test_a_description_that_is_too_short_for_monnify_is_lengthened(monnify):
    await monnify.pay(description="TV")
    assert monnify.charges[0].request["paymentDescription"] == "Payment TV"


async def test_a_wrong_contract_code_is_named(merchant):
    connection = await merchant.connect("monnify", credentials={"contract_code": "wrong"})
    failure = (await connection.pay())["failure"]
    assert (failure["class"], "contract code" in failure["detail"]) == ("config", True)


async def test_a_pull_reads_every_page_and_books_no_unpaid_row(merchant, monnify):
    monnify.simulator.plan.drop = 1
    await monnify.pay()
    for number in range(45):
        await monnify.simulator.deposit(monnify.account, 10_000 + number, "va-0001")

    first, second = await pull(monnify), await pull(monnify)

    assert (first["rows"], second["matched"]["count"], second["found"]["count"]) == (45, 45, 0)
    booked = {receipt["number"]: receipt["amount_minor"] for receipt in await merchant.all("receipts")}
    assert booked == {moved.number: moved.amount_minor for moved in monnify.money}


async def test_an_export_is_keyed_by_monnifys_reference_and_never_by_ours(world, monnify):
    rail = (await world.engine.connections.by_id(monnify.id)).rail
    assert (
        rail.statement_keys("MNFY|10|1|1") == rail.read(Webhook("events", bodies.encoded(paid_event()), {})).says.keys
    )
    with pytest.raises(ValueError, match="starts with MNFY"):
        rail.statement_keys("pay-0123")
