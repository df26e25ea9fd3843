"""Money from before a connection's `books_from` belongs to the tenant's earlier system. Is this such money?"""

from datetime import timedelta
from typing import Literal

from risiti.books import sameness
from risiti.books.arrival import Arrival
from risiti.books.folio import Folio
from risiti.rails.notice import Doubt, Movement

Side = Literal["before", "after", "either"]

_WEBHOOK_LAG = timedelta(minutes=10)  # How long after its money a webhook may come, with a first retry or two.
_WHY = "Its time is not exact, and it may be from before these books began. Confirm it if the earlier system missed it."


def side_of(folio: Folio, arrival: Arrival, money: Movement) -> Side:
    terms = folio.terms.get(arrival.connection_id or "")
    start = arrival.since or (terms and terms.books_from)
    if terms and not start and arrival.route not in ("webhook", "staff"):
        start = terms.created_at
    if not start:
        return "after"
    earliest, latest = sameness.span(money, folio.now)
    if latest - earliest <= sameness.SKEW:  # As exact as two clocks allow.
        return "before" if latest <= start else "after"
    if arrival.route == "webhook" and folio.now - _WEBHOOK_LAG < latest:
        earliest = max(earliest, folio.now - _WEBHOOK_LAG)  # It gives only a date, but was sent as the money came.
    if min(latest, folio.now) <= start:
        return "before"
    return "after" if earliest >= start else "either"


def doubt_about(other: Doubt | None) -> Doubt:
    """One review puts both questions, since confirming it answers both."""
    return Doubt(other.kind, f"{other.summary} {_WHY}") if other else Doubt("maybe_earlier", _WHY)
