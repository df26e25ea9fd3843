"""The days that a list is narrowed to. They are the tenant's own, and both ends are included."""

from dataclasses import replace
from datetime import date, datetime, time, timedelta
from zoneinfo import ZoneInfo

from risiti.console.request import ConsoleRequest
from risiti.errors import Refusal
from risiti.infra.db import Paging

_YEARS = range(1900, 9999)  # A day outside them may have no midnight that can be stored.


def paging(request: ConsoleRequest) -> Paging:
    zone = ZoneInfo(request.tenant.time_zone)
    first, last = _day(request.query.get("from")), _day(request.query.get("to"))
    if first and last and last < first:
        raise Refusal("The last day is before the first. Go back, and choose them again.")
    return replace(
        request.paging,
        since=datetime.combine(first, time(), zone) if first else None,
        until=datetime.combine(last + timedelta(1), time(), zone) if last else None,
    )


def month(request: ConsoleRequest) -> date | None:
    """The first day of the calendar month that was asked for."""
    first = _day((typed := request.query.get("month")) and f"{typed}-01")
    if first and first > request.now.astimezone(ZoneInfo(request.tenant.time_zone)).date():
        raise Refusal("That month has not begun. Go back, and choose another.")
    return first


def _day(typed: str | None) -> date | None:
    if not typed:
        return None
    try:
        day = date.fromisoformat(typed)
    except ValueError:
        day = date.min
    if day.year not in _YEARS:
        raise Refusal("That is not a date. Go back, and choose one from the calendar.")
    return day
