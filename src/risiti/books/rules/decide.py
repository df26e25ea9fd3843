"""What one notice does to the books. `apply` sorts notices by what they say, and `_apply_movement` books money.

A worked example. A shop prompts Amina for KES 1,000 on order A-1, and four notices come:

1. M-Pesa's callback is lost, so we query. The answer says "paid" and has one key, `stk:<request id>`. No receipt has
   it, so a receipt is booked, the order is paid, and `order.paid` is emitted.
2. The paybill's confirmation has one key too, `mpesa:UCE1AAA001`, and no receipt has that either. But its account
   reference is the prompt's code, and the prompt's receipt still lacks an M-Pesa code. So the two are joined: the
   receipt gains the key and the payer's name, and nothing is booked.
3. The confirmation comes again. Its key now finds the receipt, and it is stored as a duplicate.
4. A statement has a row with the same code and a fee. That finds the receipt too, and only the fee is booked.

Had the second notice named no reference, as at a till, it would have been a lookalike: see `lookalikes.py`.
"""

from dataclasses import replace
from typing import TypeVar

from pydantic import TypeAdapter

from risiti.books.model import Payment, Payout, Receipt, StoredNotice
from risiti.books.received import NoticeResult, Outcome, ReceivedNotice
from risiti.books.rules import (
    allocation,
    amounts,
    bank_matching,
    clerk_reversals,
    copies,
    cutover,
    disputes,
    growth,
    lookalikes,
    matching,
    owners,
    payment_states,
    payout_notices,
    payout_states,
    receipts,
    reversals,
    settlements,
    typed_codes,
)
from risiti.books.rules.owners import Owner
from risiti.books.rules.unit_of_work import ONCE, UnitOfWork
from risiti.common import phones
from risiti.rails.notice import Concern, Dispute, Doubt, Enquiry, Failure, Hint, Movement, Paid, Pending, Unreadable
from risiti.rails.own_money import Settlement, TopUp

A = TypeVar("A", Payment, Payout)

VERIFY_JOB = "notice.verify"
MOVEMENT = TypeAdapter(Movement)
_LEGS_OF_PAID = ("in", "out", "reversal")


def apply(unit: UnitOfWork, received: ReceivedNotice) -> NoticeResult:
    notice_id, revision = unit.new_id("ntc"), unit.revision
    payment, payout = _proven(unit, Payment, received), _proven(unit, Payout, received)
    received = payout_notices.interpret(unit, received, payout)
    outcome: Outcome = "noted"
    receipt = payee = settlement = None
    with unit.step_by(replace(received.actor, notice_id=notice_id)):
        if isinstance(received.notice.says, Dispute):
            received = disputes.follow(unit, received, received.notice.says)
        notice = received.notice
        # Of the news about a try that the payment has left, only money counts.
        current = payment if payment and _is_about_current_try(payment, received) else None
        doubt = notice.doubt or _contradiction(current, notice.provider_reference)
        if received.rerun and not isinstance(notice.says, Unreadable):
            unit.close_reviews(received.digest, "read")
        match notice.says:
            case Movement() as money if money.set_aside or received.settlement_id:
                outcome, receipt = bank_matching.apply_set_aside(unit, received, money)
            case Settlement() | TopUp() as report:
                outcome, settlement = settlements.apply(unit, received, report)
            case Movement() as money:
                outcome, receipt = _apply_movement(unit, received, money, payment, payout, doubt)
                if receipt and (returned := payout_notices.known_return(payout, receipt, money)):
                    outcome, receipt = _apply_movement(unit, received, returned, None, payout, None)
                if notice.names_original and receipt and outcome == "booked" and not receipt.reverses_id:
                    unit.enqueue(
                        VERIFY_JOB, str(received.connection_id), notice_id, handle=notice.names_original.handle
                    )
            case Failure() as failure if current and current.is_open and not doubt:
                payment_states.end_payment(unit, current, "failed", failure)
                outcome = "applied"
            case Pending(last_try, in_flight=in_flight) if current and current.is_open and not doubt:
                if last_try or in_flight:  # A try that is going through ends the news of a declined one.
                    unit.change(current, failure=last_try and last_try.as_json())
            case Failure() | Pending() as news if payout and not doubt:
                outcome = payout_notices.apply_status(unit, received, payout, news)
            case Enquiry(reference):
                payee = owners.name_behind(unit, reference)
            case Hint(handle):
                unit.enqueue(VERIFY_JOB, str(received.connection_id), notice_id, handle=handle)
            case Concern(key, summary, amount) as concern if not doubt:
                if receipt := clerk_reversals.explain_debit(unit, received, concern):
                    outcome = "duplicate"
                else:
                    stage = disputes.stage_of(unit, key)
                    unit.open_review("concern", key, summary, amount, stage, debit_key=concern.debit_key)
            case Paid(keys=keys) if any(unit.receipt_under(leg, key) for key in keys for leg in _LEGS_OF_PAID):
                outcome = "duplicate"
            case Paid(keys=keys, number=number):
                summary = (
                    f"{number or 'Something'} was paid, says a result that has no amount and names no payment or "
                    "payout of ours. Find it on the provider's statement."
                )
                unit.open_review("concern", keys[0], summary, None, ONCE)  # Booking that key closes it.
            case Unreadable(reason):
                summary = f"A notice was kept but not booked, because {reason}."
                links = {"payment_id": payment and payment.id, "payout_id": payout and payout.id}
                unit.open_review("unreadable", received.digest, summary, None, ONCE, **links)
                outcome = "unreadable"
        if current and current.provider_reference is None and notice.provider_reference and not doubt:
            # The reply to our request was lost, or this overtook it.
            unit.change(current, provider_reference=notice.provider_reference)
    subject = payment or payout or settlement
    result = NoticeResult(
        notice_id,
        outcome,
        receipt_id=receipt.id if receipt else None,
        subject_id=subject.id if subject else received.attempt_id,
        is_own_money=bool(receipt and receipt.settlement_id),
        payee=payee,
        customer_id=receipt.customer_id if receipt else None,
        order_reference=receipt.order_reference if receipt else None,
    )
    _store_notice(unit, received, result, news=unit.revision > revision)
    return result


def _apply_movement(
    unit: UnitOfWork,
    received: ReceivedNotice,
    money: Movement,
    payment: Payment | None,
    payout: Payout | None,
    doubt: Doubt | None,
) -> tuple[Outcome, Receipt | None]:
    """Decides whether this money has a receipt already, is not ours to book, must wait for a person, or is new.

    `payment` or `payout` is the attempt of ours that the notice is proved to be about.
    """
    # A statement gives a fee a row of its own, under the key of the money that it was charged on.
    if money.leg == "fee" and (charged_on := matching.fee_parent(unit, money.keys, money.shortcode)):
        return receipts.add_fee_row(unit, charged_on, money), charged_on

    money = owners.as_meant(unit, _with_surcharge(money, payment))
    owner = owners.owner_of(unit, received, money, payment)

    # First, whether it is known. A shared key proves that. A notice in doubt may add nothing, and is joined to nothing.
    if not doubt:
        money = typed_codes.agree_on_network(unit, received, money, owner)
    known = matching.by_key(unit, money)
    money = matching.without_anothers_code(unit, money, known)
    if known and doubt:
        return "duplicate", known[0]
    if known and money.network_code and matching.disproves_clerk(unit, known[0], money):
        receipts.take_code_from(unit, known.pop(0))
    if not doubt:
        known = (
            matching.also_by_prompt(unit, known, money, owner.attempt)
            or matching.named_by_clerk(unit, received.same_as, money)
            or payout_notices.by_payout(unit, money, payout)
            or reversals.by_original(unit, money)
        )
    # With nothing else to go by, it belongs to the one attempt of ours that fits its phone, amount and time.
    if not (doubt or known or payout):
        match lookalikes.only_fit(unit, received, money, owner) or payout_notices.only_fit(unit, received, money):
            case Receipt() as fit:
                known = [fit]
            case Payment() as fit:
                owner = owners.of_payment(unit, fit)
            case Payout() as fit:
                payout = fit
    money = _with_prompted_payer(money, payment)
    if known:
        return _apply_to_known(unit, received, money, known, owner, payout)

    # It is new. Money from before the books began belongs to the tenant's earlier system, unless we asked for it.
    is_ours = owner.attempt or payout or reversals.original_of(unit, money)
    side = "after" if is_ours else cutover.side_of(unit, received, money)
    subject = matching.parked_subject(money.key_leg, money.keys[0])
    if side == "before":
        if received.since is None:  # It was judged by the connection's own start, which answers any earlier question.
            unit.close_reviews(subject, "earlier", "maybe_earlier")
        return "earlier", None
    # A bank's row of the books' first day cannot be the earlier system's if it is a settlement of these books.
    if side == "either" and not doubt and (credit := bank_matching.book_if_own(unit, received, money, owner)):
        return "booked", credit

    # It waits for a person if it is in doubt, or if booking it could count the same money twice.
    if doubt := cutover.doubt_about(doubt) if side == "either" else doubt:
        summary = f"{_name(money)} is not booked until it is confirmed. {doubt.summary}"
        unit.open_review(doubt.kind, subject, summary, money.amount, ONCE, payment_id=payment and payment.id)
        return "parked", None
    if not payout and (twin := _twin(unit, received, money, owner)):
        matching.park(unit, money, twin, _why_it_waits(unit, received, money, twin), owner)
        return "parked", None

    if credit := bank_matching.book_if_own(unit, received, money, owner):
        return "booked", credit
    receipt = receipts.book(unit, received, money, on_clerks_word=received.route == "staff" and not payout)
    reversals.link(unit, receipt, money)
    if money.leg == "in":
        allocation.place(unit, receipt, owner)
        lookalikes.review_pairs(unit, receipt)
    _end_payout_and_take_back(unit, received, money, receipt, payout)
    return "booked", receipt


def _apply_to_known(
    unit: UnitOfWork,
    received: ReceivedNotice,
    money: Movement,
    known: list[Receipt],
    owner: Owner,
    payout: Payout | None,
) -> tuple[Outcome, Receipt]:
    if received.route != "staff":
        for entry in known:
            _take_providers_word(unit, received, entry, money)
    has_grown = len(known) == 1 and growth.is_growth(known[0], money)
    if has_grown and not amounts.was_overruled(unit, known[0], money.amount):
        growth.book(unit, known[0], money)
        _end_payout_and_take_back(unit, received, money, known[0], payout)
        return "booked", known[0]
    if known[0].is_keyless_entry:
        receipts.place_entry(unit, known[0], received.connection_id, money.network)
    if received.route == "webhook":
        money = growth.as_of_now(known[0], money)
    outcome, receipt = receipts.add_news(unit, known, money, owner)
    if outcome == "duplicate":
        bank_matching.reconsider(unit, receipt, money, owner)
        if _has_landed(unit, received, receipt):
            receipts.place_entry(unit, receipt, received.connection_id, receipt.network)
        reversals.link(unit, receipt, money)
        _end_payout_and_take_back(unit, received, money, receipt, payout)
    return outcome, receipt


def _take_providers_word(unit: UnitOfWork, received: ReceivedNotice, entry: Receipt, money: Movement) -> None:
    """It replaces whatever of the receipt is only a clerk's word."""
    typed_codes.confirm(unit, entry, money)
    if entry.is_clerks_reversal:
        clerk_reversals.take_providers_word(unit, entry, money)
    elif entry.on_clerks_word and entry.currency == money.amount.currency:
        receipts.move_entry(unit, entry, received.connection_id, money.network or entry.network)
        amounts.take_providers_word(unit, entry, money.amount)


def _has_landed(unit: UnitOfWork, received: ReceivedNotice, receipt: Receipt) -> bool:
    """A provider that holds no money reported it first, and now the account that it was passed on to does."""
    if not (received.connection_id and receipt.connection_id) or receipt.leg != "in" or receipt.reversed_minor:
        return False
    first, now = unit.terms_of(receipt.connection_id), unit.terms_of(received.connection_id)
    return received.route != "staff" and first.passes_money_on and not now.passes_money_on


def _with_surcharge(money: Movement, payment: Payment | None) -> Movement:
    """If the payer sent what we asked for plus the fee, the fee is theirs and is no overpayment."""
    if payment and money.leg == "in" and 0 < money.fee_minor == money.amount.minor - payment.amount_minor:
        return replace(money, surcharge_minor=money.fee_minor)
    return money


def _with_prompted_payer(money: Movement, payment: Payment | None) -> Movement:
    """A prompt's result may name no payer, but we know whose phone we prompted."""
    if payment and payment.code and money.leg == "in" and not (money.payer_key or money.payer_phone):
        return replace(money, payer_phone=payment.phone, payer_key=phones.payer_key(payment.phone))
    return money


def _twin(unit: UnitOfWork, received: ReceivedNotice, money: Movement, owner: Owner) -> Receipt | Payout | None:
    if copy := copies.on_another_connection(unit, money):
        return copy
    if money.leg == "reversal":
        twin: Receipt | Payout | None = reversals.lookalike(unit, money)
    else:
        twin = lookalikes.waits_for(unit, received, money, owner) or payout_notices.lookalike(unit, received, money)
    return twin or clerk_reversals.lookalike(unit, received, money)


def _why_it_waits(unit: UnitOfWork, received: ReceivedNotice, money: Movement, twin: Receipt | Payout) -> str:
    called = f"receipt {twin.label}" if isinstance(twin, Receipt) else f"payout {twin.id}"
    summary = f"{_name(money)} may be the money of {called}, so it waits."
    if isinstance(twin, Receipt) and twin.is_keyless_entry:
        summary += " A clerk entered that receipt by hand."
    elif (
        money.leg == "in"
        and money.network
        and not lookalikes.may_share_an_account(unit, received.connection_id, twin.connection_id)
    ):
        summary += " They came to two accounts, but from one payer, and a paybill can pass its payments on to a bank."
    return f'{summary} Its narration is "{money.narration}".' if money.narration else summary


def _end_payout_and_take_back(
    unit: UnitOfWork, received: ReceivedNotice, money: Movement, receipt: Receipt, payout: Payout | None
) -> None:
    """Ends the payout that this money was, and takes back what has been reversed. Safe to repeat."""
    cannot_be_our_refund = money.stands_alone or received.notice.provider_reference
    if payout is None and not cannot_be_our_refund:
        payout = payout_notices.refund_behind(unit, receipt)
    if payout:
        payout_states.complete(unit, payout, receipt)
    original = unit.find(Receipt, receipt.reverses_id) or receipt
    if original.reversed_minor:
        matching.reconsider_lookalikes(unit, original)  # Its review may close, and a question on it must not be lost.
        reversals.take_back(unit, original)
        payout_states.reverse(unit, original)


def _proven(unit: UnitOfWork, kind: type[A], received: ReceivedNotice) -> A | None:
    """The attempt of ours that the notice's URL or reference names.

    A provider's id may be unique only within one account, so it counts only on the attempt's own connection. A
    reference that we made is unique in the tenant, so it counts on any connection to that provider: the account may
    have been connected again. The money is booked to the connection that reports it, whose keys can refund it.
    """
    if attempt := unit.find(kind, received.attempt_id):
        return attempt
    reference, reporter = received.notice.provider_reference, received.connection_id
    if not (reference and reporter):
        return None
    for attempt in unit.attempts_known_as(kind, reference):
        if attempt.connection_id == reporter:
            return attempt
        given_to = [attempt.connection_id] if attempt.own_reference == reference else []
        if isinstance(attempt, Payment):
            given_to += [each["connection"] for each in attempt.tries if each["provider_reference"] == reference]
        if any(unit.terms_of(id).provider == unit.terms_of(reporter).provider for id in given_to):
            return attempt
    return None


def _is_about_current_try(payment: Payment, received: ReceivedNotice) -> bool:
    """Two tries can be at one account, which then reports both on one connection. Their references differ."""
    reference = received.notice.provider_reference
    for each in payment.tries:
        if reference and each["provider_reference"] == reference:
            return each["connection"] == payment.connection_id
    return not payment.tries or received.connection_id == payment.connection_id


def _contradiction(payment: Payment | None, provider_reference: str | None) -> Doubt | None:
    if payment and provider_reference and payment.provider_reference not in (None, provider_reference):
        return Doubt("contradiction", f"It came to the URL of payment {payment.id}, but names another request.")
    return None


def _name(money: Movement) -> str:
    return f"{money.amount} ({money.number})" if money.number else str(money.amount)


def _store_notice(unit: UnitOfWork, received: ReceivedNotice, result: NoticeResult, *, news: bool) -> None:
    notice, outcome = received.notice, result.outcome
    money = notice.says.money if isinstance(notice.says, Unreadable) else notice.says
    reading = None
    may_be_matched = isinstance(money, Movement) and money.set_aside and outcome != "earlier"
    if isinstance(money, Movement) and (may_be_matched or outcome in ("parked", "unreadable", "differs")):
        reading = {"money": MOVEMENT.dump_python(money, mode="json"), "reference": notice.provider_reference}
    unit.writes.notices.append(
        StoredNotice(
            tenant_id=unit.tenant_id,
            id=result.notice_id,
            connection_id=received.connection_id,
            route=received.route,
            kind=notice.kind,
            topic=received.topic,
            attempt_id=received.attempt_id,
            body=notice.body,
            reading=reading,
            outcome=outcome,
            receipt_id=result.receipt_id,
            subject_id=result.subject_id,
            # Pulls overlap, files are imported again and polls repeat: what we asked for is kept once.
            digest=received.digest if received.route in ("listing", "file", "query") else None,
            news=news,
            actor=received.actor.name,
            address=received.actor.address,
            created_at=unit.now,
        )
    )
