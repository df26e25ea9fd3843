"""An allowance of the audit that a run meets only by chance."""

from datetime import UTC, datetime
from types import SimpleNamespace

import pytest

from risiti.testing.drill.audit.money import Movement, count
from risiti.testing.drill.audit.reviews import Reviews
from risiti.testing.drill.findings import Findings
from risiti.testing.sandbox.moved import Moved


@pytest.mark.parametrize(("booked", "lost"), [((0, 0), 0), ((100, 100), 0), ((100, 0), 1), ((0, 100), 1), ((0,), 1)])
def test_a_lost_dispute_may_be_missing_only_together_with_its_win(booked, lost):
    business, findings = SimpleNamespace(name="Acacia"), Findings()
    same = {"account": "a", "number": "7", "amount_minor": 100, "currency": "NGN", "at": datetime.now(UTC)}
    money = Moved(**same, direction="out", reverses="payment"), Moved(**same, reverses="7")
    movements = [Movement(business, "gateway", moved, minor) for moved, minor in zip(money, booked, strict=False)]

    count(movements, Reviews(business, []), findings)

    assert findings.lost.count == lost
