"""What one notice does to the books. Read `_money` from top to bottom."""

from collections.abc import Sequence
from dataclasses import replace
from datetime import datetime
from typing import TypeVar

from pydantic import TypeAdapter

from risiti.books import (
    allocate,
    copies,
    cutover,
    disputes,
    lookalikes,
    outgoing,
    owners,
    payers,
    receipting,
    reversals,
    sameness,
    states,
    top_ups,
)
from risiti.books.arrival import Arrival, Outcome, Verdict
from risiti.books.folio import Folio
from risiti.books.load import Wanted
from risiti.books.model import Payment, Payout, Receipt, StoredNotice, reference_key
from risiti.books.owners import Owner
from risiti.ids import new_id
from risiti.rails.keys import local_references
from risiti.rails.notice import Concern, Dispute, Doubt, Enquiry, Failure, Hint, Movement, Paid, Pending, Unreadable

A = TypeVar("A", Payment, Payout)

VERIFY_JOB = "notice.verify"
MOVEMENT = TypeAdapter(Movement)


def concerns(arrivals: Sequence[Arrival], now: datetime) -> Wanted:
    """Everything that deciding on these notices could touch."""
    wanted = Wanted()
    for arrival in arrivals:
        notice, says = arrival.notice, arrival.notice.says
        wanted.ids.update(filter(None, (arrival.attempt_id, arrival.customer_id, arrival.order_id, arrival.same_as)))
        if notice.provider_reference:
            wanted.provider_references.add(notice.provider_reference)
        if isinstance(says, Unreadable | Paid) or arrival.rerun:
            wanted.locks.add(arrival.digest)
        if isinstance(says, Concern):
            wanted.locks.add(says.key)
        if isinstance(says, Enquiry) and says.account_reference:
            wanted.references.add(reference_key(says.account_reference))
        if isinstance(says, Dispute):
            wanted.keys.update(disputes.keys_of(says))
            wanted.locks.update(disputes.review_subjects(says))
        if isinstance(says, Failure) and says.returned:
            says = says.returned  # It may prove to be that.
        if isinstance(says, Movement | Paid):
            wanted.keys.update(says.keys)
        if isinstance(says, Paid):
            wanted.locks.update(sameness.waiting_as(leg, key) for key in says.keys for leg in ("out", "reversal"))
        if isinstance(says, Movement):
            wanted.references.update(map(reference_key, says.readings))
            wanted.keys.update(says.reverses)
            wanted.locks.update(sameness.waiting_as(says.key_leg, key) for key in says.keys)
            if says.number and (references := local_references(says.keys)):
                wanted.locks.update(references)
                wanted.numbers.add(says.number)
            if says.payer_key:
                wanted.payer_keys.add(says.payer_key)
            if (
                says.leg == "out"
                and not (arrival.attempt_id or "").startswith("pot_")
                and not notice.provider_reference
            ):
                wanted.sent_amounts.add(says.amount.minor)
            if says.network:
                start, end = sameness.span(says, now)
                wanted.around(says.amount.minor, says.lacks_code, start - sameness.SKEW, end + sameness.SKEW)
    return wanted


def hear(folio: Folio, arrival: Arrival) -> Verdict:
    notice_id, revision = new_id("ntc"), folio.revision
    payment, payout = _proven(folio, Payment, arrival), _proven(folio, Payout, arrival)
    arrival = outgoing.spelt_out(folio, arrival, payout)
    outcome: Outcome = "noted"
    receipt = payee = None
    with folio.acting_as(replace(arrival.actor, notice_id=notice_id)):
        if isinstance(arrival.notice.says, Dispute):
            arrival = disputes.follow(folio, arrival, arrival.notice.says)
        notice = arrival.notice
        doubt = notice.doubt or _contradiction(payment, notice.provider_reference)
        if arrival.rerun and not isinstance(notice.says, Unreadable):
            folio.settle_reviews(arrival.digest, "read")
        match notice.says:
            case Movement() as money:
                outcome, receipt = _money(folio, arrival, money, payment, payout, doubt)
                if receipt and (returned := outgoing.known_return(payout, receipt, money)):
                    outcome, receipt = _money(folio, arrival, returned, None, payout, None)
                if notice.names_original and receipt and outcome == "booked" and not receipt.reverses_id:
                    folio.enqueue(
                        VERIFY_JOB, str(arrival.connection_id), notice_id, handle=notice.names_original.handle
                    )
            case Failure() as failure if payment and payment.is_open and not doubt:
                states.end_payment(folio, payment, "failed", failure)
                outcome = "applied"
            case Pending(last_try) if last_try and payment and payment.is_open and not doubt:
                folio.change(payment, failure=last_try.as_json())
            case Failure() | Pending() as news if payout and not doubt:
                outcome = outgoing.hear_without_money(folio, arrival, payout, news)
            case Enquiry(reference):
                payee = owners.name_behind(folio, reference)
            case Hint(handle):
                folio.enqueue(VERIFY_JOB, str(arrival.connection_id), notice_id, handle=handle)
            case Concern(key, summary, amount) if not doubt:
                folio.ask("concern", key, summary, amount, once=True)
            case Paid():
                folio.ask("concern", arrival.digest, "A result names a payout that is not ours.", None, once=True)
            case Unreadable(reason):
                summary = f"A notice was kept but not booked, because {reason}."
                links = {"payment_id": payment and payment.id, "payout_id": payout and payout.id}
                folio.ask("unreadable", arrival.digest, summary, None, once=True, **links)
                outcome = "unreadable"
        if payment and payment.provider_reference is None and notice.provider_reference and not doubt:
            # The reply to our request was lost, or this overtook it.
            folio.change(payment, provider_reference=notice.provider_reference)
    subject = payment or payout
    verdict = Verdict(notice_id, outcome, subject_id=subject.id if subject else arrival.attempt_id, payee=payee)
    if receipt:
        verdict = replace(
            verdict, receipt_id=receipt.id, customer_id=receipt.customer_id, order_reference=receipt.order_reference
        )
    _keep(folio, arrival, verdict, news=folio.revision > revision)
    return verdict


def _money(
    folio: Folio, arrival: Arrival, money: Movement, payment: Payment | None, payout: Payout | None, doubt: Doubt | None
) -> tuple[Outcome, Receipt | None]:
    if money.leg == "fee" and (charged_on := sameness.fee_parent(folio, money.keys, money.shortcode)):
        return receipting.add_fee_row(folio, charged_on, money), charged_on

    if (
        payment
        and money.leg == "in"
        and money.fee_minor
        and money.amount.minor - money.fee_minor == payment.amount_minor
    ):
        money = replace(money, surcharge_minor=money.fee_minor)  # Just what we asked for, and the fee on top.
    if payment and payment.code and money.leg == "in" and not (money.payer_key or money.payer_phone):
        money = replace(money, payer_phone=payment.phone, payer_key=payers.key_of(payment.phone))  # Whom we prompted.
    money = owners.as_meant(folio, money)
    owner = owners.owner_of(folio, arrival, money, payment)
    known = sameness.by_key(folio, money)
    if known and doubt:
        return "duplicate", known[0]
    if known and money.network_code and sameness.disproves_clerk(folio, known[0], money):
        receipting.take_code_from(folio, known.pop(0))
    if not doubt:
        known = (
            sameness.also_by_push(folio, known, money, owner.pushed)
            or sameness.by_word(folio, arrival.same_as, money)
            or outgoing.by_payout(folio, money, payout)
            or reversals.by_original(folio, money)
        )
    if not (doubt or known or payout):
        match lookalikes.only_fit(folio, arrival, money, owner) or outgoing.only_fit(folio, arrival, money):
            case Receipt() as fit:
                known = [fit]
            case Payment() as fit:
                owner = owners.of_payment(folio, fit)
            case Payout() as fit:
                payout = fit
    if len(known) == 1 and top_ups.is_growth(known[0], money):
        top_ups.book(folio, known[0], money)
        _follow_through(folio, arrival, money, known[0], payout)
        return "booked", known[0]
    if known:
        if arrival.route == "webhook":
            money = top_ups.as_of_now(known[0], money)
        outcome, receipt = receipting.hear_again(folio, known, money, owner)
        if outcome == "duplicate":
            reversals.link(folio, receipt, money)
            _follow_through(folio, arrival, money, receipt, payout)
        return outcome, receipt

    is_ours = owner.pushed or payout or reversals.original_of(folio, money)
    side = "after" if is_ours else cutover.side_of(folio, arrival, money)
    if side == "before":
        if arrival.since is None:  # Against the connection's own start, so this answers any question about that.
            folio.settle_reviews(sameness.waiting_as(money.key_leg, money.keys[0]), "earlier", "maybe_earlier")
        return "earlier", None
    if side == "either":
        doubt = cutover.doubt_about(doubt)
    if doubt:
        summary = f"{_name(money)} is not booked until it is confirmed. {doubt.summary}"
        folio.ask(
            doubt.kind,
            sameness.waiting_as(money.key_leg, money.keys[0]),
            summary,
            money.amount,
            once=True,
            payment_id=payment and payment.id,
        )
        return "parked", None
    if not payout and (twin := _twin(folio, arrival, money, owner)):
        called = f"receipt {twin.label}" if isinstance(twin, Receipt) else f"payout {twin.id}"
        sameness.park(folio, money, twin, f"{_name(money)} may be the money of {called}, so it waits.", owner)
        return "parked", None

    receipt = receipting.book(folio, arrival, money)
    reversals.link(folio, receipt, money)
    if money.leg == "in":
        allocate.place(folio, receipt, owner)
        lookalikes.ask_about(folio, receipt)
    _follow_through(folio, arrival, money, receipt, payout)
    return "booked", receipt


def _twin(folio: Folio, arrival: Arrival, money: Movement, owner: Owner) -> Receipt | Payout | None:
    if copy := copies.on_another_connection(folio, money):
        return copy
    if money.leg == "reversal":
        return reversals.lookalike(folio, money)
    return lookalikes.waits_for(folio, arrival, money, owner) or outgoing.lookalike(folio, arrival, money)


def _follow_through(folio: Folio, arrival: Arrival, money: Movement, receipt: Receipt, payout: Payout | None) -> None:
    """Ends the payout that this money was, and takes back what has been reversed. Safe to repeat."""
    is_anothers = money.stands_alone or arrival.notice.provider_reference
    if payout is None and not is_anothers:
        payout = outgoing.refund_behind(folio, receipt)
    if payout:
        outgoing.complete(folio, payout, receipt)
    original = folio.find(Receipt, receipt.reverses_id) or receipt
    if original.reversed_minor:
        sameness.reconsider_lookalikes(folio, original)  # Its review may close, and a question on it must not be lost.
        reversals.take_back(folio, original)
        outgoing.reverse(folio, original)


def _proven(folio: Folio, kind: type[A], arrival: Arrival) -> A | None:
    """The attempt of ours that the notice's URL, or the provider's own id, names."""
    if attempt := folio.find(kind, arrival.attempt_id):
        return attempt
    if reference := arrival.notice.provider_reference:
        return next(iter(folio.filed(kind, (arrival.connection_id, reference))), None)
    return None


def _contradiction(payment: Payment | None, provider_reference: str | None) -> Doubt | None:
    if payment and provider_reference and payment.provider_reference not in (None, provider_reference):
        return Doubt("contradiction", f"It came to the URL of payment {payment.id}, but names another request.")
    return None


def _name(money: Movement) -> str:
    return f"{money.amount} ({money.number})" if money.number else str(money.amount)


def _keep(folio: Folio, arrival: Arrival, verdict: Verdict, *, news: bool) -> None:
    notice, outcome = arrival.notice, verdict.outcome
    money = notice.says.money if isinstance(notice.says, Unreadable) else notice.says
    reading = None
    if isinstance(money, Movement) and outcome in ("parked", "unreadable"):
        reading = {"money": MOVEMENT.dump_python(money, mode="json"), "reference": notice.provider_reference}
    folio.writes.notices.append(
        StoredNotice(
            tenant_id=folio.tenant_id,
            id=verdict.notice_id,
            connection_id=arrival.connection_id,
            route=arrival.route,
            kind=notice.kind,
            topic=arrival.topic,
            attempt_id=arrival.attempt_id,
            body=notice.body,
            reading=reading,
            outcome=outcome,
            receipt_id=verdict.receipt_id,
            subject_id=verdict.subject_id,
            # Pulls overlap, files are imported again and polls repeat: what we asked for is kept once.
            digest=arrival.digest if arrival.route in ("listing", "file", "query") else None,
            news=news,
            actor=arrival.actor.name,
            address=arrival.actor.address,
            created_at=folio.now,
        )
    )
