"""The released version put a hash of the secret in a gateway's keys, and booked some money twice for it."""

from datetime import UTC, datetime

import asyncpg
import pytest

from tests.features.reconciliation.statements import upload
from tests.support import bodies
from tests.support.gateways import GATEWAYS, booked, connect_again, pull, resolve, review_kinds
from tests.support.helpers import eventually
from tests.support.money_out import pay_out

TWICE = "No money is booked on two connections to one gateway"


async def has_receipts(merchant, count):
    async def check():
        return len(await merchant.all("receipts")) == count

    await eventually(check)


@pytest.mark.parametrize("provider", GATEWAYS)
async def test_what_was_stored_under_old_keys_is_recognised(released, provider):
    merchant = await released.merchant("--payouts")
    customer, connection = await merchant.customer("AB102"), await merchant.connect(provider)
    simulator = connection.simulator
    await simulator.deposit(connection.account, 500_000, "9900000001")
    await has_receipts(merchant, 1)
    (review,) = await merchant.open_reviews()
    await merchant.post(f"/v1/reviews/{review['id']}/resolve", {"customer": "AB102", "remember_payer": True})
    refunded = await simulator.deposit(connection.account, 70_000, "9900000001")
    await has_receipts(merchant, 2)
    simulator.take_back(refunded)
    await merchant.becomes("payouts", await pay_out(connection), "completed")
    simulator.end_payout(simulator.payouts[-1], "returned")
    await has_receipts(merchant, 5)
    before = await booked(merchant)

    world = await released.upgrade()
    for callback in list(simulator.callbacks):
        assert await simulator.send(callback) == 200
    await simulator.deposit(connection.account, 1000, "9900000001")  # From the payer who was remembered.
    await world.until_idle()
    await pull(await connect_again(connection))
    await pull(connection)

    assert (await booked(merchant), await merchant.open_reviews()) == ([*before, ("in", 1000)], [])
    receipt, *_ = await merchant.all("receipts")
    await merchant.becomes("refunds", await merchant.post("/v1/refunds", {"receipt": receipt["id"]}), "completed")
    assert await merchant.credit(customer, "NGN") == 1000


@pytest.mark.parametrize("provider", GATEWAYS)
async def test_money_that_was_booked_twice_fails_verify_until_a_person_has_voided_one(released, provider):
    merchant = await released.merchant("--payouts")
    customer, old = await merchant.customer("9900000001"), await merchant.connect(provider)
    await old.simulator.deposit(old.account, 500_000, "9900000001")
    await has_receipts(merchant, 1)
    form = {"receipt": (await merchant.all("receipts"))[0]["id"], "amount_minor": 100_000}
    await merchant.becomes("refunds", await merchant.post("/v1/refunds", form), "completed")
    await merchant.becomes("payouts", await pay_out(old), "completed")
    new = await connect_again(old)
    await pull(new)
    assert await merchant.credit(customer, "NGN") == 800_000

    world = await released.upgrade()
    await pull(new)
    assert (await review_kinds(merchant), list(await world.broken())) == (["booked_twice"] * 3, [TWICE])
    assert await merchant.credit(customer, "NGN") == 800_000

    payment, *out = await merchant.open_reviews()
    too_soon = await merchant.request("POST", f"/v1/reviews/{payment['id']}/resolve", {"action": "same_money"})
    assert (too_soon.status, b"first" in too_soon.body) == (409, True)
    for review in (*out, payment):
        await resolve(merchant, review, "same_money")
    await pull(new)

    assert await booked(merchant) == [("in", 500_000), ("out", 100_000), ("out", 300_000)]
    assert (await merchant.credit(customer, "NGN"), await merchant.open_reviews()) == (400_000, [])


async def test_a_statements_copy_is_found_and_two_accounts_are_left_alone(released):
    merchant = await released.merchant()
    one, other = await merchant.connect("paystack"), await merchant.connect("paystack")
    await one.hook(bodies.charge_success("order-1", 500_000, id=7001))
    await other.hook(bodies.charge_success("order-1", 500_000, id=7002))
    await one.hook(bodies.charge_success("order-2", 600_000, id=7003))
    columns = {"id": "Reference", "date": "Paid", "amount": "Amount"}
    await merchant.post("/v1/mappings", {"name": "Export", "currency": "NGN", "columns": columns})
    rows = [["Reference", "Paid", "Amount"], ["order-2", f"{datetime.now(UTC):%Y-%m-%d}", "6000.00"]]
    await upload(await connect_again(one), rows, mapping="Export")

    world = await released.upgrade()

    (review,) = await merchant.all("reviews", kind="booked_twice")
    await world.db.execute("UPDATE reviews SET kind = 'concern' WHERE id = $1", review["id"])
    assert list(await world.broken()) == [TWICE]  # It does not take the migration's word for it.
    await world.db.execute("UPDATE reviews SET kind = 'booked_twice' WHERE id = $1", review["id"])
    await resolve(merchant, review, "same_money")
    assert await booked(merchant) == [("in", 500_000), ("in", 500_000), ("in", 600_000)]


async def test_what_was_waiting_under_an_old_key_carries_on(released):
    merchant = await released.merchant()
    connection = await merchant.connect("paystack")
    await connection.hook(bodies.charge_success("order-1", 500_000, id=7001))
    dispute = {"id": 5, "refund_amount": 100_000, "currency": "NGN", "transaction": {"id": 7001}}
    refund = {"status": "processed", "amount": 100_000, "currency": "NGN"}
    lost = {"status": "resolved", "resolution": "auto-accepted"}
    for event, data in [
        ("charge.dispute.resolve", dispute | lost),
        ("refund.processed", refund | {"id": 8, "transaction_reference": "order-1"}),  # Parked: it looks like that.
        ("refund.processed", refund | {"id": 9, "transaction_reference": "order-2"}),  # Ahead of its payment.
        ("charge.dispute.create", dispute | {"id": 6, "status": "pending"}),
    ]:
        await connection.hook({"event": event, "data": data})
    assert await review_kinds(merchant) == ["unmatched", "lookalike", "stray_reversal", "concern"]

    world = await released.upgrade()
    await world.until_idle()
    await resolve(merchant, (await merchant.open_reviews())[1], "not_the_same")
    await connection.hook(bodies.charge_success("order-2", 100_000, id=7002))
    won = dispute | {"id": 6, "status": "resolved", "resolution": "declined"}
    await connection.hook({"event": "charge.dispute.resolve", "data": won})

    paid = [each["reversed_minor"] for each in await merchant.all("receipts") if each["direction"] == "in"]
    assert (paid, await review_kinds(merchant)) == ([200_000, 100_000], ["unmatched"])
    with pytest.raises(asyncpg.CheckViolationError):  # As a node that still runs the released code would write it.
        await world.db.execute("UPDATE receipt_keys SET key = 'paystack:0123456789ab:' || key")


@pytest.mark.parametrize("dismissed", [False, True])
async def test_a_chargeback_that_was_won_back_is_booked_unless_a_person_may_have_done_that(released, dismissed):
    merchant = await released.merchant()
    customer, connection = await merchant.customer("va-1"), await merchant.connect("flutterwave")
    paid, outgoing = (
        await connection.simulator.deposit(connection.account, 500_000, "va-1"),
        connection.simulator.outgoing,
    )
    await has_receipts(merchant, 1)
    connection.simulator.plan.drop = 1
    chargeback = outgoing.open_chargeback(paid, 500_000)
    for status in ("lost", "reversed"):
        outgoing.move_chargeback(paid, chargeback, status)
        await pull(connection)
    if dismissed:
        await resolve(merchant, *await merchant.open_reviews(), "dismiss")

    await released.upgrade()
    await pull(connection)
    if dismissed:
        assert await merchant.credit(customer, "NGN") == 0
        await resolve(merchant, *await merchant.open_reviews(), "confirm")
        await pull(connection)

    assert (await merchant.credit(customer, "NGN"), await merchant.open_reviews()) == (500_000, [])


async def test_a_checkout_that_had_ended_is_asked_about_again(released):
    merchant = await released.merchant()
    connection = await merchant.connect("monnify", webhooks=False)
    payment = await connection.pay()
    connection.simulator.pay_another_sum(connection.charges[0], -40_000)
    await merchant.post(f"/v1/payments/{payment['id']}/refresh")
    connection.simulator.pay_more(connection.charges[0], 40_000)

    await released.upgrade()

    await merchant.becomes("payments", payment, "completed")
