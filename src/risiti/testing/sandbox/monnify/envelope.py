"""What every Monnify call shares: the envelope, pages, and the ways of writing times and amounts."""

import json
from collections.abc import Callable, Mapping, Sequence
from datetime import UTC, datetime, timedelta, timezone
from decimal import Decimal
from typing import Any

from aiohttp import web

from risiti.testing.sandbox.people import is_email
from risiti.testing.sandbox.simulator import is_wrong

LAGOS = timezone(timedelta(hours=1))
_ERRORS = {400: web.HTTPBadRequest, 401: web.HTTPUnauthorized, 404: web.HTTPNotFound, 422: web.HTTPUnprocessableEntity}
_PAGE_ROWS = 20  # Fewer than anyone asks for: the real cap is not documented.


def ok(body: Any) -> web.Response:
    return web.json_response(
        {"requestSuccessful": True, "responseMessage": "success", "responseCode": "0", "responseBody": body}
    )


def error(status: int, message: str, code: str = "99") -> web.HTTPException:
    body = {"requestSuccessful": False, "responseMessage": message, "responseCode": code}
    return _ERRORS[status](text=json.dumps(body), content_type="application/json")


def require(given: Mapping[str, Any], *names: str) -> None:
    if missing := [name for name in names if not given.get(name)]:
        raise error(400, f"{missing[0]} is required")


def vet_customer(body: Mapping[str, Any]) -> None:
    """What a checkout and a reserved account both need."""
    require(body, "contractCode", "currencyCode", "customerEmail")
    if is_wrong(str(body["contractCode"])):
        raise error(404, "Could not find specified contract")
    if body["currencyCode"] != "NGN":
        raise error(400, "Unknown currency code supplied")
    if not is_email(str(body["customerEmail"])):
        raise error(400, "Invalid customer email")


def is_within(asked: Mapping[str, str], moment: datetime, first: str = "from", last: str = "to") -> bool:
    """A period's ends are in milliseconds, and either may be left out."""
    return float(asked.get(first, "-inf")) <= moment.timestamp() * 1000 <= float(asked.get(last, "inf"))


def page(
    asked: Mapping[str, str],
    rows: Sequence[Any],
    *filters: str,
    view: Callable[[Any], dict[str, Any]] = dict,
    number: str = "page",
    size: str = "size",
) -> web.Response:
    """Newest first, counted from 0. Each of `filters` is a field that the query may give a value for.

    `view` gives a row as it is shown.
    """
    found = rows[::-1]
    for name in asked.keys() & filters:
        found = [row for row in found if view(row)[name] == asked[name]]
    place, length = int(asked.get(number, 0)), min(int(asked.get(size, 10)), _PAGE_ROWS)
    if place < 0 or length < 1:
        raise error(400, "Invalid page or size")
    content, pages = [*map(view, found[place * length : (place + 1) * length])], -(-len(found) // length)
    counts = {"totalElements": len(found), "totalPages": pages, "number": place, "size": length}
    return ok({"content": content, **counts, "first": place == 0, "last": place + 1 >= pages})


def kobo(amount: Any) -> int:
    if not (text := str(amount)).replace(".", "", 1).isdecimal() or Decimal(text) * 100 % 1 or not Decimal(text):
        raise error(400, "Invalid amount")
    return int(Decimal(text) * 100)


def naira(minor: int) -> str:
    return str(Decimal(minor).scaleb(-2))


def day_first(moment: datetime) -> str:
    return moment.astimezone(LAGOS).strftime("%d/%m/%Y %I:%M:%S %p")


def iso(moment: datetime) -> str:
    return moment.astimezone(UTC).isoformat(timespec="milliseconds")
