"""What every Paystack call shares: the key, the envelope, pages, and the way of writing times and amounts."""

import json
from collections.abc import Iterable
from datetime import datetime
from typing import Any

from aiohttp import web

from risiti.testing.sandbox.naming import account_behind
from risiti.testing.sandbox.simulator import is_wrong

Row = dict[str, Any]

_ERRORS = {400: web.HTTPBadRequest, 401: web.HTTPUnauthorized, 404: web.HTTPNotFound}


def ok(message: str, data: Any, status: int = 200, **more: Any) -> web.Response:
    return web.json_response({"status": True, "message": message, "data": data, **more}, status=status)


def error(status: int, message: str, code: str | None = None) -> web.HTTPException:
    body = {
        "status": False,
        "message": message,
        **({"type": "validation_error", "code": code} if code else {}),
    }
    return _ERRORS[status](text=json.dumps(body), content_type="application/json")


def key_of(request: web.Request) -> str:
    key = request.headers.get("Authorization", "").removeprefix("Bearer ")
    if is_wrong(key):
        raise error(401, "Invalid key")
    return account_behind(key)


def page_of(request: web.Request, rows: Iterable[Row]) -> web.Response:
    """Newest first, by the time of creation and not of payment."""
    asked = request.query.get
    first, last = (
        datetime.fromisoformat(asked(*end)) for end in (("from", "2000-01-01T00Z"), ("to", "2200-01-01T00Z"))
    )
    found = [row for row in rows if first <= datetime.fromisoformat(row["createdAt"]) <= last][::-1]
    size = min(int(asked("perPage", 50)), 100)
    if asked("use_cursor") == "true":
        found = [row for row in found if row["id"] <= int(asked("next", 2**63))]
        cursor = str(found[size]["id"]) if len(found) > size else None
        return ok("Retrieved", found[:size], meta={"next": cursor, "previous": None, "perPage": size})
    page = int(asked("page", 1))
    meta = {"total": len(found), "skipped": (page - 1) * size, "page": page, "pageCount": -(-len(found) // size)}
    return ok("Retrieved", found[meta["skipped"] : page * size], meta=meta)


def domain(key: str) -> str:
    return "live" if key.startswith("sk_live_") else "test"


def time(moment: datetime) -> str:
    return moment.isoformat(timespec="milliseconds").replace("+00:00", "Z")


def scale(currency: str) -> int:
    """Wire units in one minor unit: amounts are in hundredths even where the currency has none."""
    return 100 if currency == "XOF" else 1
