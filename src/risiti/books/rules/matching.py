"""Is this the money that a receipt already holds? A shared key proves it, and so does a prompt's code."""

from collections.abc import Sequence
from dataclasses import replace
from datetime import UTC, datetime, timedelta

from risiti.books.model import Payment, Payout, Receipt
from risiti.books.rules.owners import Owner
from risiti.books.rules.unit_of_work import RERUN_JOB, UnitOfWork
from risiti.rails.keys import is_provider_wide
from risiti.rails.notice import Movement

COMPARE_JOB = "receipt.compare"
SKEW = timedelta(minutes=2)  # Between our clock and a provider's, and between a payment and its bank's posting.
_A_SECOND = timedelta(seconds=1)


def span(money: Movement | Receipt, now: datetime) -> tuple[datetime, datetime]:
    """When the money moved. A notice that gives no time is taken to be fresh."""
    start = (money.occurred_at or now).astimezone(UTC)
    return start, money.occurred_until.astimezone(UTC) if money.occurred_until else start + _A_SECOND


def by_key(unit: UnitOfWork, money: Movement) -> list[Receipt]:
    """The receipts that share a key with this money. If there are several, it proves them to be one movement."""
    found: list[Receipt] = []
    code = money.network_code
    for key in money.keys:
        receipt = unit.receipt_under(money.key_leg, key)
        if receipt and receipt not in found and _codes_agree(code, receipt) and _ids_agree(unit, money, receipt):
            found.append(receipt)
            code = code or receipt.network_code
    return found


def without_anothers_code(unit: UnitOfWork, money: Movement, known: list[Receipt]) -> Movement:
    """A gateway may give one network code to two payments that its own ids tell apart. The first keeps the code."""
    key = f"{money.network}:{money.network_code}"
    holder = unit.receipt_under(money.key_leg, key) if money.network_code else None
    if holder is None or holder in known or money.keys[0] == key:
        return money
    return replace(money, network=None, keys=tuple(each for each in money.keys if each != key))


def also_by_prompt(unit: UnitOfWork, known: list[Receipt], money: Movement, attempt: Payment | None) -> list[Receipt]:
    """A receipt from a clerk or a look-up has no account reference. This one may show it to be a prompt's money."""
    if any(receipt.account_reference or receipt.payment_id for receipt in known):
        return known
    return known + by_prompt(unit, money, attempt)


def named_by_clerk(unit: UnitOfWork, receipt_id: str | None, money: Movement) -> list[Receipt]:
    receipt = unit.find(Receipt, receipt_id)
    return [receipt] if receipt and may_be(unit, receipt, money) else []


def by_prompt(unit: UnitOfWork, money: Movement, attempt: Payment | None) -> list[Receipt]:
    """Joins a query's "paid", which has no code, with the confirmation that bears the same prompt's code."""
    if attempt is None:
        return []
    for receipt in unit.receipts_of(attempt):
        if not may_be(unit, receipt, money):
            continue
        start, end = span(money, unit.now)
        # Nobody knew the prompt's code before the prompt, so only the end of its window needs checking.
        if receipt.lacks_code and min(start, unit.now) <= receipt.occurred_until + SKEW:
            return [receipt]
        if money.lacks_code and min(receipt.occurred_at, receipt.created_at) <= end + SKEW:
            return [receipt]
    return []


def fee_parent(unit: UnitOfWork, keys: Sequence[str], shortcode: str | None) -> Receipt | None:
    """The receipt that a fee was charged on. It has the same code."""
    parents = [unit.receipt_under(leg, key) for key in keys for leg in ("in", "out", "reversal", "return")]
    return next((each for each in parents if each and not differ(each.shortcode, shortcode)), None)


def is_denied(unit: UnitOfWork, money: Movement, twin: Receipt | Payout) -> bool:
    """Whether a clerk has said that this is not that money. It may still be another's."""
    return any(
        review.resolution == "not_the_same" and twin.id in (review.receipt_id, review.payout_id)
        for review in unit.reviews_about(parked_subject(money.key_leg, money.keys[0]))
    )


def disproves_clerk(unit: UnitOfWork, receipt: Receipt, money: Movement) -> bool:
    """A clerk joined a code with one prompt, and this notice gives that code to another."""
    is_clerks = any(review.resolution == "same_money" for review in unit.lookalike_reviews(receipt))
    held = {_issuer(claimed.key): claimed.key for claimed in unit.keys_of(receipt)}
    clashes = any(held.get(_issuer(key), key) != key for key in money.keys)
    return is_clerks and clashes and money.network_code == receipt.network_code and not receipt.reversed_minor


def _issuer(key: str) -> str:
    return key.rpartition(":")[0]


def parked_subject(leg: str, key: str) -> str:
    """The subject of a parked notice's review. It names the leg, since a fee shares its payment's key."""
    return key if leg == "in" else f"{leg} {key}"


def park(unit: UnitOfWork, money: Movement, twin: Receipt | Payout, summary: str, owner: Owner) -> None:
    links = {
        "receipt_id": twin.id if isinstance(twin, Receipt) else None,
        "payout_id": twin.id if isinstance(twin, Payout) else None,
        "customer_id": owner.customer_id,
        "payment_id": owner.payment_id,
    }
    review = unit.open_review("lookalike", parked_subject(money.key_leg, money.keys[0]), summary, money.amount, **links)
    unit.change(review, summary=summary, **links)


def reconsider_lookalikes(unit: UnitOfWork, twin: Receipt | Payout) -> None:
    """More is known of it now, which may tell it apart from what was parked for looking like it."""
    for review in unit.lookalike_reviews(twin):
        if review.status == "open":
            unit.enqueue(RERUN_JOB, "", review.id)


def may_be(unit: UnitOfWork, receipt: Receipt, money: Movement) -> bool:
    """Whether nothing tells the two apart."""
    if receipt.merged_into or is_denied(unit, money, receipt):
        return False
    # A provider may know of a clerk's reversal only as money that was sent out.
    legs = (receipt.leg, "out") if receipt.is_clerks_reversal else (reported_leg(unit, receipt),)
    if money.leg not in legs or receipt.amount != money.amount:
        return False
    if differ(receipt.network, money.network) or receipt.direction != money.direction:
        return False
    return not share_an_issuer([claimed.key for claimed in unit.keys_of(receipt)], money.keys)


def reported_leg(unit: UnitOfWork, receipt: Receipt) -> str:
    """A refund that went as a payout is a reversal in the books, and money out to its provider."""
    is_refund = receipt.leg == "reversal" and receipt.payout_id
    return "out" if is_refund and any(claimed.leg == "out" for claimed in unit.keys_of(receipt)) else receipt.leg


def share_an_issuer(keys: Sequence[str], other_keys: Sequence[str]) -> bool:
    """Two ids from one issuer are two movements."""
    return not set(map(_issuer, keys)).isdisjoint(map(_issuer, other_keys))


def _codes_agree(code: str | None, receipt: Receipt) -> bool:
    """Another code is always another receipt, whatever other key they share."""
    return not differ(code, receipt.network_code)


def _ids_agree(unit: UnitOfWork, money: Movement, receipt: Receipt) -> bool:
    """The same holds for a provider's own id, which is the first key: a reference beside it may have been reused."""
    own, held = money.keys[0], [claimed.key for claimed in unit.keys_of(receipt)]
    return own in held or not is_provider_wide(own) or not share_an_issuer([own], held)


def differ(one: str | None, other: str | None) -> bool:
    return bool(one and other and one != other)
