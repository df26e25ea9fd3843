"""Money from before a connection's `books_from` belongs to the tenant's earlier system. Is this such money?"""

from datetime import datetime, timedelta
from typing import Literal

from risiti.books.received import ReceivedNotice
from risiti.books.rules import matching
from risiti.books.rules.unit_of_work import UnitOfWork
from risiti.rails.notice import Doubt, Movement

Side = Literal["before", "after", "either"]

_WEBHOOK_LAG = timedelta(minutes=10)  # How long after its money a webhook may come, with a first retry or two.
_WHY = "Its time is not exact, and it may be from before these books began. Confirm it if the earlier system missed it."


def start_for(unit: UnitOfWork, received: ReceivedNotice) -> datetime | None:
    terms = unit.terms_of(received.connection_id) if received.connection_id else None
    start = received.since or (terms.books_from if terms else None)
    if terms and not start and received.route not in ("webhook", "staff"):
        return terms.created_at
    return start


def side_of(unit: UnitOfWork, received: ReceivedNotice, money: Movement) -> Side:
    if not (start := start_for(unit, received)):
        return "after"
    earliest, latest = matching.span(money, unit.now)
    if latest - earliest <= matching.SKEW:  # As exact as two clocks allow.
        return "before" if latest <= start else "after"
    if received.route == "webhook" and unit.now - _WEBHOOK_LAG < latest:
        earliest = max(earliest, unit.now - _WEBHOOK_LAG)  # It gives only a date, but was sent as the money came.
    if min(latest, unit.now) <= start:
        return "before"
    return "after" if earliest >= start else "either"


def doubt_about(other: Doubt | None) -> Doubt:
    """One review puts both questions, since confirming it answers both."""
    return Doubt(other.kind, f"{other.summary} {_WHY}") if other else Doubt("maybe_earlier", _WHY)
