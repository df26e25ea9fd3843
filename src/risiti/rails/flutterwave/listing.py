"""Flutterwave lists by the day on which a thing was made, which can be long before its money moved."""

from collections.abc import AsyncIterator, Awaitable, Callable
from datetime import datetime, timedelta

from risiti.rails.calls import ProviderError
from risiti.rails.flutterwave import charges, refunds, transfers
from risiti.rails.flutterwave.api import CURRENCIES, NOT_ALLOW_LISTED, Api, days
from risiti.rails.listing import lag
from risiti.rails.notice import Notice, Pending
from risiti.rails.own_money import TopUp
from risiti.rails.unreadable import kept_if_unreadable
from risiti.rails.wire import Field

_REFUND_LAG = timedelta(days=30)  # A card refund takes up to 15 working days.


async def listing(api: Api, since: datetime, until: datetime) -> AsyncIterator[list[Notice]]:
    # A transfer or a USSD code can be paid hours later, and a payment can wait days for validation.
    charge_lag = lag(since, until, hourly=timedelta(days=1), nightly=timedelta(days=7))
    # A chargeback can go through three stages, and no webhook tells that it was won.
    chargeback_lag = lag(since, until, hourly=timedelta(days=120), nightly=timedelta(days=365))
    # A bank can send a transfer back days later.
    transfer_lag = lag(since, until, hourly=timedelta(days=7), nightly=timedelta(days=30))

    async def pages(
        path: str, read: Callable[[Api, Field], Awaitable[Notice]], earlier: timedelta, **params: str
    ) -> AsyncIterator[list[Notice]]:
        async for rows in api.pages(path, **params, **days(since - earlier, until)):
            notices: list[Notice] = []
            for row in rows:
                with kept_if_unreadable(row, notices):
                    notices.append(await read(api, row))
            # Top-ups are among the transfers, and are pulled with the settlements.
            yield [notice for notice in notices if not isinstance(notice.says, Pending | TopUp | None)]

    # Asked for no currency, Flutterwave may list naira alone.
    for source in (
        *(pages("/transactions", _charge, charge_lag, status="successful", currency=each) for each in CURRENCIES),
        pages("/refunds", refunds.read, _REFUND_LAG),
        pages("/chargebacks", refunds.read_chargeback, chargeback_lag),
    ):
        async for page in source:
            yield page
    try:
        async for page in pages("/transfers", transfers.latest, transfer_lag):
            yield page
    except ProviderError as error:
        # A merchant who only collects has allow-listed no address, and cannot have sent anything through us.
        if error.failure.code != NOT_ALLOW_LISTED:
            raise


async def _charge(api: Api, row: Field) -> Notice:
    return charges.read(api, "transaction", row)
