"""What every Monnify call shares: the envelope, pages, and the ways of writing times and amounts."""

import json
from datetime import UTC, datetime, timedelta, timezone
from decimal import Decimal
from typing import Any

from aiohttp import web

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


def page(rows: list[dict[str, Any]], number: str, size: str) -> web.Response:
    """Newest first, counted from 0."""
    length = min(int(size), _PAGE_ROWS)
    start = int(number) * length
    content = rows[::-1][start : start + length]
    return ok(
        {"content": content, "totalElements": len(rows), "number": int(number), "last": start + length >= len(rows)}
    )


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
