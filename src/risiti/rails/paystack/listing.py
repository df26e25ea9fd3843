"""Paystack lists by the time at which a thing was made, which can be long before its money moved."""

from collections.abc import AsyncIterator
from datetime import UTC, datetime, timedelta

from risiti.rails.listing import lag
from risiti.rails.notice import Notice, Pending
from risiti.rails.paystack import charges, refunds, transfers
from risiti.rails.paystack.api import Api
from risiti.rails.unreadable import kept_if_unreadable
from risiti.rails.wire import Field

_READERS = {
    "transaction": charges.read,
    "refund": refunds.read,
    "dispute": refunds.read_dispute,  # After refunds, so that one that was won back finds its loss booked.
    "transfer": transfers.read,
}


async def listing(api: Api, since: datetime, until: datetime) -> AsyncIterator[list[Notice]]:
    # A checkout's link does not expire unless the account says so, and a bank can send a transfer back days later.
    usual = lag(since, until, hourly=timedelta(days=7), nightly=timedelta(days=30))
    lags = {
        "refund": timedelta(days=30),  # One is expected to take ten working days.
        "dispute": lag(since, until, hourly=timedelta(days=120), nightly=timedelta(days=365)),
    }
    for kind, read in _READERS.items():
        # No status is asked for: a payment that was refunded since is no longer a "success".
        window = {"from": _stamp(since - lags.get(kind, usual)), "to": _stamp(until + timedelta(seconds=1))}
        async for rows in api.pages(f"/{kind}", **window):
            notices: list[Notice] = []
            for row in rows:
                if not _paid_before(kind, row, since):
                    with kept_if_unreadable(row, notices):
                        notices.append(read(api, kind, row.raw(), row))
            yield [notice for notice in notices if not isinstance(notice.says, Pending | None)]


def _stamp(moment: datetime) -> str:
    return f"{moment.astimezone(UTC):%Y-%m-%dT%H:%M:%S}.000Z"


def _paid_before(kind: str, row: Field, since: datetime) -> bool:
    """Spares the books a week of known payments every hour."""
    paid_at = charges.paid_at(row) if kind == "transaction" else None
    return paid_at is not None and paid_at < since.replace(microsecond=0)
