"""Two receipts that prove to be one are merged with no person, whatever has happened to either meanwhile."""

from dataclasses import replace
from datetime import timedelta

import pytest

from risiti.books.received import ReceivedNotice
from risiti.common.money import Money
from risiti.features.payouts import payouts
from risiti.infra.audit import Actor
from risiti.rails.notice import Failure, Movement, Notice
from tests.support.corrections import ledger, order_events, state
from tests.support.money_out import pay_out

pytestmark = pytest.mark.settings(worker=False)

CODE, OTHER_KEY = "mpesa:UAA1000001", "kcb:1:FT1"


class Twice:
    """Books one movement of KES 1,000 under two keys, at times too far apart for it to look alike."""

    def __init__(self, world, connection):
        self.books, self.connection, self.merchant = world.engine.books, connection, connection.merchant
        self.actor, self.at = Actor.engine(self.merchant.tenant.id), world.clock.now()

    async def tell(self, says, attempt=None):
        notice, attempt_id = Notice("row", repr(says).encode(), says), attempt and attempt["id"]
        received = ReceivedNotice(
            notice=notice, actor=self.actor, route="webhook", connection_id=self.connection.id, attempt_id=attempt_id
        )
        (result,) = await self.books.record([received])
        assert result.outcome in ("booked", "duplicate", "applied")
        return result.receipt_id

    async def report(self, *keys, attempt=None, **details):
        self.at += timedelta(hours=1)
        money = Movement(keys=keys, amount=Money(100_000, "KES"), network="mpesa", occurred_at=self.at)
        return await self.tell(replace(money, **details), attempt)

    async def refund(self, receipt_id, *, sent=True):
        form = {"receipt": receipt_id, "destination": dict(self.connection.simulator.destination)}
        refund = await self.merchant.post("/v1/refunds", form)
        if sent:
            await self.send(refund)
        return refund

    async def send(self, payout):
        row = await payouts.get(self.books.db, self.actor.tenant_id, payout["id"])
        assert await payouts.about_to_send(self.books, self.actor, row)

    async def prove(self, **details):
        """Gives the receipt that is kept."""
        kept = await self.report(CODE, OTHER_KEY, **details)
        assert [each["summary"] for each in await self.merchant.open_reviews() if each["kind"] == "concern"] == []
        return kept


@pytest.fixture
def twice(world, mpesa):
    return Twice(world, mpesa)


@pytest.mark.parametrize("refunded", ["the order's", "the double"])
@pytest.mark.parametrize("ends", ["paid", "failed"])
async def test_a_refund_that_has_left_passes_to_the_receipt_that_is_kept(merchant, twice, refunded, ends):
    order = await merchant.order("A-1")
    double, first = await twice.report(OTHER_KEY), await twice.report(CODE, account_reference="A-1")
    refund = await twice.refund(double if refunded == "the double" else first)

    assert await twice.prove() == first == (await merchant.fresh("refunds", refund))["refund_of"]
    assert await ledger(merchant) == {"provider": -100_000, "reserved": 100_000}

    if ends == "paid":
        await twice.report("mpesa:UAA1000002", leg="out", attempt=refund)
        assert (await state(merchant, order), await ledger(merchant)) == (("reversed", 0), {})
    else:
        await twice.tell(Failure("decline", "1", "No."), refund)
        assert await ledger(merchant) == {"provider": -100_000, "order": 100_000}
        assert await order_events(merchant) == ["order.paid"]
    assert await merchant.open_reviews() == []


async def test_a_refund_of_the_double_that_has_not_left_is_stopped(merchant, twice):
    await merchant.order("A-1")
    await twice.report(CODE, account_reference="A-1")
    refund = await twice.refund(await twice.report(OTHER_KEY), sent=False)

    await twice.prove()

    assert (await merchant.fresh("refunds", refund))["failure"]["code"] == "receipts_merged"
    assert (await ledger(merchant), await merchant.open_reviews()) == ({"provider": -100_000, "order": 100_000}, [])


async def test_if_both_were_refunded_the_loss_is_booked_and_a_person_is_told(merchant, twice):
    refunds = [await twice.refund(await twice.report(key)) for key in (CODE, OTHER_KEY)]

    await twice.prove()
    for number, refund in enumerate(refunds, 2):
        await twice.report(f"mpesa:UAA100000{number}", leg="out", attempt=refund)

    assert await ledger(merchant) == {"provider": 100_000, "returns": -100_000}
    assert [each["kind"] for each in await merchant.open_reviews()] == ["stray_reversal"]


async def test_a_payment_passes_to_the_receipt_that_paid_its_order(merchant, mpesa, twice):
    order, payment = await merchant.order("A-1"), await mpesa.pay(order="A-1")
    first = await twice.report(CODE, account_reference="A-1")
    await twice.report(OTHER_KEY, attempt=payment)
    assert (await merchant.fresh("payments", payment))["status"] == "held"

    assert await twice.prove() == first

    assert (await merchant.fresh("payments", payment))["status"] == "completed"
    assert (await merchant.get(f"/v1/receipts/{first}"))["payment"] == payment["id"]
    assert ((await merchant.fresh("orders", order))["receipts"], await merchant.open_reviews()) == ([first], [])


async def test_a_clerk_can_merge_a_lookalike_that_has_settled_a_payment_since(merchant, mpesa, twice):
    await merchant.customer("AB102")
    payment, at = await mpesa.pay(customer="AB102"), twice.at + timedelta(hours=1)
    weak = await twice.report(OTHER_KEY, occurred_at=at)
    await twice.report(CODE, account_reference="AB102", occurred_at=at)
    await merchant.post(f"/v1/receipts/{weak}/assign", {"customer": "AB102"})
    (review,) = await merchant.open_reviews()
    await twice.report(OTHER_KEY, attempt=payment, occurred_at=at)
    assert (review["receipt"], (await merchant.fresh("payments", payment))["status"]) == (weak, "completed")

    await merchant.post(f"/v1/reviews/{review['id']}/resolve", {"action": "same_money"})

    assert await ledger(merchant) == {"provider": -100_000, "customer": 100_000}
    assert (await merchant.get(f"/v1/receipts/{weak}"))["merged_into"] is None


async def test_a_double_that_went_back_with_its_payers_fee_is_merged(merchant, twice):
    await merchant.order("A-1", 99_000)
    await twice.report(CODE, account_reference="A-1", surcharge_minor=1000)
    await twice.report(OTHER_KEY, surcharge_minor=1000)
    await twice.report("mpesa:UAA1000002", leg="reversal", reverses=(OTHER_KEY,))

    await twice.prove()

    assert await ledger(merchant) == {}


async def test_the_return_of_a_double_reverses_the_payout_that_it_proves_to_be(merchant, mpesa, twice):
    await twice.report(CODE, leg="out")
    await twice.report("mpesa:UAA1000002", leg="reversal", reverses=(CODE,), reverses_leg="out")
    await twice.send(payout := await pay_out(mpesa, 100_000))
    await twice.report(OTHER_KEY, leg="out", attempt=payout)

    await twice.prove(leg="out")

    assert ((await merchant.fresh("payouts", payout))["status"], await ledger(merchant)) == ("reversed", {})
