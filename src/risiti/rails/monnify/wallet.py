"""The wallet from which Monnify pays transfers and refunds: its balance, and the top-ups in its statement."""

from collections.abc import AsyncIterator
from datetime import UTC, datetime, timedelta

from risiti.rails.calls import ProviderError, reading
from risiti.rails.listing import Turn
from risiti.rails.monnify.api import NAIRA, Api, body_of
from risiti.rails.monnify.listing import pages
from risiti.rails.notice import Notice
from risiti.rails.own_money import Balance, TopUp
from risiti.rails.unreadable import kept_if_unreadable
from risiti.rails.wire import Field

_PAGE_ROWS = 100
_MARGIN = timedelta(days=1)  # The statement's filter goes by whole days, in a zone that is not documented.


async def balances(api: Api) -> list[Balance]:
    """No call gives the collections that await settlement."""
    if (number := api.credentials.wallet_account_number) is None:
        return []
    held = body_of(await api.get("/api/v2/disbursements/wallet-balance", {"accountNumber": number}))
    with reading():
        return [Balance(currency=NAIRA, spendable_minor=held["availableBalance"].money(NAIRA).minor, rest_minor=None)]


def announces_top_up(api: Api, activity: Field) -> bool:
    return api.credentials.wallet_account_number is not None and _is_funding(
        activity["reference"], activity["narration"]
    )


async def top_ups(api: Api, since: datetime, turn: Turn) -> AsyncIterator[list[Notice]]:
    """The other rows are settlements, transfers and refunds, which are booked from their own reports."""
    if (number := api.credentials.wallet_account_number) is None:
        return
    ends = {"startDate": since - _MARGIN, "endDate": api.context.clock.now() + _MARGIN}
    asked = {name: int(moment.timestamp()) * 1000 for name, moment in ends.items()} | {"pageSize": _PAGE_ROWS}
    try:
        async for rows in pages(api, turn, f"/api/v1/disbursements/wallet/{number}/statement", "pageNo", asked):
            page: list[Notice] = []
            for row in filter(_is_top_up, rows):
                with kept_if_unreadable(row, page):
                    page.append(Notice("top_up", row.raw(), _top_up(row)))
            yield page
    except ProviderError as error:
        if error.failure.kind != "config":  # Monnify turns the statement on only for merchants who ask.
            raise


def _is_funding(reference: Field, narration: Field) -> bool:
    return "MFY_WTP_" in (reference.text() or "") or (narration.text() or "").startswith("MFY-WT/")


def _is_top_up(row: Field) -> bool:
    is_credited = row["transactionType"].text() == "CREDIT" and row["status"].text() in (None, "COMPLETED")
    return is_credited and _is_funding(row["walletTransactionReference"], row["narration"])


def _top_up(row: Field) -> TopUp:
    reference = row["walletTransactionReference"].id()
    return TopUp(
        key=f"monnify-wallet:{reference}",
        amount=row["amount"].money(NAIRA),
        occurred_at=row["transactionDate"].required_time(UTC),
        number=reference,
    )
