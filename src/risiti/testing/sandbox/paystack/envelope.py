"""What every Paystack call shares: the key, the envelope, pages, and the way of writing times and amounts."""

import json
from collections.abc import Callable, Iterable
from datetime import UTC, datetime
from typing import Any

from aiohttp import web

from risiti.testing.sandbox.naming import account_behind
from risiti.testing.sandbox.people import is_email
from risiti.testing.sandbox.simulator import is_wrong

Row = dict[str, Any]

INTEGRATION = 100_001
"""Paystack's id of the business."""

_ERRORS = {400: web.HTTPBadRequest, 401: web.HTTPUnauthorized, 404: web.HTTPNotFound}


def ok(message: str, data: Any, status: int = 200, **more: Any) -> web.Response:
    return web.json_response({"status": True, "message": message, "data": data, **more}, status=status)


def error(status: int, message: str, code: str | None = None) -> web.HTTPException:
    body = {
        "status": False,
        "message": message,
        **({"meta": {"nextStep": "Correct the request."}, "type": "validation_error", "code": code} if code else {}),
    }
    return _ERRORS[status](text=json.dumps(body), content_type="application/json")


def key_of(request: web.Request) -> str:
    key = request.headers.get("Authorization", "").removeprefix("Bearer ")
    if is_wrong(key):
        raise error(401, "Invalid key")
    return account_behind(key)


def require(body: Row, *names: str) -> None:
    if missing := [name for name in names if not body.get(name)]:
        raise error(400, f"{missing[0]} is required", "missing_params")


def amount_in(body: Row) -> int:
    """In hundredths, as a number or a string."""
    if not (text := str(body.get("amount"))).isdecimal() or not int(text):
        raise error(400, "Invalid Amount Sent", "invalid_amount")
    return int(text)


def email_in(body: Row) -> str:
    if not is_email(email := str(body.get("email"))):
        raise error(400, "Invalid Email Address Passed", "invalid_email_address")
    return email


def one_of(rows: Iterable[Row], request: web.Request, title: str, *names: str) -> Row:
    """The row that has the path's `id` in one of these fields."""
    for row in rows:
        if any(str(row[name]) == request.match_info["id"] for name in names):
            return row
    raise error(404, f"{title} not found", "not_found")


def only(row: Row, *names: str) -> Row:
    return {name: row[name] for name in names}


def without(row: Row, *names: str) -> Row:
    return {name: value for name, value in row.items() if name not in names}


def page_of(
    request: web.Request, rows: Iterable[Row], view: Callable[[Row], Row] = dict, **more_meta: int
) -> web.Response:
    """Newest first, by the time of creation and not of payment. `view` gives a row as it is shown."""
    asked = request.query.get
    first, last = _moment(asked("from", "2000-01-01")), _moment(asked("to", "2200-01-01"))
    found = [row for row in rows if first <= _moment(row.get("createdAt") or row["created_at"]) <= last][::-1]
    size = min(int(asked("perPage", 50)), 100)
    if asked("use_cursor") == "true":
        found = [row for row in found if row["id"] <= int(asked("next", 2**63))]
        cursor = str(found[size]["id"]) if len(found) > size else None
        return ok("Retrieved", [*map(view, found[:size])], meta={"next": cursor, "previous": None, "perPage": size})
    page = int(asked("page", 1))
    meta = {"total": len(found), "skipped": (page - 1) * size, "page": page, "pageCount": -(-len(found) // size)}
    shown = [*map(view, found[meta["skipped"] : page * size])]
    return ok("Retrieved", shown, meta=meta | {"perPage": size} | more_meta)


def _moment(text: str) -> datetime:
    moment = datetime.fromisoformat(text)
    return moment if moment.tzinfo else moment.replace(tzinfo=UTC)


def domain(key: str) -> str:
    return "live" if key.startswith("sk_live_") else "test"


def time(moment: datetime) -> str:
    return moment.isoformat(timespec="milliseconds").replace("+00:00", "Z")


def scale(currency: str) -> int:
    """Wire units in one minor unit: amounts are in hundredths even where the currency has none."""
    return 100 if currency == "XOF" else 1
