"""Templates, static files, and the headers that every page is sent with."""

import hashlib
from collections.abc import Mapping
from datetime import datetime
from functools import cache
from importlib.resources import files
from typing import Any
from zoneinfo import ZoneInfo

from jinja2 import Environment, PackageLoader, StrictUndefined, pass_context
from jinja2.runtime import Context
from starlette.responses import HTMLResponse

from risiti.common.clock import iso
from risiti.common.money import Money
from risiti.console import labels, timeline, words
from risiti.rails.destination import network_title

STATIC = {each.name: each.read_bytes() for each in (files("risiti.console") / "static").iterdir()}


def policy(form_action: str = "'self'") -> str:
    """A form whose answer redirects to another site needs that site in `form_action`."""
    own = "; ".join(f"{kind}-src 'self'" for kind in ("style", "script", "img", "connect"))
    return f"default-src 'none'; {own}; form-action {form_action}; base-uri 'none'; frame-ancestors 'none'"


HEADERS = {
    "Content-Security-Policy": policy(),
    "Cache-Control": "no-store",
    "Referrer-Policy": "same-origin",
    "X-Content-Type-Options": "nosniff",
    "X-Robots-Tag": "noindex",
}


@cache
def _static_url(name: str) -> str:
    return f"/console/static/{name}?v={hashlib.sha256(STATIC[name]).hexdigest()[:10]}"


@pass_context
def _local(context: Context, moment: datetime | str) -> datetime:
    moment = datetime.fromisoformat(moment) if isinstance(moment, str) else moment
    return moment.astimezone(ZoneInfo(context.get("time_zone", "UTC")))


@pass_context
def _plain(context: Context, text: str | None) -> str:
    return words.plain(text, context.get("names"))


_templates = Environment(
    loader=PackageLoader("risiti.console"),
    autoescape=True,
    undefined=StrictUndefined,
    trim_blocks=True,
    lstrip_blocks=True,
    auto_reload=False,
)
_templates.globals.update(static=_static_url, labels=labels, timeline=timeline, Money=Money)
_templates.filters.update(local=_local, plain=_plain, iso=iso, network=network_title, thousands="{:,}".format)


def render(template: str, values: Mapping[str, Any], status: int = 200) -> HTMLResponse:
    return HTMLResponse(_templates.get_template(template).render(values), status, HEADERS)
