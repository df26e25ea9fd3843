"""One gateway account under two secrets is one account, and two accounts are two whatever references they share."""

import hmac

import pytest

from tests.features.reconciliation.statements import upload
from tests.support import bodies
from tests.support.gateways import GATEWAYS, LONG_AGO, booked, connect_again, pull, resolve, review_kinds
from tests.support.money_out import paid_in, pay_out


async def lose_secret(connection):
    """The provider refuses its calls from now on."""
    await connection.merchant.patch(f"/v1/connections/{connection.id}", {"credentials": {"secret_key": "wrong"}})


@pytest.mark.parametrize("provider", GATEWAYS)
async def test_a_regenerated_secret_books_nothing_again(world, merchant, provider):
    customer, old = await merchant.customer("9900000001"), await merchant.connect(provider)
    await old.simulator.deposit(old.account, 500_000, "9900000001")
    old.simulator.take_back(await old.simulator.deposit(old.account, 70_000, "9900000001"))
    await merchant.becomes("payouts", await pay_out(old), "completed")
    old.simulator.end_payout(old.simulator.payouts[-1], "returned")
    await world.until_idle()
    before = await booked(merchant)

    report = await pull(await connect_again(old))

    assert (len(before), await booked(merchant), report["found"]["count"]) == (5, before, 0)
    assert (await merchant.credit(customer, "NGN"), await merchant.open_reviews()) == (500_000, [])


async def test_a_webhook_repeated_under_the_new_secret_is_a_duplicate(merchant, paystack):
    event = bodies.charge_success("order-1001", 500_000, id=7001)

    for connection in (paystack, await connect_again(paystack)):
        assert (await connection.hook(event)).status == 200

    assert await booked(merchant) == [("in", 500_000)]


@pytest.mark.parametrize("provider", GATEWAYS)
async def test_a_refund_that_reaches_the_new_connection_finds_the_old_ones_payment(world, merchant, provider):
    customer, old = await merchant.customer("9900000001"), await merchant.connect(provider)
    paid = await old.simulator.deposit(old.account, 500_000, "9900000001")
    await world.until_idle()
    await connect_again(old)

    old.simulator.take_back(paid)
    await world.until_idle()

    assert (await merchant.credit(customer, "NGN"), await merchant.open_reviews()) == (0, [])


@pytest.mark.parametrize("route", ["webhook", "pull"])
@pytest.mark.parametrize("provider", GATEWAYS)
async def test_what_was_open_on_the_old_connection_ends_by_the_new_ones_word(world, merchant, provider, route):
    old = await merchant.connect(provider)
    old.simulator.plan.payout = "waits"
    payment, paid, refused = await old.pay(500_000, order="A-1"), await pay_out(old), await pay_out(old, 200_000)
    await world.until_idle()
    new = await connect_again(old)
    await lose_secret(old)
    old.simulator.plan.drop = int(route == "pull")

    old.simulator.approve(old.charges[0])
    for each in old.simulator.payouts:
        old.simulator.end_payout(each, "paid" if each.amount_minor == 300_000 else "failed")
    await (pull(new) if route == "pull" else world.until_idle())

    assert (await merchant.fresh("payments", payment))["status"] == "completed"
    assert [each["status"] for each in await merchant.all("orders")] == ["paid"]
    assert [(await merchant.fresh("payouts", each))["status"] for each in (paid, refused)] == ["completed", "failed"]
    assert (sorted(await booked(merchant)), await merchant.open_reviews()) == ([("in", 500_000), ("out", 300_000)], [])
    assert {each["connection"] for each in await merchant.all("receipts")} == {new.id}


@pytest.mark.parametrize("provider", GATEWAYS)
async def test_a_refund_that_was_open_on_the_old_connection_ends_too(world, merchant, provider):
    customer, old = await merchant.customer("AB102"), await merchant.connect(provider)
    receipt = await paid_in(old, 500_000, customer="AB102")
    old.simulator.plan.payout = "waits"
    refund = await merchant.post("/v1/refunds", {"receipt": receipt["id"], "amount_minor": 200_000})
    await world.until_idle()
    await connect_again(old)
    await lose_secret(old)

    old.simulator.end_payout(old.simulator.payouts[0], "paid")
    await world.until_idle()

    assert (await merchant.fresh("payouts", refund))["status"] == "completed"
    assert (await merchant.credit(customer, "NGN"), await merchant.open_reviews()) == (300_000, [])


async def test_another_provider_proves_nothing_by_our_reference(world, merchant, paystack):
    flutterwave, payment = await merchant.connect("flutterwave"), await paystack.pay(500_000, order="A-1")

    await flutterwave.simulator.deposit(flutterwave.account, 500_000, paystack.charges[0].request["reference"])
    await world.until_idle()

    assert (await merchant.fresh("payments", payment))["status"] == "processing"
    assert await review_kinds(merchant) == ["unmatched"]


async def test_a_providers_own_id_proves_nothing_on_another_connection(world, merchant, paystack):
    paystack.simulator.plan.payout = "waits"
    payout, other = await pay_out(paystack), await merchant.connect("paystack")
    await world.until_idle()
    failed = {"reference": paystack.simulator.payouts[0].id, "status": "failed"}

    assert (await other.hook({"event": "transfer.failed", "data": failed})).status == 200

    assert (await merchant.fresh("payouts", payout))["status"] == "processing"


async def test_two_paystack_accounts_can_share_a_reference(merchant, paystack):
    other = await merchant.connect("paystack")
    for id, connection in enumerate((paystack, other), 7001):
        await connection.hook(bodies.charge_success("order-1001", 500_000, id=id))
    refund = {"id": 1, "status": "processed", "transaction_reference": "order-1001", "amount": 200, "currency": "NGN"}

    await other.hook({"event": "refund.processed", "data": refund})

    paid = [each for each in await merchant.all("receipts") if each["direction"] == "in"]
    assert [(each["connection"], each["reversed_minor"]) for each in paid] == [(paystack.id, 0), (other.id, 200)]


@pytest.mark.parametrize(
    ("event", "data"),
    [
        ("SUCCESSFUL_DISBURSEMENT", {"reference": "1", "status": "SUCCESS", "amount": 50}),
        ("SUCCESSFUL_REFUND", {"refundReference": "1", "refundStatus": "COMPLETED", "refundAmount": 50}),
    ],
)
async def test_two_monnify_accounts_can_share_a_reference(merchant, event, data):
    for own in ("A", "B"):
        connection = await merchant.connect("monnify")
        body = bodies.encoded({"eventType": event, "eventData": data | {"transactionReference": own}})
        signature = hmac.digest(connection.credentials["secret_key"].encode(), body, "sha512").hex()
        await connection.hook(body, headers={"monnify-signature": signature})

    assert await booked(merchant) == [("out", 5000)] * 2


@pytest.mark.parametrize(("action", "receipts"), [("same_money", 1), ("not_the_same", 2)])
async def test_a_statement_row_that_has_only_a_reference_is_put_to_a_person(merchant, paystack, action, receipts):
    await paystack.hook(bodies.charge_success("order-1001", 500_000, id=7001))
    other = await merchant.connect("paystack", books_from=LONG_AGO)
    columns = {"id": "Reference", "date": "Paid", "amount": "Amount"}
    await merchant.post("/v1/mappings", {"name": "Export", "currency": "NGN", "columns": columns})
    rows = [["Reference", "Paid", "Amount"], ["order-1001", "2026-04-03 10:00", "5000.00"]]

    await upload(other, rows, mapping="Export")
    (review,) = await merchant.all("reviews", kind="lookalike")
    assert await booked(merchant) == [("in", 500_000)]
    await resolve(merchant, review, action)
    await upload(other, rows, mapping="Export")

    assert (await booked(merchant), await review_kinds(merchant)) == (
        [("in", 500_000)] * receipts,
        ["unmatched"] * receipts,
    )


async def test_a_connection_that_is_given_another_accounts_key_swallows_none_of_its_money(merchant, paystack):
    await paystack.hook(bodies.charge_success("order-1001", 500_000, id=7001))
    paystack.credentials = paystack.simulator.new_credentials()
    await merchant.patch(f"/v1/connections/{paystack.id}", {"credentials": paystack.credentials})

    for _ in range(2):
        await paystack.hook(bodies.charge_success("order-1001", 500_000, id=7002))

    assert await booked(merchant) == [("in", 500_000)] * 2


async def test_two_flutterwave_payments_that_share_a_flw_ref_are_two(merchant):
    connection = await merchant.connect("flutterwave", webhooks=False)
    for _ in range(2):
        paid = await connection.simulator.deposit(connection.account, 50_000, "va-0001")
        connection.simulator.transactions[connection.account][paid.number]["flw_ref"] = "MOCK-1"

    for _ in range(2):
        await pull(connection)

    assert await booked(merchant) == [("in", 50_000)] * 2
