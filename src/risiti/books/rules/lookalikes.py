"""Two reports that share no key may still be one movement. A business has few prices, so an equal sum says little.

They look alike only if nothing tells them apart. Then a notice waits if booking it could credit one owner twice.
Otherwise it is booked, and the question goes to the review of whichever receipt has the less certain owner.
"""

from dataclasses import dataclass
from datetime import datetime, timedelta

from risiti.books.model import Payment, Receipt, Review, ReviewKind, reference_key
from risiti.books.received import ReceivedNotice
from risiti.books.rules import matching, payers, searches, typed_codes
from risiti.books.rules.matching import SKEW, differ
from risiti.books.rules.owners import Owner
from risiti.books.rules.unit_of_work import RERUN_JOB, UnitOfWork
from risiti.common.money import Money
from risiti.rails.notice import Movement

_PROMPT_WINDOW = timedelta(minutes=10)  # A prompt leaves the phone's screen within two.


@dataclass(frozen=True, slots=True, kw_only=True)
class _Traits:
    """What a notice and a receipt have in common, so that either can be compared with the other."""

    connection_id: str | None
    leg: str
    direction: str
    amount: Money
    keys: tuple[str, ...]
    network: str | None
    at_bank: bool
    is_keyless_entry: bool
    start: datetime
    end: datetime
    shortcode: str | None
    channel: str | None
    references: frozenset[str]
    payer_key: str | None
    payer_phone: str | None
    owner_ids: tuple[str | None, str | None, str | None]
    """Customer, order and payment."""
    owner_is_reported: bool
    """The report itself names the owner. A clerk's choice and a remembered payer may be mistaken.

    A roughly timed entry names its owner too. Otherwise all who paid that price in two days would be its lookalikes.
    """

    @property
    def is_office_cash(self) -> bool:
        return self.is_keyless_entry and self.connection_id is None


def _of_notice(unit: UnitOfWork, received: ReceivedNotice, money: Movement, owner: Owner) -> _Traits:
    start, end = searches.possible_span(money, unit.now)
    by_reference = not owner.clerk and bool(owner.attempt or money.account_reference)
    return _Traits(
        connection_id=received.connection_id,
        leg=money.leg,
        direction=money.direction,
        amount=money.amount,
        keys=money.keys,
        network=money.network,
        at_bank=money.at_bank,
        is_keyless_entry=money.is_keyless_entry,
        start=start,
        end=end,
        shortcode=money.shortcode,
        channel=money.network if money.network_code or owner.attempt else money.channel,
        references=frozenset(map(reference_key, money.readings)),
        payer_key=money.payer_key,
        payer_phone=money.payer_phone,
        owner_ids=(owner.customer_id, owner.order_id, owner.payment_id),
        owner_is_reported=owner.known and (by_reference or money.roughly_timed),
    )


def _of_receipt(unit: UnitOfWork, receipt: Receipt) -> _Traits:
    owner_ids = receipt.customer_id, receipt.order_id, receipt.payment_id
    by_reference = receipt.account_reference and not receipt.assigned_by
    start, end = searches.possible_span(receipt, unit.now)
    return _Traits(
        connection_id=receipt.connection_id,
        leg=matching.reported_leg(unit, receipt),
        direction=receipt.direction,
        amount=receipt.amount,
        keys=tuple(claimed.key for claimed in unit.keys_of(receipt)),
        network=receipt.network,
        at_bank=receipt.at_bank,
        is_keyless_entry=receipt.is_keyless_entry,
        start=start,
        end=end,
        shortcode=receipt.shortcode,
        channel=receipt.network if receipt.network_code or receipt.payment_id else receipt.channel,
        references=frozenset(map(reference_key, filter(None, [receipt.account_reference]))),
        payer_key=receipt.payer_key,
        payer_phone=receipt.payer_phone,
        owner_ids=owner_ids,
        owner_is_reported=any(owner_ids) and bool(receipt.payment_id or by_reference or receipt.roughly_timed),
    )


def _near(unit: UnitOfWork, money: Movement | Receipt) -> list[Receipt]:
    """The receipts of its amount and time that could be the same money. Most money has none."""
    pools = searches.of(money, unit.now).items()
    return list(
        dict.fromkeys(each for pool, search in pools for each in unit.receipts_around(money.amount, pool, search))
    )


def _alike(unit: UnitOfWork, one: _Traits, money: Movement | Receipt, near: list[Receipt]) -> list[Receipt]:
    """The nearest in time comes first."""
    alike = [each for each in near if not each.merged_into and not _told_apart(unit, one, _of_receipt(unit, each))]
    return sorted(alike, key=lambda receipt: abs(receipt.occurred_at - (money.occurred_at or unit.now)))


def _told_apart(unit: UnitOfWork, one: _Traits, other: _Traits) -> bool:
    return (
        (one.leg, one.direction) != (other.leg, other.direction)
        or one.start > other.end + SKEW
        or other.start > one.end + SKEW
        or matching.share_an_issuer(one.keys, other.keys)
        or payers.agree(one, other) is False
        or differ(one.channel, other.channel)
        or differ(one.shortcode, other.shortcode)
        or not _may_have_landed_together(unit, one, other)
        or bool(one.references and other.references and not one.references & other.references)
        or (one.owner_is_reported and other.owner_is_reported and any(map(differ, one.owner_ids, other.owner_ids)))
    )


def _may_have_landed_together(unit: UnitOfWork, one: _Traits, other: _Traits) -> bool:
    share_an_account = may_share_an_account(unit, one.connection_id, other.connection_id)
    for entry, report in ((one, other), (other, one)):
        if entry.is_office_cash:
            # It may have been paid in at the bank. But an office takes cash all day, so the owner must agree too.
            by_network = report.network and report.channel == report.network
            return report.at_bank and not by_network and _share_an_owner(entry, report)
        if entry.is_keyless_entry:
            return report.at_bank and share_an_account
    # A paybill can be set up to pass each payment on to a bank, and then both report the same payer.
    may_be_passed_on = bool(payers.agree(one, other)) and not (one.at_bank and other.at_bank)
    return one.network is not None and one.network == other.network and (share_an_account or may_be_passed_on)


def may_share_an_account(unit: UnitOfWork, one_id: str | None, other_id: str | None) -> bool:
    if one_id is None or other_id is None:
        return True
    one, other = unit.terms_of(one_id), unit.terms_of(other_id)
    return one.passes_money_on or other.passes_money_on or one.account == other.account


def _share_an_owner(one: _Traits, other: _Traits) -> bool:
    return any(ours and ours == theirs for ours, theirs in zip(one.owner_ids, other.owner_ids, strict=True))


# A notice that is not booked yet


def only_fit(unit: UnitOfWork, received: ReceivedNotice, money: Movement, owner: Owner) -> Receipt | Payment | None:
    """Joins money that names nobody with the one prompt that went to its payer, for its sum, at its time.

    Gives the receipt of whichever was booked first, or else the prompt.
    """
    if money.leg != "in" or money.network is None or money.payer_key is None:
        return None
    traits = _of_notice(unit, received, money, owner)
    if traits.owner_is_reported and not owner.attempt:
        return None
    receipts = [
        receipt
        for receipt in _twins(unit, traits, money, _near(unit, money))
        if payers.is_surely_one(receipt, money)
        and (not _of_receipt(unit, receipt).owner_is_reported if owner.attempt else receipt.payment_id)
    ]
    prompts = [
        prompt
        for prompt in unit.prompts_to(money.payer_key)
        if prompt is not owner.attempt and _may_have_asked_for(unit, prompt, traits)
    ]
    if len(receipts) + len(prompts) != 1:
        return None
    if receipts:
        return receipts[0]
    # A cancelled prompt can still be paid, so it counts as a rival above. But nobody is waiting for it.
    return None if owner.attempt or owner.disputed or owner.clerk or prompts[0].status == "cancelled" else prompts[0]


def _may_have_asked_for(unit: UnitOfWork, prompt: Payment, money: _Traits) -> bool:
    # On its own connection, a prompt's money bears the prompt's code as its reference, or no reference at all.
    lands_here = prompt.connection_id == money.connection_id and not money.references
    return (
        prompt.status in ("processing", "cancelled", "abandoned")
        and prompt.amount == money.amount
        and prompt.created_at - SKEW <= money.end
        and money.start <= prompt.created_at + _PROMPT_WINDOW
        and (lands_here or unit.terms_of(prompt.connection_id).passes_money_on)
    )


def waits_for(unit: UnitOfWork, received: ReceivedNotice, money: Movement, owner: Owner) -> Receipt | None:
    """The receipt whose owner this notice might credit a second time. A receipt holds up one notice at most."""
    if not (near := _near(unit, money)):
        return None
    traits, subject = _of_notice(unit, received, money, owner), matching.parked_subject(money.key_leg, money.keys[0])
    if traits.is_office_cash:  # No provider will ever report it, so it is booked, and asked about afterwards.
        return None
    for twin in _twins(unit, traits, money, near):
        if owner.known and not _share_an_owner(traits, _of_receipt(unit, twin)):
            continue
        rivals = [each for each in _open_questions(unit, twin) if not each.lookalike_id and each.subject != subject]
        # A notice that names the same owner is the likelier twin, so one that names nobody gives way to it.
        outranks = owner.customer_id or owner.payment
        if not rivals or (outranks and not any(each.customer_id or each.payment_id for each in rivals)):
            for rival in rivals:
                unit.enqueue(RERUN_JOB, "", rival.id)
            return twin
    return None


def _twins(unit: UnitOfWork, traits: _Traits, money: Movement, near: list[Receipt]) -> list[Receipt]:
    return [each for each in _alike(unit, traits, money, near) if not matching.is_denied(unit, money, each)]


# Two receipts


def review_pairs(unit: UnitOfWork, receipt: Receipt) -> None:
    """Asks whether a booked receipt and one like it are the same money, and withdraws what no longer needs asking."""
    if receipt.leg != "in" or receipt.merged_into or receipt.settlement_id:
        return
    near = _near(unit, receipt)
    alike = _alike(unit, _of_receipt(unit, receipt), receipt, near) if near else []
    alike += typed_codes.lookalikes_of(unit, receipt)
    twins = [each for each in dict.fromkeys(alike) if not (each.settlement_id or _denied(unit, receipt, each))]
    for review in unit.reviews_about(receipt.id):
        is_ours = review.status == "open" and review.kind in ("lookalike", "unmatched", "payment_held")
        if is_ours and review.lookalike_id not in (None, *(twin.id for twin in twins)):
            _withdraw(unit, review)
    for twin in twins:
        weak, strong = sorted((receipt, twin), key=lambda each: _certainty(unit, each))
        if weak.code_is_typed and (held := _open_review(unit, strong, "payment_held")):  # The entry took its place.
            unit.change(held, lookalike_id=held.lookalike_id or weak.id)
        elif unmatched := _open_review(unit, weak, "unmatched"):
            unit.change(unmatched, lookalike_id=unmatched.lookalike_id or strong.id)
        elif _deserves_a_review(unit, weak, strong):
            summary = (
                f"Receipt {weak.label} for {weak.amount} is booked. It may be the same money as receipt {strong.label}."
            )
            links = {"receipt_id": weak.id, "lookalike_id": strong.id, "customer_id": weak.customer_id}
            unit.open_review("lookalike", weak.id, summary, weak.amount, **links)


def _certainty(unit: UnitOfWork, receipt: Receipt) -> tuple[bool, bool, bool, float]:
    traits = _of_receipt(unit, receipt)
    return bool(receipt.payment_id), traits.owner_is_reported, any(traits.owner_ids), -receipt.created_at.timestamp()


def _open_review(unit: UnitOfWork, receipt: Receipt, kind: ReviewKind) -> Review | None:
    reviews = unit.reviews_about(receipt.id)
    return next((each for each in reviews if each.status == "open" and each.kind == kind), None)


def _deserves_a_review(unit: UnitOfWork, weak: Receipt, strong: Receipt) -> bool:
    """About most receipts, a person decides once. Two cases are asked about each twin, one question at a time."""
    if _share_an_owner(_of_receipt(unit, weak), _of_receipt(unit, strong)):
        return not _open_questions(unit, weak) and not _open_questions(unit, strong)
    if weak.reversed_minor:  # If the two are one, the twin's owner is credited with money that went back.
        return not _open_questions(unit, weak)
    return not any(each.status == "open" or _by_a_person(each) for each in unit.lookalike_reviews(weak))


def _by_a_person(review: Review) -> bool:
    return str(review.resolution).startswith(("assigned to", "dismiss", "not_the_same"))


def _withdraw(unit: UnitOfWork, review: Review) -> None:
    if review.kind == "lookalike":
        unit.resolve(review, "told apart")
    else:
        unit.change(review, lookalike_id=None)


def _open_questions(unit: UnitOfWork, receipt: Receipt) -> list[Review]:
    return [review for review in unit.lookalike_reviews(receipt) if review.status == "open"]


def _denied(unit: UnitOfWork, one: Receipt, other: Receipt) -> bool:
    """Whether a clerk has said that they are two movements, before or after the later one was booked."""
    for first, second in ((one, other), (other, one)):
        keys = {claimed.key for claimed in unit.keys_of(second)}
        for review in unit.lookalike_reviews(first):
            is_of_both = review.receipt_id == first.id and (review.lookalike_id == second.id or review.subject in keys)
            if is_of_both and review.resolution == "not_the_same":
                return True
    return False
