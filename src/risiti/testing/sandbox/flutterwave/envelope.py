"""What every Flutterwave call shares: the key, the envelope, pages, and amounts in major units."""

import json
from collections.abc import Callable, Iterable
from datetime import datetime
from decimal import Decimal
from typing import Any

from aiohttp import web

from risiti.testing.sandbox.naming import account_behind
from risiti.testing.sandbox.people import is_email
from risiti.testing.sandbox.simulator import is_wrong

Row = dict[str, Any]

PLACES = dict.fromkeys(("NGN", "GHS", "KES", "TZS", "ZAR", "ZMW", "MWK", "EGP", "USD", "EUR", "GBP"), 2)
PLACES |= dict.fromkeys(("UGX", "RWF", "XOF", "XAF"), 0)
_ERRORS = {400: web.HTTPBadRequest, 401: web.HTTPUnauthorized, 404: web.HTTPNotFound}
_PAGE_ROWS = 10


def ok(message: str, data: Any, **more: Any) -> web.Response:
    return web.json_response({"status": "success", "message": message, **more, "data": data})


def error(status: int, message: str, data: Any = None) -> web.HTTPException:
    body = json.dumps({"status": "error", "message": message, "data": data})
    return _ERRORS[status](text=body, content_type="application/json")


def key_of(request: web.Request) -> str:
    if is_wrong(key := request.headers.get("Authorization", "").removeprefix("Bearer ")):
        raise error(401, "Invalid authorization key")
    return account_behind(key)


def page_of(
    request: web.Request, rows: Iterable[Row], view: Callable[[Row], Row] = dict, **filters: str | None
) -> web.Response:
    """Newest first, by the day of creation. `view` gives a row as it is shown."""
    first, last = request.query.get("from", "0"), request.query.get("to", "9")
    asked = [(name, wanted) for name, wanted in filters.items() if wanted is not None]
    found = [
        row
        for row in rows
        if first <= row["created_at"][:10] <= last and all(wanted == str(row[name]) for name, wanted in asked)
    ][::-1]
    shown, meta = paged(request, found)
    return ok("Fetched", [*map(view, shown)], meta=meta)


def paged(request: web.Request, found: list[Any]) -> tuple[list[Any], Row]:
    """The page that was asked for, and the reply's `meta`."""
    page = int(request.query.get("page", 1))
    info = {"total": len(found), "current_page": page, "total_pages": -(-len(found) // _PAGE_ROWS)}
    return found[(page - 1) * _PAGE_ROWS : page * _PAGE_ROWS], {"page_info": info}


def time(moment: datetime) -> str:
    return f"{moment:%Y-%m-%dT%H:%M:%S}.{moment.microsecond // 1000:03}Z"


def major(amount_minor: int, currency: str) -> int | str:
    """Flutterwave sends numbers and strings alike. A fraction goes as a string here, so that it is never a float."""
    amount = Decimal(amount_minor).scaleb(-PLACES[currency])
    return str(amount) if amount % 1 else int(amount)


def minor(amount: Any, currency: str) -> int:
    if currency not in PLACES:
        raise error(400, "Invalid currency provided")
    if not str(amount).replace(".", "", 1).isdecimal():
        raise error(400, "Invalid amount")
    if not (scaled := Decimal(str(amount)).scaleb(PLACES[currency])) or scaled % 1:
        raise error(400, "Invalid amount")
    return int(scaled)


def vet_email(email: Any) -> None:
    if not is_email(str(email)):
        raise error(400, "email must be a valid email")
