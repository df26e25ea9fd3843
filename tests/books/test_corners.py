"""Corners where money must not slip through."""

from datetime import timedelta

import pytest

from risiti.books.received import ReceivedNotice
from risiti.books.rules import planning
from risiti.common.money import Money
from risiti.infra.audit import Actor
from risiti.rails.notice import Movement, Notice
from tests.support.merchant import Merchant
from tests.support.money_out import pay_out


def row(merchant, connection, **details):
    money = Movement(amount=Money(100_000, "KES"), network="mpesa", **details)
    notice = Notice("row", repr(money).encode(), money)
    return ReceivedNotice(
        notice=notice, actor=Actor.engine(merchant.tenant.id), route="file", connection_id=connection.id
    )


async def test_a_reference_of_two_owners_goes_to_review_on_a_shared_connection_too(merchant):
    shared = await merchant.connect(shared=True)
    await merchant.customer("1001")
    await merchant.order("1001", customer=(await merchant.customer("1002"))["id"])

    await shared.confirm("UAA1000001", 1000, "1001")

    assert [review["kind"] for review in await merchant.open_reviews()] == ["unmatched"]


async def test_a_payment_ends_once_a_clerk_has_settled_whose_money_it_was(world, merchant):
    till = await merchant.connect(credentials={"till_number": "5550001"})
    till.simulator.plan.drop = 1
    await merchant.customer("RIGHT"), await merchant.customer("WRONG")
    payment = await till.pay(customer="RIGHT", order="A")
    till.simulator.approve(till.charges[0])
    await till.confirm(till.money[0].number, 1000, "")
    (review,) = await merchant.open_reviews()
    await merchant.post(f"/v1/reviews/{review['id']}/resolve", {"customer": "WRONG"})
    await till.call_back(payment, till.money[0].number)
    await world.advance(minutes=1)  # The poll runs, hears a duplicate, and ends.
    (review,) = await merchant.open_reviews()

    await merchant.post(f"/v1/reviews/{review['id']}/resolve", {"order": "A"})
    for _ in range(3):
        await world.advance(minutes=10)

    assert (await merchant.all("orders"))[0]["status"] == "paid"
    assert (await merchant.fresh("payments", payment))["status"] == "completed"


@pytest.mark.settings(worker=False)
async def test_reversing_a_transfer_between_two_own_shortcodes_is_booked_on_both(world, merchant, mpesa):
    other, at = await merchant.connect(), world.clock.now() + timedelta(minutes=1)
    code, undo = {"keys": ("mpesa:UAA1000001",), "occurred_at": at}, {"keys": ("mpesa:UAA1000002",), "occurred_at": at}

    results = await world.engine.books.record(
        [
            row(merchant, mpesa, leg="out", shortcode=mpesa.account, **code),
            row(merchant, other, shortcode=other.account, **code),
            row(
                merchant,
                mpesa,
                leg="reversal",
                shortcode=mpesa.account,
                reverses=code["keys"],
                reverses_leg="out",
                **undo,
            ),
            row(merchant, other, leg="reversal", shortcode=other.account, reverses=code["keys"], **undo),
        ]
    )

    assert [result.outcome for result in results] == ["booked"] * 4


@pytest.mark.settings(worker=False)
async def test_a_row_without_a_code_does_not_lock_a_whole_day_of_receipts(world, merchant, mpesa):
    start = world.clock.now() + timedelta(minutes=1)
    rows = [row(merchant, mpesa, keys=(f"kcb:1:{n}",), occurred_at=start + timedelta(minutes=n)) for n in range(1000)]
    await world.engine.books.record(rows)

    ids, plan = [each["id"] for each in await merchant.all("receipts")], planning.for_notices(rows[:1], start)
    async with world.db.transaction() as tx, world.engine.books.open(tx, rows[0].actor, plan) as unit:
        assert 0 < sum(map(unit.has, ids)) < 20


async def test_only_a_key_that_may_send_money_can_declare_a_payout_unpaid(world, merchant, mpesa):
    mpesa.simulator.plan.drop = 1
    await pay_out(mpesa, destination={"till": "5550009"})
    for _ in range(3):
        await world.advance(minutes=20)
    (review,) = await merchant.open_reviews()
    weak = Merchant(
        world, merchant.tenant, (await merchant.post("/v1/keys", {"manage": True}))["api_key"], merchant.url
    )

    reply = await weak.request("POST", f"/v1/reviews/{review['id']}/resolve", {"action": "not_paid"})

    assert reply.status == 403


@pytest.mark.settings(worker=False)
async def test_money_that_is_being_refunded_does_not_help_to_pay_an_order(merchant, mpesa):
    order = await merchant.order("A")
    await mpesa.confirm("UAA1000001", 600, "A")
    await merchant.post("/v1/refunds", {"receipt": (await merchant.all("receipts"))[0]["id"]})

    await mpesa.confirm("UAA1000002", 400, "A")

    assert (await merchant.fresh("orders", order))["status"] == "pending"
