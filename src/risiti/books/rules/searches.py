"""Where the lookalikes of some money can be. The load plan and the rule both ask here, so they cannot disagree."""

from datetime import datetime, timedelta

from risiti.books.model import Receipt, reference_key
from risiti.books.rules import matching
from risiti.books.rules.load_plan import Pool, Search
from risiti.books.rules.matching import SKEW
from risiti.rails.notice import Movement

_ENTERED_WITHIN = timedelta(days=2)  # How long after its money a clerk is taken to make an entry.
_POSTED_WITHIN = timedelta(days=1)  # How long after a clerk has seen the slip a bank may date the deposit.
_DEBITED_WITHIN = timedelta(days=4)  # How long after a clerk has entered a reversal it may leave: a long weekend.


def possible_span(money: Movement | Receipt, now: datetime) -> tuple[datetime, datetime]:
    """When another report of the same money could say that it moved."""
    start, end = matching.span(money, now)
    if money.roughly_timed:
        start -= _ENTERED_WITHIN
    return start, end + _POSTED_WITHIN if money.is_keyless_entry else end


def of(money: Movement | Receipt, now: datetime) -> dict[Pool, Search]:
    """The pools of receipts to search, and where in each. Two reports that both have a code are never alike."""
    start, end = possible_span(money, now)
    readings = money.readings if isinstance(money, Movement) else filter(None, [money.account_reference])
    phone_keys = [money.payer_key] if money.payer_key and money.payer_key.startswith("phone:") else []
    near = Search(start - SKEW, end + SKEW, frozenset(map(reference_key, readings)), frozenset(phone_keys))
    found: dict[Pool, Search] = {}
    if money.is_keyless_entry:
        found["at bank"] = near
    if money.network:
        found["without code"] = near
    if money.lacks_code:
        found["with code"] = near
    if money.lacks_code or money.at_bank:
        found["roughly timed"] = near._replace(start=near.start - _POSTED_WITHIN, end=near.end + _ENTERED_WITHIN)
    if isinstance(money, Movement) and may_be_a_clerks_reversal(money):
        found["reversed by clerk"] = entered_around(money.occurred_at, now)
    return found


def may_be_a_clerks_reversal(money: Movement) -> bool:
    return money.direction == "out" and money.leg != "fee"


def entered_around(left_at: datetime | None, now: datetime) -> Search:
    """When a clerk may have entered the reversal of money that left then. It can take weeks to be noticed."""
    return Search(min(left_at or now, now) - _DEBITED_WITHIN, now + SKEW)


def since(receipt: Receipt, now: datetime) -> Search:
    """When its money may have gone back."""
    return Search(possible_span(receipt, now)[0] - SKEW, max(now, receipt.occurred_until) + SKEW)
