"""Which of a bank's postings is which settlement or top-up? Equal amounts are common, so the narration comes first.

A matched posting keeps its receipt and its keys, so another report of it is a duplicate like any other. But its money
goes to clear `transit`, and the receipt is no longer listed or counted.
"""

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from datetime import datetime, timedelta
from enum import IntEnum
from itertools import chain, pairwise

from risiti.books.model import Receipt, Settlement
from risiti.books.received import Outcome, ReceivedNotice
from risiti.books.rules import accounts, allocation, cutover, matching, receipts, settlements
from risiti.books.rules.owners import Owner
from risiti.books.rules.unit_of_work import UnitOfWork
from risiti.common.money import Money
from risiti.errors import Conflict
from risiti.rails.notice import Movement

RELEASE_JOB = "settlement.release"
REACH = timedelta(days=45)  # Between a settlement and a posting that quotes its number, or that a person chooses.

_SLACK = timedelta(days=1)  # Either side may give only a date, in its own time zone.
_IN_TRANSIT = timedelta(days=10)  # Seven working days.
_SHORTEST_NUMBER = 5  # A shorter one could be in any narration by chance.
_SEVERAL = " It may be a settlement: match it under Settlements."


class Evidence(IntEnum):
    """What a match rests on. Better evidence undoes a match that rests on worse."""

    AMOUNT = 0
    PROVIDER = 1
    NUMBER = 2
    PERSON = 3


@dataclass(frozen=True, slots=True, eq=False)
class Posting:
    """A credit or a debit at a bank, whether or not it has a receipt yet."""

    money: Movement | Receipt
    keys: tuple[str, ...]
    start: datetime
    end: datetime
    needs_number: bool
    """Something suggests that it is a payment, so only a settlement's own number outweighs that."""

    @property
    def text(self) -> str:
        money = self.money
        return " ".join(
            filter(None, (money.narration, money.account_reference, money.payer_name, money.number))
        ).upper()


def may_be_own(money: Movement | Receipt) -> bool:
    """Money from a payer's phone never is."""
    is_posting = money.leg == "in" or (isinstance(money, Movement) and money.set_aside is not None)
    return money.at_bank and is_posting and not (money.payer_key or money.payer_phone)


def is_nobodys(money: Movement, owner: Owner) -> bool:
    return may_be_own(money) and not (owner.known or owner.attempt or owner.disputed)


def posting_of(unit: UnitOfWork, money: Movement | Receipt) -> Posting:
    needs_number = bool(money.network_code) or money.channel in ("cash", "cheque")
    if isinstance(money, Movement):
        return Posting(money, money.keys, *matching.span(money, unit.now), needs_number)
    has_twin = any(each.status == "open" and each.lookalike_id for each in unit.reviews_about(money.id))
    keys = tuple(claimed.key for claimed in unit.keys_of(money))
    return Posting(money, keys, *matching.span(money, unit.now), needs_number or has_twin or bool(money.assigned_by))


def is_unowned(unit: UnitOfWork, receipt: Receipt) -> bool:
    waiting_minor = sum(minor for account, minor in unit.holdings(receipt).items() if account in accounts.UNOWNED)
    return waiting_minor == receipt.amount_minor and not (receipt.customer_id or receipt.order_id or receipt.payment_id)


# Choosing


def evidence(unit: UnitOfWork, settlement: Settlement, posting: Posting) -> Evidence | None:
    """None if the two cannot be the same money, whatever their amounts."""
    if not _is_other_side(settlement, posting.money) or any(key in settlement.refused for key in posting.keys):
        return None
    if _quotes(unit, posting, settlement):
        return Evidence.NUMBER if abs(posting.start - settlement.occurred_at) <= REACH else None
    before, after = (_IN_TRANSIT, _SLACK) if settlement.kind == "top_up" else (_SLACK, _IN_TRANSIT)
    is_in_time = settlement.occurred_at - before <= posting.end and posting.start <= settlement.occurred_at + after
    if posting.needs_number or not is_in_time or any(_quotes(unit, posting, other) for other in unit.settlements()):
        return None
    named = _providers_named(unit, posting)
    if not named:
        return Evidence.AMOUNT
    return Evidence.PROVIDER if unit.terms_of(settlement.connection_id).provider in named else None


def _is_other_side(settlement: Settlement, money: Movement | Receipt) -> bool:
    direction = "out" if settlement.kind == "top_up" else "in"
    is_to_bank = (settlement.status, settlement.destination) == ("sent", "bank")
    return is_to_bank and (money.direction, money.amount.currency) == (direction, settlement.currency)


def _providers_named(unit: UnitOfWork, posting: Posting) -> set[str]:
    squashed = re.sub(r"[\W_]", "", posting.text)
    return {provider for provider in unit.settling_providers() if provider.upper() in squashed}


def _quotes(unit: UnitOfWork, posting: Posting, settlement: Settlement) -> bool:
    """Each provider counts its own numbers. Beside another provider's name, only an equal amount proves a quote."""
    number = (settlement.number or "").upper()
    if len(number) < _SHORTEST_NUMBER or number not in posting.text:
        return False
    named, provider = _providers_named(unit, posting), unit.terms_of(settlement.connection_id).provider
    if named and provider not in named and posting.money.amount != settlement.amount:
        return False
    return bool(re.search(rf"(?<!\d){re.escape(number)}(?!\d)", posting.text))


def _fits(unit: UnitOfWork, settlement: Settlement, posting: Posting) -> Evidence | None:
    """A posting for less than is awaited must quote the settlement's number."""
    minor = posting.money.amount.minor
    if minor > settlement.awaited_minor:
        return None
    is_exact = minor == settlement.awaited_minor or minor in settlement.awaited_parts
    if not (is_exact or _quotes(unit, posting, settlement)):
        return None
    return evidence(unit, settlement, posting)


def pairs(unit: UnitOfWork, postings: Sequence[Posting]) -> Iterator[tuple[Settlement, Posting, Evidence]]:
    """Match each pair before asking for the next. What neither narration nor order decides is left for a person."""
    left = sorted(postings, key=lambda posting: posting.start)
    oldest_first = sorted(unit.settlements(), key=lambda each: (not each.in_transit_minor, each.occurred_at, each.id))
    for level in (Evidence.NUMBER, Evidence.PROVIDER, Evidence.AMOUNT):
        for posting in list(left):
            fitting = [each for each in oldest_first if _fits(unit, each, posting) == level]
            if not fitting:
                continue
            same_sum = (each for each in left if each.money.amount == posting.money.amount)
            rivals = [each for each in same_sum if _fits(unit, fitting[0], each) == level]
            if level == Evidence.NUMBER or _order_decides(posting, rivals, fitting):
                left.remove(posting)
                yield fitting[0], posting, level


def _order_decides(posting: Posting, rivals: list[Posting], fitting: list[Settlement]) -> bool:
    """Whether the oldest settlement that fits is this posting's. `rivals` are all the postings that fit that one."""
    if len(rivals) == len(fitting):
        return True
    if len(rivals) < len(fitting):  # One provider's transfers arrive in order. Two providers' need not.
        return len({each.connection_id for each in fitting if each.in_transit_minor}) <= 1
    later = [each for each in rivals if each.end > fitting[0].occurred_at]
    return posting in later and all(posting.end <= each.start for each in later if each is not posting)


def _outranked(unit: UnitOfWork, posting: Posting, held: int) -> Iterator[Settlement]:
    """The settlements for which this posting has better evidence than it, or they, are matched on."""
    for each in unit.settlements():
        level = evidence(unit, each, posting) if each.amount == posting.money.amount else None
        if level and level > max([held, *(match["evidence"] for match in each.postings.values())]):
            yield each


def _taken_too_soon(unit: UnitOfWork, posting: Posting) -> Iterator[Settlement]:
    """The matched settlements that may be this posting's, since a later one of their amount still awaits its own."""
    if any(_fits(unit, each, posting) is not None for each in unit.settlements()):
        return
    for each in unit.settlements():
        held = [match["evidence"] for match in each.postings.values()]
        if each.amount != posting.money.amount or held != [evidence(unit, each, posting)]:
            continue
        if posting.end > each.occurred_at and any(not later.postings for later in _repeats_of(unit, each)):
            yield each


def _repeats_of(unit: UnitOfWork, first: Settlement) -> list[Settlement]:
    """Those of its provider and its amount that were sent after it, oldest first."""
    same = first.connection_id, first.kind, first.amount, "sent", "bank"
    alike = (
        it for it in unit.settlements() if (it.connection_id, it.kind, it.amount, it.status, it.destination) == same
    )
    return sorted((it for it in alike if it.occurred_at > first.occurred_at), key=lambda it: it.occurred_at)


def _one_out_of_step(unit: UnitOfWork, first: Settlement, posting: Posting) -> list[Settlement]:
    """From `first` on, those that each hold the next one's posting, because the bank reported this posting late."""
    run = [first, *_repeats_of(unit, first)]
    for count, (each, following) in enumerate(pairwise(run), 1):
        if len(each.postings) != 1:
            break
        ((id, match),) = each.postings.items()
        held = posting_of(unit, unit.get(Receipt, id))
        fits_both = match["evidence"] == evidence(unit, following, held) and match["evidence"] < Evidence.NUMBER
        if not fits_both or held.start < posting.end:
            break
        if not following.postings:
            return run[:count]
        posting = held
    return []


def undo_guesses(unit: UnitOfWork, postings: Sequence[Posting]) -> None:
    """Frees both sides of a match that a narration, or an earlier posting, now contradicts."""
    for posting in postings:
        receipt = posting.money if isinstance(posting.money, Receipt) else None
        if receipt and receipt.merged_into:
            continue
        own = unit.find(Settlement, receipt.settlement_id) if receipt else None
        held = own.postings[receipt.id]["evidence"] if own and receipt else Evidence.AMOUNT
        if not own and (first := next(_taken_too_soon(unit, posting), None)):
            for each in _one_out_of_step(unit, first, posting):
                _undo(unit, each, list(each.postings))
        better = list(_outranked(unit, posting, held))
        if not better:
            continue
        if own and receipt:
            _undo(unit, own, [receipt.id])
        if all(each.postings for each in better):
            _undo(unit, better[0], list(better[0].postings))


def _undo(unit: UnitOfWork, settlement: Settlement, receipt_ids: list[str]) -> None:
    for id in receipt_ids:
        settlements.release(unit, settlement, unit.get(Receipt, id), "a later report shows that it was matched wrongly")
    settlements.enqueue_match(unit, settlement)


def ask_if_unsure(unit: UnitOfWork, posting: Posting) -> None:
    if isinstance(posting.money, Receipt) and any(
        _fits(unit, each, posting) is not None for each in unit.settlements()
    ):
        for review in unit.reviews_about(posting.money.id):
            if (review.kind, review.status) == ("unmatched", "open") and _SEVERAL not in review.summary:
                unit.change(review, summary=review.summary + _SEVERAL)


# A notice from a bank


def book_if_own(unit: UnitOfWork, received: ReceivedNotice, money: Movement, owner: Owner) -> Receipt | None:
    """For money that has no receipt. If it is a settlement, it never passes through suspense."""
    if not is_nobodys(money, owner):
        return None
    posting = posting_of(unit, money)
    if found := next(pairs(unit, [posting]), None):
        return book(unit, received, money, found[0], found[2])
    _look_again(unit, posting)
    return None


def apply_set_aside(unit: UnitOfWork, received: ReceivedNotice, money: Movement) -> tuple[Outcome, Receipt | None]:
    """For a posting that is known to be no payment. It is booked only as one side of a settlement or a top-up."""
    if known := matching.by_key(unit, money):
        return "duplicate", known[0] if known[0].amount == money.amount else None
    if received.settlement_id:
        chosen = unit.get(Settlement, received.settlement_id)
        return "booked", book(unit, received, money, chosen, evidence(unit, chosen, posting_of(unit, money)))
    if cutover.side_of(unit, received, money) == "before":
        return "earlier", None
    receipt = book_if_own(unit, received, money, Owner())
    return ("booked" if receipt else "noted"), receipt


def reconsider(unit: UnitOfWork, receipt: Receipt, money: Movement, owner: Owner) -> None:
    """A later notice may show that a matched credit is a payment, or that one in suspense is a settlement."""
    if receipt.settlement_id:
        if owner.known or money.payer_key or money.payer_phone:
            whose = {"customer": owner.customer_id, "order": owner.order_id}
            unit.enqueue(RELEASE_JOB, unit.tenant_id, receipt.settlement_id, None, receipt=receipt.id, **whose)
    elif may_be_own(money) and may_be_own(receipt) and is_unowned(unit, receipt):
        _look_again(unit, posting_of(unit, receipt))


def release_payment(unit: UnitOfWork, settlement: Settlement, receipt: Receipt, owner: Owner) -> None:
    """A person's match stands, and so does one by the settlement's number."""
    match = settlement.postings.get(receipt.id)
    if match and match["evidence"] < Evidence.NUMBER and not match["is_set_aside"]:
        settlements.release(unit, settlement, receipt, "a later report shows that it is a payment")
        settlements.restate(unit, settlement)
        settlements.enqueue_match(unit, settlement)
        if owner.known:
            allocation.reassign(unit, receipt, owner)


def _look_again(unit: UnitOfWork, posting: Posting) -> None:
    """A job sees all the postings together, and can undo a guess."""
    fitting = (each for each in unit.settlements() if _fits(unit, each, posting) is not None)
    contradicted = chain(_outranked(unit, posting, Evidence.AMOUNT), _taken_too_soon(unit, posting))
    if settlement := next(chain(fitting, contradicted), None):
        settlements.enqueue_match(unit, settlement)


# Matching


def book(
    unit: UnitOfWork, received: ReceivedNotice, money: Movement, settlement: Settlement, level: Evidence | None
) -> Receipt:
    receipt = receipts.add(unit, received, money, on_clerks_word=False)
    source, is_set_aside = accounts.provider(receipt.connection_id), money.set_aside is not None
    _match(unit, settlement, receipt, source, level or Evidence.AMOUNT, is_announced=False, is_set_aside=is_set_aside)
    return receipt


def take(unit: UnitOfWork, settlement: Settlement, receipt: Receipt, level: Evidence) -> None:
    """For a credit that is booked already."""
    allocation.take_back(unit, receipt, accounts.SUSPENSE, "reassigned")
    unit.change(receipt, customer_id=None)
    unit.close_reviews(receipt.id, "settlement", "unmatched", "lookalike")
    unit.emit("receipt.assigned", receipt)
    _match(unit, settlement, receipt, accounts.SUSPENSE, level, is_announced=True, is_set_aside=False)


def check_choice(unit: UnitOfWork, settlement: Settlement, money: Movement | Receipt) -> None:
    """Refuses a person's choice that cannot be right. They may take back a credit that a clerk gave to a customer."""
    settlements.require_sent(settlement)
    if not (money.at_bank and _is_other_side(settlement, money)):
        side = "debit" if settlement.kind == "top_up" else "credit"
        raise Conflict(f"{settlement.title} can be matched only with a bank's {side} in {settlement.currency}.")
    if isinstance(money, Receipt):
        if money.settlement_id:
            raise Conflict("That is matched with another settlement. Unmatch that one first.")
        is_misplaced = money.assigned_by and not (money.order_id or money.payment_id)
        is_whole = sum(unit.holdings(money).values()) == money.amount_minor
        if not (is_unowned(unit, money) or (is_misplaced and is_whole)):
            raise Conflict(f"Receipt {money.label} names its owner, is void or has gone back, so it is no settlement.")
    if money.amount.minor > settlement.awaited_minor:
        awaited = Money(settlement.awaited_minor, settlement.currency)
        raise Conflict(f"That is for {money.amount}, and only {awaited} of {settlement.label} is not matched yet.")


def vouch(unit: UnitOfWork, settlement: Settlement, receipt_id: str) -> None:
    match = settlement.postings[receipt_id] | {"evidence": int(Evidence.PERSON)}
    unit.change(settlement, postings=settlement.postings | {receipt_id: match})


def _match(
    unit: UnitOfWork, settlement: Settlement, receipt: Receipt, source: accounts.Account, level: Evidence, **how: bool
) -> None:
    # The bank's own word replaces a person's that the money arrived, or that it never would.
    for field in ("confirmed_minor", "lost_minor"):
        lacking_minor = max(receipt.amount_minor - settlement.in_transit_minor, 0)
        settlements.set_cleared(unit, settlement, field, max(getattr(settlement, field) - lacking_minor, 0))
    settlements.post(unit, settlement, source, receipt.amount_minor, "bank match", receipt)
    match = {"minor": receipt.amount_minor, "evidence": int(level), **how}
    unit.change(settlement, postings=settlement.postings | {receipt.id: match})
    unit.change(receipt, settlement_id=settlement.id)
    unit.audit(receipt, None, "matched", settlement.title)
    unit.audit(settlement, None, "matched", f"{receipt.amount} at the bank ({receipt.number or 'no reference'})")
    settlements.restate(unit, settlement)
