"""Notices of one payment can disagree about its fee."""

from itertools import permutations

import pytest

from risiti.books.received import ReceivedNotice
from risiti.common.money import Money
from risiti.infra.audit import Actor
from risiti.rails.notice import Movement, Notice


@pytest.mark.parametrize("fees", list(permutations([0, 1500, 1613])))
async def test_the_higher_of_two_fees_is_booked_in_any_order_and_a_person_is_told_once(world, merchant, paystack, fees):
    await merchant.customer("AB102")

    async def report(fee_minor):
        money = Movement(keys=("test:1",), amount=Money(100_000, "NGN"), fee_minor=fee_minor, account_reference="AB102")
        notice, actor = Notice("charge", b"{}", money), Actor.engine(merchant.tenant.id)
        await world.engine.books.record(
            [ReceivedNotice(notice=notice, actor=actor, route="webhook", connection_id=paystack.id)]
        )

    for fee_minor in fees:
        await report(fee_minor)
    (review,) = await merchant.open_reviews()
    await merchant.post(f"/v1/reviews/{review['id']}/resolve", {"action": "dismiss"})
    for fee_minor in fees:
        await report(fee_minor)

    (receipt,) = await merchant.all("receipts")
    charged = sum(each["amount_minor"] for each in await merchant.all("entries") if each["debit"] == "fees")
    assert (receipt["fee_minor"], charged, await merchant.open_reviews()) == (1613, 1613, [])
    assert "as NGN 15.00 and as NGN 16.13" in review["summary"]
