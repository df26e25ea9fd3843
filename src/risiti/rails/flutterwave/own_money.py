"""Flutterwave's two balances, its settlements and its top-ups. No webhook tells of a settlement."""

from collections.abc import AsyncIterator
from datetime import UTC, datetime, timedelta
from functools import partial
from typing import Literal

from risiti.common.money import Money
from risiti.rails.calls import ProviderError, reading
from risiti.rails.flutterwave import transfers
from risiti.rails.flutterwave.api import CURRENCIES, NOT_ALLOW_LISTED, Api, data_of, days, serial
from risiti.rails.notice import Notice
from risiti.rails.own_money import Balance, Covered, Deduction, Settlement
from risiti.rails.settling import Known, with_their_payments
from risiti.rails.unreadable import kept_if_unreadable
from risiti.rails.wire import Field

_STATES: dict[str, Literal["pending", "withheld", "sent", "failed"]] = {
    "completed": "sent",
    "flagged": "withheld",
    "failed": "failed",
}
_SETTLEMENT_LAG = timedelta(days=14)  # An international one takes five working days.


async def balances(api: Api) -> list[Balance]:
    """Neither figure contains the other. Flutterwave lists many currencies in which Risiti books nothing."""
    rows = data_of(await api.send("GET", "/balances")).each()
    with reading():
        return [
            Balance(
                currency=currency,
                spendable_minor=Money.rounded(row["available_balance"].decimal(), currency).minor,
                rest_minor=Money.rounded(row["ledger_balance"].decimal(), currency).minor,
            )
            for row in rows
            if (currency := row["currency"].id()) in CURRENCIES
        ]


async def listing(api: Api, since: datetime, known: Known) -> AsyncIterator[list[Notice]]:
    now = api.context.clock.now()
    listed = api.pages("/settlements", **days(since - _SETTLEMENT_LAG, now))
    async for page in with_their_payments(listed, known, _settlement, partial(_covered, api)):
        yield page
    try:
        async for rows in api.pages("/transfers", **days(since, now)):
            page = []
            for row in filter(transfers.is_funding, rows):
                with kept_if_unreadable(row, page):
                    page.append(transfers.read(row))
            yield [notice for notice in page if notice.says]
    except ProviderError as error:
        if error.failure.code != NOT_ALLOW_LISTED:  # A merchant who only collects has no use for a top-up.
            raise


def _minor(field: Field, currency: str) -> int:
    """Sums of fees can be finer than the currency."""
    return Money.rounded(field.decimal(), currency).minor if field else 0


def _settlement(row: Field) -> Settlement:
    id, currency = serial(row["id"]), row["currency"].id()
    # The bank account is filled in for a settlement to the wallet too.
    to_wallet = "wallet" in (row["destination"].text() or "").lower()
    deductions = (
        Deduction("fees", _minor(row["app_fee"], currency) + _minor(row["merchant_fee"], currency)),
        Deduction("refunds", _minor(row["refund"], currency)),
        Deduction("chargebacks", _minor(row["chargeback"], currency)),
        Deduction("duty", _minor(row["stampduty_charge"], currency)),
    )
    return Settlement(
        key=f"flutterwave-settlement:{id}",
        amount=Money.rounded(row["net_amount"].decimal(), currency),
        occurred_at=(row["processed_date"] or row["created_at"] or row["due_date"]).required_time(UTC),
        state=_STATES.get(row["status"].id().lower(), "pending"),
        destination="wallet" if to_wallet else "bank",
        number=row["disburse_ref"].text() or id,
        bank_account=None if to_wallet else row["settlement_account"].text(),
        gross_minor=_minor(row["gross_amount"], currency) if row["gross_amount"] else None,
        deductions=tuple(each for each in deductions if each.amount_minor > 0),
    )


async def _covered(api: Api, settlement: Field) -> tuple[Covered, ...]:
    """The ids in a row's `meta` look like those of its payments, and are not."""
    covered, currency = {}, settlement["currency"].id()
    async for rows in api.pages(f"/settlements/{serial(settlement['id'])}", "transactions"):
        for row in rows:
            id = serial(row["id"])
            is_converted = row["currency"].text() not in (None, currency)
            amount_minor = None if is_converted else _minor(row["charged_amount"], currency) or None
            net_minor = _minor(row["settlement_amount"], currency) if row["settlement_amount"] else None
            # It gives only a day, whose start is the earliest that the payment can have been.
            day = row["transaction_date"].time(UTC)
            covered[id] = Covered((f"flutterwave:{id}",), id, amount_minor, net_minor, day)
    return tuple(covered.values())
