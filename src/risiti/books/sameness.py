"""Is this the money that a receipt already holds? Keys prove it, a push can join it, and likeness only asks."""

from collections.abc import Sequence
from datetime import UTC, datetime, timedelta
from typing import Any

from risiti.books.folio import Folio
from risiti.books.model import Payment, Receipt, Review, reference_key
from risiti.rails.notice import Movement

RERUN_JOB = "notice.rerun"
SKEW = timedelta(minutes=2)  # Between our clock and a provider's, and between a payment and its bank's posting.


def span(money: Movement | Receipt, now: datetime) -> tuple[datetime, datetime]:
    """When the money moved. A notice that gives no time is taken to be fresh."""
    start = (money.occurred_at or now).astimezone(UTC)
    return start, (money.occurred_until or start + timedelta(seconds=1)).astimezone(UTC)


def by_key(folio: Folio, money: Movement) -> list[Receipt]:
    """More than one means that this notice proves them to be the same money."""
    found: list[Receipt] = []
    code = money.network_code
    for key in money.keys:
        receipt = folio.receipt_under(money.leg, key)
        if receipt and receipt not in found and _codes_agree(code, receipt):
            found.append(receipt)
            code = code or receipt.network_code
    return found


def by_word(folio: Folio, receipt_id: str | None, money: Movement) -> list[Receipt]:
    receipt = folio.find(Receipt, receipt_id)
    return [receipt] if receipt and _may_be(folio, receipt, money) else []


def by_push(folio: Folio, money: Movement, pushed: Payment | None) -> list[Receipt]:
    """Joins a query's "paid", which has no code, with the confirmation that bears the same push's code."""
    if pushed is None:
        return []
    for receipt in folio.filed(Receipt, pushed.id):
        if not _may_be(folio, receipt, money):
            continue
        start, end = span(money, folio.now)
        # Nobody knew the push's code before the push, so only the end of its window needs checking.
        if receipt.lacks_code and min(start, folio.now) <= receipt.occurred_until + SKEW:
            return [receipt]
        if money.lacks_code and min(receipt.occurred_at, receipt.created_at) <= end + SKEW:
            return [receipt]
    return []


def lookalike(folio: Folio, money: Movement) -> Receipt | None:
    if money.network is None:
        return None
    start, end = span(money, folio.now)
    candidates = folio.filed(Receipt, (money.amount, True))
    if money.lacks_code:
        candidates = [*candidates, *folio.filed(Receipt, (money.amount, False))]
    alike = [
        receipt
        for receipt in candidates
        if receipt.occurred_at - SKEW <= end
        and start <= receipt.occurred_until + SKEW
        and not _differ(receipt.shortcode, money.shortcode)
        and not _differ(
            *(text and reference_key(text) for text in (receipt.account_reference, money.account_reference))
        )
        and _may_be(folio, receipt, money)
    ]
    return min(alike, key=lambda receipt: abs(receipt.occurred_at - start), default=None)


def fee_parent(folio: Folio, keys: Sequence[str], shortcode: str | None) -> Receipt | None:
    """The receipt that a fee was charged on. It has the same code."""
    parents = [folio.receipt_under(leg, key) for key in keys for leg in ("in", "out", "reversal")]
    return next((each for each in parents if each and not _differ(each.shortcode, shortcode)), None)


def park(folio: Folio, money: Movement, twin: Receipt, summary: str, **links: Any) -> None:
    review = folio.ask("lookalike", money.keys[0], summary, money.amount, receipt_id=twin.id, **links)
    folio.change(review, receipt_id=twin.id, summary=summary)
    folio.file(review, ("like", twin.id))


def reconsider_lookalikes(folio: Folio, receipt: Receipt) -> None:
    """More is known of the receipt now, which may tell it apart from what was parked for looking like it."""
    for review in folio.filed(Review, ("like", receipt.id)):
        if review.status == "open":
            folio.enqueue(RERUN_JOB, "", review.id)


def _may_be(folio: Folio, receipt: Receipt, money: Movement) -> bool:
    if receipt.merged_into or (receipt.leg, receipt.amount, receipt.network) != (
        money.leg,
        money.amount,
        money.network,
    ):
        return False
    # Two ids from one issuer are two movements.
    issuers = {claimed.key.rpartition(":")[0] for claimed in folio.keys_of[receipt.id]}
    return not any(key.rpartition(":")[0] in issuers for key in money.keys)


def _codes_agree(code: str | None, receipt: Receipt) -> bool:
    """Another code is always another receipt, whatever other key they share."""
    return not _differ(code, receipt.network_code)


def _differ(one: str | None, other: str | None) -> bool:
    return bool(one and other and one != other)
