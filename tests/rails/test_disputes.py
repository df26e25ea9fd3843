"""Disputes at Paystack and chargebacks at Flutterwave: open, lost, won, and won after they were lost."""

import itertools

import pytest

from tests.support.gateways import booked, pull, review_kinds
from tests.support.money_out import assert_books_agree, paid_in

PAID, LOST, WON_BACK = ("in", 100_000), ("out", 100_000), ("in", 100_000)


@pytest.fixture(params=["paystack", "flutterwave"])
async def line(request, merchant):
    return await merchant.connect(request.param)


def dispute(line, amount_minor=100_000):
    """Opens one on the first payment, and gives the function that decides it."""
    outgoing, paid = line.simulator.outgoing, line.money[0]
    if line.simulator.provider == "flutterwave":
        row = outgoing.open_chargeback(paid, amount_minor)
        return lambda end: outgoing.move_chargeback(paid, row, end)
    row = outgoing.open_dispute(paid, amount_minor)
    return lambda end: outgoing.resolve_dispute(paid, row, {"lost": "auto-accepted", "won": "declined"}[end])


async def decide(line, decision, *ends):
    for end in ends:
        await line.merchant.world.advance(seconds=1)
        decision(end)
        await line.merchant.world.settle()
        for _ in range(2):
            await pull(line)


@pytest.mark.parametrize("drop", [0, 1])
async def test_a_win_closes_the_review_and_moves_no_money(merchant, line, drop):
    await paid_in(line, order="A-1")
    line.simulator.plan.drop = drop
    decision = dispute(line)
    await pull(line)
    assert await review_kinds(merchant) == ["concern"]

    await decide(line, decision, "won")

    assert [review["resolution"] for review in await merchant.all("reviews")] == ["won"]
    assert (await booked(merchant), (await merchant.all("orders"))[0]["status"]) == ([PAID], "paid")


@pytest.mark.parametrize("drop", [0, 1])
async def test_money_that_is_won_back_returns_to_its_customer(world, merchant, line, drop):
    customer = await merchant.customer("AB102")
    line.simulator.plan.payer_bears_fee = True
    receipt = await paid_in(line, customer="AB102")
    line.simulator.plan.drop = drop
    decision = dispute(line, receipt["amount_minor"])
    await decide(line, decision, "lost")
    assert await merchant.credit(customer, "NGN") == 0

    await decide(line, decision, "won")
    for callback in list(line.simulator.callbacks):
        await line.simulator.send(callback)
    await world.settle()

    assert (await merchant.credit(customer, "NGN"), await merchant.open_reviews()) == (100_000, [])
    assert (await merchant.fresh("receipts", receipt))["reversed_minor"] == 0
    await assert_books_agree(line)


async def test_a_part_that_is_won_back_returns_to_its_order(merchant, line):
    await paid_in(line, order="A-1")

    await decide(line, dispute(line, 40_000), "lost", "won")

    assert [(order["status"], order["paid_minor"]) for order in await merchant.all("orders")] == [("paid", 100_000)]
    assert await merchant.open_reviews() == []


async def test_a_sale_that_is_won_back_is_a_sale_again(merchant, line):
    await paid_in(line)

    await decide(line, dispute(line), "lost", "won")

    last = (await merchant.all("entries"))[-1]
    assert (last["credit"], last["amount_minor"], await merchant.open_reviews()) == ("sales", 100_000, [])


@pytest.mark.parametrize(
    ("owner", "kind", "credit"), [({"customer": "AB102"}, "concern", 100_000), ({}, "unmatched", 0)]
)
async def test_a_person_is_told_when_the_order_was_reversed_meanwhile(merchant, line, owner, kind, credit):
    customer = await merchant.customer("AB102")
    await paid_in(line, order="A-1", **owner)

    await decide(line, dispute(line), "lost", "won")

    (review,) = await merchant.open_reviews()
    assert (review["kind"], "order A-1 was reversed" in review["summary"]) == (kind, True)
    assert await merchant.credit(customer, "NGN") == credit


async def test_a_chargeback_can_be_lost_again_at_its_next_stage(merchant):
    customer, line = await merchant.customer("AB102"), await merchant.connect("flutterwave")
    await paid_in(line, customer="AB102")
    decision = dispute(line)

    await decide(line, decision, "lost", "won", "reversed", "lost")
    assert (await booked(merchant), await merchant.credit(customer, "NGN")) == ([PAID, LOST, WON_BACK, LOST], 0)
    await decide(line, decision, "reversed")

    assert await merchant.credit(customer, "NGN") == 100_000
    await assert_books_agree(line)


@pytest.mark.parametrize("order", list(itertools.permutations(range(3))), ids=str)
async def test_paystacks_events_may_come_in_any_order(world, merchant, paystack, order):
    customer = await merchant.customer("AB102")
    await paid_in(paystack, customer="AB102")
    paystack.simulator.plan.drop = 1
    decision = dispute(paystack)
    for end in ("lost", "won"):
        await world.advance(seconds=1)
        decision(end)
    events = [each for each in paystack.simulator.callbacks if b"charge.dispute" in each.body]

    for index in order * 2:
        assert await paystack.simulator.send(events[index]) == 200
    assert (await merchant.credit(customer, "NGN"), await merchant.open_reviews()) == (100_000, [])
    await pull(paystack)

    assert (await merchant.credit(customer, "NGN"), await merchant.open_reviews()) == (100_000, [])
    await assert_books_agree(paystack)
