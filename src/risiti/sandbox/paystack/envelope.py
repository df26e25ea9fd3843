"""What every Paystack call shares: the key, the envelope, and the way of writing times and amounts."""

import json
from datetime import datetime
from typing import Any

from aiohttp import web

from risiti.sandbox.simulator import is_wrong

_ERRORS = {400: web.HTTPBadRequest, 401: web.HTTPUnauthorized, 404: web.HTTPNotFound}


def ok(message: str, data: Any, **more: Any) -> web.Response:
    return web.json_response({"status": True, "message": message, "data": data, **more})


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
    return key


def time(moment: datetime) -> str:
    return moment.isoformat(timespec="milliseconds").replace("+00:00", "Z")


def scale(currency: str) -> int:
    """Wire units in one minor unit: amounts are in hundredths even where the currency has none."""
    return 100 if currency == "XOF" else 1
