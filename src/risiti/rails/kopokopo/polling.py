"""Kopo Kopo's listing, which it calls polling: ask for a window, then read the result from its URL."""

import asyncio
from collections.abc import AsyncIterator
from datetime import datetime, timedelta

from risiti.rails import safaricom
from risiti.rails.calls import turned_away, unknown
from risiti.rails.kopokopo import transactions
from risiti.rails.kopokopo.api import Api, error_of
from risiti.rails.listing import Turn
from risiti.rails.notice import Notice
from risiti.rails.unreadable import kept_if_unreadable
from risiti.rails.wire import Field

_WINDOW = timedelta(days=7)  # A result has no pages, so a long window is asked for in parts.
_EDGE = timedelta(seconds=1)  # Whether a window includes its ends is not documented.
_PAGE_ROWS = 200
_WAITS_SECONDS = (0, 0.1, 0.5, 1, 2, 4, 8, 15, 15)
_RECEIVED = {"Received", "Complete", *transactions.UNDONE}


async def between(api: Api, since: datetime, until: datetime, turn: Turn) -> AsyncIterator[list[Notice]]:
    while since < until:
        end = min(since + _WINDOW, until)
        rows = await _poll(api, since - _EDGE, end + _EDGE, turn)
        for start in range(0, len(rows), _PAGE_ROWS):
            yield [notice for row in rows[start : start + _PAGE_ROWS] for notice in read(api, row)]
        since = end


async def _poll(api: Api, since: datetime, until: datetime, turn: Turn) -> list[Field]:
    window = {
        name: moment.astimezone(safaricom.NAIROBI).isoformat(timespec="seconds")
        for name, moment in (("from_time", since), ("to_time", until))
    }
    await turn()
    # The callback is required, but reading the result ourselves works on a server that nobody can reach.
    id = await api.create(
        "polling", api.scope | window | {"_links": {"callback_url": api.context.callback_url("list")}}
    )
    for seconds in _WAITS_SECONDS:
        await asyncio.sleep(seconds)
        await turn()
        response = await api.get("polling", id)
        if response.status != 200:
            raise error_of(response)
        result = response.json["data"]["attributes"]
        if result["status"].text() == "Failed":
            raise turned_away("Failed", "Kopo Kopo could not make the listing.")
        if result["status"].text() == "Success":
            if not isinstance(result["transactions"].value, list):
                raise unknown("unreadable_reply", "The listing has no rows, not even an empty list.")
            return result["transactions"].each()
    raise turned_away("not_ready", f"Kopo Kopo's listing was not ready after {sum(_WAITS_SECONDS):.0f} s.")


def read(api: Api, row: Field) -> list[Notice]:
    resource, kind = row["resource"], (row["type"].text() or "").lower()
    if "settlement" in kind:
        return []
    notices: list[Notice] = []
    with kept_if_unreadable(row, notices):
        if resource["status"].text() not in _RECEIVED:
            raise ValueError("its status does not say that the money came")
        notices += transactions.history(api, "listed_card_payment" if "card" in kind else "listed_payment", resource)
    return notices
