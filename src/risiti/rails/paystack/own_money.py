"""Paystack's balance, settlements and top-ups. No webhook tells of any of them."""

import re
from collections.abc import AsyncIterator
from datetime import UTC, datetime, timedelta
from functools import partial
from typing import Literal
from urllib.parse import quote

from risiti.rails.calls import reading
from risiti.rails.notice import Notice
from risiti.rails.own_money import Balance, Covered, Deduction, Settlement, TopUp
from risiti.rails.paystack.api import Api, fee_minor_of, from_wire
from risiti.rails.paystack.charges import keys_of, paid_at
from risiti.rails.settling import Known, with_their_payments
from risiti.rails.unreadable import kept_if_unreadable
from risiti.rails.wire import Field

_STATES: dict[str, Literal["pending", "sent", "failed"]] = {"success": "sent", "failed": "failed"}
_SETTLEMENT_LAG = timedelta(days=14)  # One in a foreign currency can take seven working days.
# How the ledger labels a top-up is not published. The reason of a transfer or a refund is the merchant's own text.
_TOP_UP = re.compile(r"top[ _-]?up", re.IGNORECASE)
_BOOKED_ELSEWHERE = ("transaction", "transfer", "refund", "settlement")


async def balances(api: Api) -> list[Balance]:
    """Collections wait apart from the balance, and no call gives their sum."""
    rows = (await api.data("GET", "/balance")).each()
    with reading():
        held = [from_wire(row["balance"], row["currency"].id()) for row in rows]
    return [Balance(currency=each.currency, spendable_minor=each.minor, rest_minor=None) for each in held]


async def listing(api: Api, since: datetime, known: Known) -> AsyncIterator[list[Notice]]:
    listed = api.pages("/settlement", subaccount="none", **_from(since - _SETTLEMENT_LAG))
    async for page in with_their_payments(listed, known, _settlement, partial(_covered, api)):
        yield page
    async for rows in api.pages("/balance/ledger", **_from(since)):
        page = []
        for row in rows:
            with kept_if_unreadable(row, page):
                if _is_top_up(row):
                    page.append(Notice("top_up", row.raw(), _top_up(row)))
        yield page


def _from(moment: datetime) -> dict[str, str]:
    """The ledger's filter ignores the time, and leaves out the day that it is given."""
    return {"from": f"{(moment - timedelta(days=1)).astimezone(UTC):%Y-%m-%d}T00:00:00.000Z"}


def _settlement(row: Field) -> Settlement:
    id, currency = row["id"].id(), row["currency"].id()
    after_fees = from_wire(row["total_amount"], currency)
    amount = from_wire(row["effective_amount"], currency) if row["effective_amount"] else after_fees
    # The form of `deductions` is not known, so it is worked out. Refunds and lost disputes are part of it.
    deductions = (
        Deduction("fees", fee_minor_of(row["total_fees"], currency)),
        Deduction("other", after_fees.minor - amount.minor),
    )
    return Settlement(
        key=f"paystack-settlement:{id}",
        amount=amount,
        occurred_at=(row["createdAt"] or row["settlement_date"]).required_time(UTC),
        state=_STATES.get(row["status"].id(), "pending"),
        number=id,
        gross_minor=from_wire(row["total_processed"], currency).minor if row["total_processed"] else None,
        deductions=tuple(each for each in deductions if each.amount_minor > 0),
    )


async def _covered(api: Api, settlement: Field) -> tuple[Covered, ...]:
    covered, currency = {}, settlement["currency"].id()
    async for rows in api.pages(f"/settlement/{quote(settlement['id'].id(), safe='')}/transactions"):
        for row in rows:
            reference, amount = row["reference"].id(), from_wire(row["amount"], currency)
            net_minor = amount.minor - fee_minor_of(row["fees"], currency) if row["fees"] else None
            covered[reference] = Covered(
                keys_of(api, reference, row["id"]), reference, amount.minor, net_minor, paid_at(row)
            )
    return tuple(covered.values())


def _is_top_up(row: Field) -> bool:
    model = row["model_responsible"].text() or ""
    said = model if model.lower() in _BOOKED_ELSEWHERE else f"{model} {row['reason'].text()}"
    return bool(_TOP_UP.search(said)) and row["difference"].decimal() > 0


def _top_up(row: Field) -> TopUp:
    return TopUp(
        key=f"paystack-ledger:{row['id'].id()}",
        amount=from_wire(row["difference"], row["currency"].id()),
        occurred_at=row["createdAt"].required_time(UTC),
        number=row["id"].id(),
    )
