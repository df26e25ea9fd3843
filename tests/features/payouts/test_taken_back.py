"""Refunds, and money that goes back without our asking."""

import asyncio
import itertools

import asyncpg
import pytest

from risiti.books.received import ReceivedNotice
from risiti.books.rules import accounts
from risiti.books.rules.load_plan import LoadPlan
from risiti.common.money import Money
from risiti.infra.audit import Actor
from risiti.rails.notice import Movement, Notice
from tests.support.money_out import assert_books_agree, paid_in, wait_out


async def hear(connection, **movement):
    """A notice straight to the books, as any route might bring it."""
    money = Movement(amount=Money(movement.pop("minor"), connection.simulator.currency), **movement)
    actor = Actor.engine(connection.merchant.tenant.id)
    received = ReceivedNotice(
        notice=Notice("test", b"{}", money), actor=actor, route="webhook", connection_id=connection.id
    )
    return (await connection.merchant.world.engine.books.record([received]))[0].outcome


async def test_of_twenty_refunds_of_thirty_percent_three_are_accepted(world, merchant, paystack):
    receipt = await paid_in(paystack, order="A-1")
    form = {"receipt": receipt["id"], "amount_minor": 30_000}

    replies = await asyncio.gather(*(merchant.request("POST", "/v1/refunds", form) for _ in range(20)))
    await wait_out(world, rounds=1)

    assert sorted(reply.status for reply in replies) == [201] * 3 + [409] * 17
    assert {reply.json["refundable_minor"] for reply in replies if reply.status == 409} == {10_000}
    assert [refund["status"] for refund in await merchant.all("refunds")] == ["completed"] * 3
    assert [(order["status"], order["paid_minor"]) for order in await merchant.all("orders")] == [("paid", 10_000)]
    await assert_books_agree(paystack)


@pytest.mark.settings(worker=False)
async def test_the_schema_keeps_refunds_within_the_receipt(world, merchant, paystack):
    await merchant.post("/v1/refunds", {"receipt": (await paid_in(paystack))["id"], "amount_minor": 60_000})

    with pytest.raises(asyncpg.RaiseError, match="exceed"):
        await world.db.execute(
            """INSERT INTO payouts SELECT (json_populate_record(
                   payouts, '{"id": "pot_x", "idempotency_key": "x", "provider_reference": "x"}')).* FROM payouts"""
        )


async def test_a_refund_holds_the_credit_until_it_fails(world, merchant, paystack):
    customer = await merchant.customer("AB102")
    receipt = await paid_in(paystack, customer="AB102")
    paystack.simulator.plan.payout = "waits"

    refund = await merchant.post("/v1/refunds", {"receipt": receipt["id"], "amount_minor": 70_000})
    await world.until_idle()
    assert await merchant.credit(customer, "NGN") == 30_000
    paystack.simulator.end_payout(paystack.simulator.payouts[0], "failed")

    await merchant.becomes("refunds", refund, "failed")
    assert await merchant.credit(customer, "NGN") == 100_000


async def test_a_chargeback_during_our_refund_leaves_nothing_with_the_customer(world, merchant, paystack):
    customer = await merchant.customer("AB102")
    receipt = await paid_in(paystack, customer="AB102")
    paystack.simulator.plan.payout = "waits"
    refund = await merchant.post("/v1/refunds", {"receipt": receipt["id"], "amount_minor": 30_000})
    await world.until_idle()
    key = await world.db.fetchval("SELECT key FROM receipt_keys LIMIT 1")

    await hear(paystack, leg="reversal", keys=("dispute:1",), minor=100_000, reverses=(key,))
    paystack.simulator.end_payout(paystack.simulator.payouts[0], "failed")

    await merchant.becomes("refunds", refund, "failed")
    assert await merchant.credit(customer, "NGN") == 0
    assert await merchant.open_reviews() == []


async def test_replaying_the_old_success_does_not_undo_a_reversal(world, merchant, mpesa):
    receipt = await paid_in(mpesa, order="A-1")
    await merchant.becomes("refunds", await merchant.post("/v1/refunds", {"receipt": receipt["id"]}), "completed")

    for callback in list(mpesa.simulator.callbacks):
        assert await mpesa.simulator.send(callback) == 200

    assert [(order["status"], order["paid_minor"]) for order in await merchant.all("orders")] == [("reversed", 0)]
    types = await merchant.event_types()
    assert [types.count(each) for each in ("order.paid", "order.reversed", "receipt.reversed")] == [1, 1, 1]
    await assert_books_agree(mpesa)


async def test_spent_credit_goes_negative_and_a_review_says_so(world, merchant, mpesa):
    customer = await merchant.customer("AB102")
    await mpesa.confirm("UAA1000001", 1000, "AB102")
    await world.engine.books.change(
        Actor.engine(merchant.tenant.id),
        LoadPlan(),
        lambda unit: unit.post(accounts.customer(customer["id"]), accounts.SALES, Money(70_000, "KES"), "spent", None),
    )

    await hear(mpesa, leg="reversal", keys=("mpesa:UAA1000002",), minor=100_000, reverses=("mpesa:UAA1000001",))

    (review,) = await merchant.open_reviews()
    assert await merchant.credit(customer) == -70_000
    assert (review["kind"], review["customer"], review["amount_minor"]) == ("negative_balance", customer["id"], 70_000)


@pytest.mark.parametrize("order", list(itertools.permutations(["payment", "gateway", "statement"])), ids="-".join)
async def test_a_reversal_by_two_routes_is_booked_once_even_ahead_of_its_payment(merchant, mpesa, order):
    customer = await merchant.customer("AB102")
    payment = await mpesa.pay(order="A-1", customer="AB102")
    reversal = {"leg": "reversal", "minor": 100_000, "network": "mpesa", "reverses": ("mpesa:UAA1000001",)}
    routes = {
        "payment": lambda: mpesa.call_back(payment, "UAA1000001"),
        "gateway": lambda: hear(mpesa, keys=("gateway:77",), **reversal),
        "statement": lambda: hear(mpesa, keys=("mpesa:UAA1000002",), number="UAA1000002", **reversal),
    }

    for route in order * 2:
        await routes[route]()

    receipts = {each["direction"]: each for each in await merchant.all("receipts")}
    assert len(await merchant.all("receipts")) == 2
    assert (receipts["in"]["reversed_minor"], receipts["out"]["reverses"]) == (100_000, receipts["in"]["id"])
    states = (await merchant.fresh("payments", payment))["status"], (await merchant.all("orders"))[0]["status"]
    assert states == (("completed", "reversed") if order[0] == "payment" else ("held", "pending"))
    assert await merchant.credit(customer) == 0
    assert await merchant.open_reviews() == []


async def test_a_reversal_of_nothing_known_is_booked_and_shown(merchant, mpesa):
    await hear(mpesa, leg="reversal", keys=("mpesa:UAA1000002",), minor=5000, reverses=("mpesa:UAA1000001",))

    assert [review["kind"] for review in await merchant.open_reviews()] == ["stray_reversal"]
    assert [(entry["debit"], entry["amount_minor"]) for entry in await merchant.all("entries")] == [("returns", 5000)]


async def test_two_partial_refunds_that_only_look_alike_are_not_guessed(merchant, paystack):
    customer = await merchant.customer("AB102")
    await hear(paystack, keys=("charge:1",), minor=100_000, account_reference="AB102")
    refund = {"leg": "reversal", "minor": 20_000, "reverses": ("charge:1",)}

    outcomes = [await hear(paystack, keys=(key,), **refund) for key in ("refund:1", "refund:2", "dispute:1")]

    assert outcomes == ["booked", "booked", "parked"]
    assert await merchant.credit(customer, "NGN") == 60_000


async def test_a_refund_and_a_chargeback_that_are_known_to_be_two_losses_are_both_booked(merchant, paystack):
    customer = await merchant.customer("AB102")
    await hear(paystack, keys=("charge:1",), minor=100_000, account_reference="AB102")

    for key in ("refund:1", "chargeback:1"):
        await hear(paystack, leg="reversal", keys=(key,), minor=100_000, reverses=("charge:1",), stands_alone=True)

    assert [receipt["direction"] for receipt in await merchant.all("receipts")] == ["in", "out", "out"]
    assert [review["kind"] for review in await merchant.open_reviews()] == ["stray_reversal"]
    assert await merchant.credit(customer, "NGN") == 0


@pytest.mark.parametrize("provider", ["paystack", "flutterwave", "monnify", "kopokopo"])
async def test_money_taken_back_at_the_provider_is_booked_once(world, merchant, provider):
    connection = await merchant.connect(provider)
    await paid_in(connection, order="A-1")
    connection.simulator.plan.copies = 2

    connection.simulator.take_back(connection.money[0])
    await world.until_idle()
    await merchant.post(f"/v1/connections/{connection.id}/reconcile")

    assert [order["status"] for order in await merchant.all("orders")] == ["reversed"]
    await assert_books_agree(connection)
