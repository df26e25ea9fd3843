"""What one notice does to the books. Read `_money` from top to bottom."""

from collections.abc import Sequence
from dataclasses import replace
from datetime import datetime
from typing import TypeVar

from pydantic import TypeAdapter

from risiti.books.model import Payment, Payout, Receipt, StoredNotice, reference_key
from risiti.books.received import NoticeResult, Outcome, ReceivedNotice
from risiti.books.rules import (
    allocation,
    copies,
    cutover,
    disputes,
    lookalikes,
    matching,
    owners,
    payers,
    payment_states,
    payout_states,
    receipts,
    reversals,
    top_ups,
)
from risiti.books.rules.owners import Owner
from risiti.books.rules.unit_of_work import UnitOfWork
from risiti.books.store.load import LoadPlan
from risiti.common.ids import new_id
from risiti.rails.keys import local_references
from risiti.rails.notice import Concern, Dispute, Doubt, Enquiry, Failure, Hint, Movement, Paid, Pending, Unreadable

A = TypeVar("A", Payment, Payout)

VERIFY_JOB = "notice.verify"
MOVEMENT = TypeAdapter(Movement)


def plan_for(received_notices: Sequence[ReceivedNotice], now: datetime) -> LoadPlan:
    """Everything that deciding on these notices could touch."""
    load_plan = LoadPlan()
    for received in received_notices:
        notice, says = received.notice, received.notice.says
        load_plan.ids.update(
            filter(None, (received.attempt_id, received.customer_id, received.order_id, received.same_as))
        )
        if notice.provider_reference:
            load_plan.provider_references.add(notice.provider_reference)
        if isinstance(says, Unreadable | Paid) or received.rerun:
            load_plan.locks.add(received.digest)
        if isinstance(says, Concern):
            load_plan.locks.add(says.key)
        if isinstance(says, Enquiry) and says.account_reference:
            load_plan.references.add(reference_key(says.account_reference))
        if isinstance(says, Dispute):
            load_plan.keys.update(disputes.keys_of(says))
            load_plan.locks.update(disputes.review_subjects(says))
        if isinstance(says, Failure) and says.returned:
            says = says.returned  # It may prove to be that.
        if isinstance(says, Movement | Paid):
            load_plan.keys.update(says.keys)
        if isinstance(says, Paid):
            load_plan.locks.update(
                matching.parked_subject(leg, key) for key in says.keys for leg in ("out", "reversal")
            )
        if isinstance(says, Movement):
            load_plan.references.update(map(reference_key, says.readings))
            load_plan.keys.update(says.reverses)
            load_plan.locks.update(matching.parked_subject(says.key_leg, key) for key in says.keys)
            if says.number and (references := local_references(says.keys)):
                load_plan.locks.update(references)
                load_plan.numbers.add(says.number)
            if says.payer_key:
                load_plan.payer_keys.add(says.payer_key)
            if (
                says.leg == "out"
                and not (received.attempt_id or "").startswith("pot_")
                and not notice.provider_reference
            ):
                load_plan.sent_amounts.add(says.amount.minor)
            if says.network:
                start, end = matching.span(says, now)
                load_plan.around(says.amount.minor, says.lacks_code, start - matching.SKEW, end + matching.SKEW)
    return load_plan


def apply(unit: UnitOfWork, received: ReceivedNotice) -> NoticeResult:
    notice_id, revision = new_id("ntc"), unit.revision
    payment, payout = _proven(unit, Payment, received), _proven(unit, Payout, received)
    received = payout_states.interpret(unit, received, payout)
    outcome: Outcome = "noted"
    receipt = payee = None
    with unit.step_by(replace(received.actor, notice_id=notice_id)):
        if isinstance(received.notice.says, Dispute):
            received = disputes.follow(unit, received, received.notice.says)
        notice = received.notice
        doubt = notice.doubt or _contradiction(payment, notice.provider_reference)
        if received.rerun and not isinstance(notice.says, Unreadable):
            unit.close_reviews(received.digest, "read")
        match notice.says:
            case Movement() as money:
                outcome, receipt = _apply_movement(unit, received, money, payment, payout, doubt)
                if receipt and (returned := payout_states.known_return(payout, receipt, money)):
                    outcome, receipt = _apply_movement(unit, received, returned, None, payout, None)
                if notice.names_original and receipt and outcome == "booked" and not receipt.reverses_id:
                    unit.enqueue(
                        VERIFY_JOB, str(received.connection_id), notice_id, handle=notice.names_original.handle
                    )
            case Failure() as failure if payment and payment.is_open and not doubt:
                payment_states.end_payment(unit, payment, "failed", failure)
                outcome = "applied"
            case Pending(last_try) if last_try and payment and payment.is_open and not doubt:
                unit.change(payment, failure=last_try.as_json())
            case Failure() | Pending() as news if payout and not doubt:
                outcome = payout_states.apply_status(unit, received, payout, news)
            case Enquiry(reference):
                payee = owners.name_behind(unit, reference)
            case Hint(handle):
                unit.enqueue(VERIFY_JOB, str(received.connection_id), notice_id, handle=handle)
            case Concern(key, summary, amount) if not doubt:
                unit.open_review("concern", key, summary, amount, once=True)
            case Paid():
                unit.open_review(
                    "concern", received.digest, "A result names a payout that is not ours.", None, once=True
                )
            case Unreadable(reason):
                summary = f"A notice was kept but not booked, because {reason}."
                links = {"payment_id": payment and payment.id, "payout_id": payout and payout.id}
                unit.open_review("unreadable", received.digest, summary, None, once=True, **links)
                outcome = "unreadable"
        if payment and payment.provider_reference is None and notice.provider_reference and not doubt:
            # The reply to our request was lost, or this overtook it.
            unit.change(payment, provider_reference=notice.provider_reference)
    subject = payment or payout
    result = NoticeResult(notice_id, outcome, subject_id=subject.id if subject else received.attempt_id, payee=payee)
    if receipt:
        result = replace(
            result, receipt_id=receipt.id, customer_id=receipt.customer_id, order_reference=receipt.order_reference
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
    if money.leg == "fee" and (charged_on := matching.fee_parent(unit, money.keys, money.shortcode)):
        return receipts.add_fee_row(unit, charged_on, money), charged_on

    if (
        payment
        and money.leg == "in"
        and money.fee_minor
        and money.amount.minor - money.fee_minor == payment.amount_minor
    ):
        money = replace(money, surcharge_minor=money.fee_minor)  # Just what we asked for, and the fee on top.
    if payment and payment.code and money.leg == "in" and not (money.payer_key or money.payer_phone):
        money = replace(money, payer_phone=payment.phone, payer_key=payers.key_of(payment.phone))  # Whom we prompted.
    money = owners.as_meant(unit, money)
    owner = owners.owner_of(unit, received, money, payment)
    known = matching.by_key(unit, money)
    if known and doubt:
        return "duplicate", known[0]
    if known and money.network_code and matching.disproves_clerk(unit, known[0], money):
        receipts.take_code_from(unit, known.pop(0))
    if not doubt:
        known = (
            matching.also_by_push(unit, known, money, owner.pushed)
            or matching.named_by_clerk(unit, received.same_as, money)
            or payout_states.by_payout(unit, money, payout)
            or reversals.by_original(unit, money)
        )
    if not (doubt or known or payout):
        match lookalikes.only_fit(unit, received, money, owner) or payout_states.only_fit(unit, received, money):
            case Receipt() as fit:
                known = [fit]
            case Payment() as fit:
                owner = owners.of_payment(unit, fit)
            case Payout() as fit:
                payout = fit
    if len(known) == 1 and top_ups.is_growth(known[0], money):
        top_ups.book(unit, known[0], money)
        _end_payout_and_take_back(unit, received, money, known[0], payout)
        return "booked", known[0]
    if known:
        if received.route == "webhook":
            money = top_ups.as_of_now(known[0], money)
        outcome, receipt = receipts.apply_to_known(unit, known, money, owner)
        if outcome == "duplicate":
            reversals.link(unit, receipt, money)
            _end_payout_and_take_back(unit, received, money, receipt, payout)
        return outcome, receipt

    is_ours = owner.pushed or payout or reversals.original_of(unit, money)
    side = "after" if is_ours else cutover.side_of(unit, received, money)
    if side == "before":
        if received.since is None:  # Against the connection's own start, so this answers any question about that.
            unit.close_reviews(matching.parked_subject(money.key_leg, money.keys[0]), "earlier", "maybe_earlier")
        return "earlier", None
    if side == "either":
        doubt = cutover.doubt_about(doubt)
    if doubt:
        summary = f"{_name(money)} is not booked until it is confirmed. {doubt.summary}"
        unit.open_review(
            doubt.kind,
            matching.parked_subject(money.key_leg, money.keys[0]),
            summary,
            money.amount,
            once=True,
            payment_id=payment and payment.id,
        )
        return "parked", None
    if not payout and (twin := _twin(unit, received, money, owner)):
        called = f"receipt {twin.label}" if isinstance(twin, Receipt) else f"payout {twin.id}"
        matching.park(unit, money, twin, f"{_name(money)} may be the money of {called}, so it waits.", owner)
        return "parked", None

    receipt = receipts.book(unit, received, money)
    reversals.link(unit, receipt, money)
    if money.leg == "in":
        allocation.place(unit, receipt, owner)
        lookalikes.review_pairs(unit, receipt)
    _end_payout_and_take_back(unit, received, money, receipt, payout)
    return "booked", receipt


def _twin(unit: UnitOfWork, received: ReceivedNotice, money: Movement, owner: Owner) -> Receipt | Payout | None:
    if copy := copies.on_another_connection(unit, money):
        return copy
    if money.leg == "reversal":
        return reversals.lookalike(unit, money)
    return lookalikes.waits_for(unit, received, money, owner) or payout_states.lookalike(unit, received, money)


def _end_payout_and_take_back(
    unit: UnitOfWork, received: ReceivedNotice, money: Movement, receipt: Receipt, payout: Payout | None
) -> None:
    """Ends the payout that this money was, and takes back what has been reversed. Safe to repeat."""
    is_anothers = money.stands_alone or received.notice.provider_reference
    if payout is None and not is_anothers:
        payout = payout_states.refund_behind(unit, receipt)
    if payout:
        payout_states.complete(unit, payout, receipt)
    original = unit.find(Receipt, receipt.reverses_id) or receipt
    if original.reversed_minor:
        matching.reconsider_lookalikes(unit, original)  # Its review may close, and a question on it must not be lost.
        reversals.take_back(unit, original)
        payout_states.reverse(unit, original)


def _proven(unit: UnitOfWork, kind: type[A], received: ReceivedNotice) -> A | None:
    """The attempt of ours that the notice's URL, or the provider's own id, names."""
    if attempt := unit.find(kind, received.attempt_id):
        return attempt
    if reference := received.notice.provider_reference:
        return next(iter(unit.filed(kind, (received.connection_id, reference))), None)
    return None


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
    if isinstance(money, Movement) and outcome in ("parked", "unreadable"):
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
