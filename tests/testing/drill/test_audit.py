"""What a run of the drill meets only by chance."""

from collections import Counter
from datetime import UTC, datetime
from random import Random
from types import SimpleNamespace

import pytest

from risiti.testing.drill.audit import payouts
from risiti.testing.drill.audit.money import Movement, count
from risiti.testing.drill.audit.reviews import Reviews
from risiti.testing.drill.business import Business, Send
from risiti.testing.drill.findings import Findings
from risiti.testing.drill.merchant import Merchant
from risiti.testing.sandbox.moved import Moved


@pytest.mark.parametrize(("booked", "lost"), [((0, 0), 0), ((100, 100), 0), ((100, 0), 1), ((0, 100), 1), ((0,), 1)])
def test_a_lost_dispute_may_be_missing_only_together_with_its_win(booked, lost):
    business, findings = SimpleNamespace(name="Acacia"), Findings()
    same = {"account": "a", "number": "7", "amount_minor": 100, "currency": "NGN", "at": datetime.now(UTC)}
    money = Moved(**same, direction="out", reverses="payment"), Moved(**same, reverses="7")
    movements = [Movement(business, "gateway", moved, minor) for moved, minor in zip(money, booked, strict=False)]

    count(movements, Reviews(business, []), findings)

    assert findings.lost.count == lost


@pytest.mark.parametrize(("sends", "is_calm", "wrong"), [(3, False, 0), (2, False, 1), (4, False, 1), (3, True, 1)])
async def test_a_payout_may_stay_unknown_if_faults_took_every_send_that_is_allowed(sends, is_calm, wrong):
    simulator, findings = SimpleNamespace(currency="KES", payouts=[], pays_repeats_of=()), Findings()
    business = SimpleNamespace(
        name="Acacia",
        tenant_id="",
        connections={"mpesa": SimpleNamespace(simulator=simulator)},
        sends=[Send("mpesa", "phone", "ORDER-1", 100, is_calm)],
    )

    async def rows(*_):
        return [{"id": "", "status": "processing", "sends": sends, "failure": None, "order_reference": "ORDER-1"}]

    await payouts.check(SimpleNamespace(rows=rows), business, [], Reviews(business, []), findings)

    assert (findings.payouts_wrong.count, findings.payouts_unknown.count) == (wrong, 1 - wrong)


async def test_a_receipt_that_is_gone_when_its_refund_is_due_is_a_finding_and_does_not_end_the_run():
    async def request(*_, **__):
        return 404, b"There is no receipt rct_1."

    merchant = Merchant(SimpleNamespace(request=request, site=SimpleNamespace(patience_seconds=1)), "key")
    business = Business("Acacia", "", merchant, None, Counter(), Random(1))
    merchant.receipts["ORDER-1"] = "rct_1"

    await business._refund("mpesa", "ORDER-1")

    assert business.refusals == ["GET /v1/receipts/rct_1 gave 404: There is no receipt rct_1."]
