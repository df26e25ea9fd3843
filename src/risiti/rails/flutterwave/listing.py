"""Flutterwave lists by the day on which a thing was made, which can be long before its money moved."""

from collections.abc import AsyncIterator, Awaitable, Callable
from datetime import datetime, timedelta

from risiti.rails.calls import ProviderError
from risiti.rails.flutterwave import charges, refunds, transfers
from risiti.rails.flutterwave.api import CURRENCIES, NOT_ALLOW_LISTED, Api, days
from risiti.rails.notice import Notice, Pending, Unreadable
from risiti.rails.wire import Field

_CHARGE_LAG = timedelta(days=1)  # Each try is a new transaction, but a transfer or a USSD code can be paid hours later.
_REFUND_LAG = timedelta(days=30)  # A card refund takes up to 15 working days.
_CHARGEBACK_LAG = timedelta(days=120)  # It can go through three stages.
_TRANSFER_LAG = timedelta(days=7)  # A bank can send one back days later.


async def listing(api: Api, since: datetime, until: datetime) -> AsyncIterator[list[Notice]]:
    async def pages(
        path: str, read: Callable[[Api, Field], Awaitable[Notice]], lag: timedelta, **params: str
    ) -> AsyncIterator[list[Notice]]:
        async for rows in api.pages(path, **params, **days(since - lag, until)):
            notices = []
            for row in rows:
                try:
                    notices.append(await read(api, row))
                except ValueError as error:
                    notices.append(Notice("unreadable", row.raw(), Unreadable(str(error))))
            yield [notice for notice in notices if notice.says and not isinstance(notice.says, Pending)]

    # Asked for no currency, Flutterwave may list naira alone.
    for source in (
        *(pages("/transactions", _charge, _CHARGE_LAG, status="successful", currency=each) for each in CURRENCIES),
        pages("/refunds", refunds.read, _REFUND_LAG),
        pages("/chargebacks", refunds.read_chargeback, _CHARGEBACK_LAG),
    ):
        async for page in source:
            yield page
    try:
        async for page in pages("/transfers", transfers.latest, _TRANSFER_LAG):
            yield page
    except ProviderError as error:
        # A merchant who only collects has allow-listed no address, and cannot have sent anything through us.
        if error.failure.code != NOT_ALLOW_LISTED:
            raise


async def _charge(api: Api, row: Field) -> Notice:
    return charges.read(api, "transaction", row)
