"""Monnify's listings: payments by time, and refunds and transfers, which take no window."""

from collections.abc import AsyncIterator, Callable, Mapping
from datetime import datetime, timedelta
from functools import partial
from itertools import count

from risiti.rails.calls import ProviderError, unknown
from risiti.rails.listing import Turn, lag
from risiti.rails.monnify import payments, refunds, transfers
from risiti.rails.monnify.api import Api, body_of, time_of
from risiti.rails.monnify.results import not_found
from risiti.rails.notice import Failure, Movement, Notice
from risiti.rails.unreadable import kept_if_unreadable, unreadable
from risiti.rails.wire import Field

_PAGE_ROWS = 100


async def payments_between(api: Api, since: datetime, until: datetime, turn: Turn) -> AsyncIterator[list[Notice]]:
    # A page lasts 40 minutes, but Monnify still takes a transfer that comes after that.
    start = since - lag(since, until, hourly=timedelta(hours=1), nightly=timedelta(days=7))
    window = {"from": int(start.timestamp()) * 1000, "to": (int(until.timestamp()) + 1) * 1000}
    async for rows in pages(api, turn, "/api/v1/transactions/search", "page", {"size": _PAGE_ROWS, **window}):
        notices = []
        for row in rows:
            if row["paymentStatus"].text() in payments.COLLECTED:
                notices += await _confirm(api, row, turn)
        yield notices


async def _confirm(api: Api, row: Field, turn: Turn) -> list[Notice]:
    """A row gives the sum that was asked for. Only a query gives the sum that was paid."""
    if reference := row["transactionReference"].text():
        await turn()
        if payment := await payments.find(api, transactionReference=reference):
            return _ended(payment, partial(payments.history, api, "listed_payment", asked=row["amount"]))
    return [unreadable(row.raw(), "Monnify lists it as paid, but a query does not find it")]


async def payouts_between(api: Api, since: datetime, until: datetime, turn: Turn) -> AsyncIterator[list[Notice]]:
    sources = [(refunds.REFUNDS, "page", "size", partial(refunds.history, api, "listed_refund"))]
    if api.credentials.wallet_account_number:
        read_transfer = partial(transfers.history, api, "listed_transfer")
        sources.append((f"{transfers.SINGLE}/transactions", "pageNo", "pageSize", read_transfer))
    # Rows bear the time at which they began, and a bank can return money days later.
    start = since - lag(since, until, hourly=timedelta(days=3), nightly=timedelta(days=30))
    for path, page, size, read in sources:
        try:
            async for rows in pages(api, turn, path, page, {size: _PAGE_ROWS}):
                times = [time_of(row["createdOn"]) or since for row in rows]
                recent = [row for row, began in zip(rows, times, strict=True) if began >= start]
                yield [notice for row in recent for notice in _ended(row, read)]
                # The order is not documented, so stop early only on seeing that the newest came first.
                if times[-1] < min(start, times[0]) and times == sorted(times, reverse=True):
                    break
        except ProviderError as error:
            if error.failure.kind != "config":  # Monnify turns each of the two on only for merchants who ask.
                raise


async def pages(
    api: Api, turn: Turn, path: str, page: str, params: Mapping[str, int | str]
) -> AsyncIterator[list[Field]]:
    for number in count():
        await turn()
        response = await api.get(path, {page: number, **params})
        if not_found(response):
            return
        listed = body_of(response)
        if not isinstance(listed["content"].value, list):
            raise unknown("unreadable_reply", "The listing has no rows, not even an empty list.")
        if rows := listed["content"].each():
            yield rows
        if not rows or listed["last"].value is True:
            return


def _ended(row: Field, read: Callable[[Field], list[Notice]]) -> list[Notice]:
    notices: list[Notice] = []
    with kept_if_unreadable(row, notices):
        notices += [notice for notice in read(row) if isinstance(notice.says, Movement | Failure)]
    return notices
