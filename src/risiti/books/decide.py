"""What one notice does to the books. Read `_money` from top to bottom."""

from collections.abc import Sequence
from dataclasses import replace
from datetime import datetime

from pydantic import TypeAdapter

from risiti.books import allocate, owners, receipting, sameness, states
from risiti.books.arrival import Arrival, Outcome, Verdict
from risiti.books.folio import Folio
from risiti.books.load import Wanted
from risiti.books.model import Payment, Receipt, StoredNotice, reference_key
from risiti.ids import new_id
from risiti.rails.notice import Concern, Doubt, Enquiry, Failure, Hint, Movement, Pending, Unreadable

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
        if isinstance(says, Unreadable) or arrival.rerun:
            wanted.locks.add(arrival.digest)
        if isinstance(says, Concern):
            wanted.locks.add(says.key)
        if isinstance(says, Movement | Enquiry) and says.account_reference:
            wanted.references.add(reference_key(says.account_reference))
        if isinstance(says, Movement):
            wanted.keys.update(says.keys)
            if says.payer_key:
                wanted.payer_keys.add(says.payer_key)
            if says.network:
                start, end = sameness.span(says, now)
                wanted.around(says.amount.minor, says.lacks_code, start - sameness.SKEW, end + sameness.SKEW)
    return wanted


def hear(folio: Folio, arrival: Arrival) -> Verdict:
    notice, notice_id = arrival.notice, new_id("ntc")
    payment = _proven_payment(folio, arrival)
    doubt = notice.doubt or _contradiction(payment, notice.provider_reference)
    outcome: Outcome = "noted"
    receipt = payee = None
    revision = folio.revision
    with folio.acting_as(replace(arrival.actor, notice_id=notice_id)):
        if arrival.rerun and not isinstance(notice.says, Unreadable):
            folio.settle_reviews(arrival.digest, "read")
        match notice.says:
            case Movement() as money:
                outcome, receipt = _money(folio, arrival, money, payment, doubt)
            case Failure() as failure if payment and payment.is_open and not doubt:
                states.end_payment(folio, payment, "failed", failure)
                outcome = "applied"
            case Pending(last_try) if last_try and payment and payment.is_open and not doubt:
                folio.change(payment, failure=last_try.as_json())
            case Enquiry(reference):
                payee = owners.name_behind(folio, reference)
            case Hint(handle):
                folio.enqueue(VERIFY_JOB, str(arrival.connection_id), notice_id, handle=handle)
            case Concern(key, summary, amount) if not doubt:
                folio.ask("concern", key, summary, amount, once=True)
            case Unreadable(reason):
                summary = f"A notice was kept but not booked, because {reason}."
                folio.ask("unreadable", arrival.digest, summary, None, once=True, payment_id=payment and payment.id)
                outcome = "unreadable"
        if payment and payment.provider_reference is None and notice.provider_reference and not doubt:
            # The reply to our request was lost, or this overtook it.
            folio.change(payment, provider_reference=notice.provider_reference)
    _keep(folio, arrival, notice_id, outcome, receipt, payment, news=folio.revision > revision)
    return Verdict(notice_id, outcome, receipt.id if receipt else None, payment.id if payment else None, payee)


def _money(
    folio: Folio, arrival: Arrival, money: Movement, payment: Payment | None, doubt: Doubt | None
) -> tuple[Outcome, Receipt | None]:
    if money.leg == "fee" and (charged_on := sameness.fee_parent(folio, money.keys, money.shortcode)):
        return receipting.add_fee_row(folio, charged_on, money), charged_on

    owner = owners.owner_of(folio, arrival, money, payment)
    known = sameness.by_key(folio, money)
    if known and doubt:
        return "duplicate", known[0]
    if not known and not doubt:
        known = sameness.by_word(folio, arrival.same_as, money) or sameness.by_push(folio, money, owner.pushed)
    if known:
        return receipting.hear_again(folio, known, money, owner)

    if owner.pushed is None and _is_before_the_books(folio, arrival, money):
        return "earlier", None
    links = {"payment_id": payment and payment.id}
    if doubt:
        summary = f"{_name(money)} is not credited until it is confirmed. {doubt.summary}"
        folio.ask(doubt.kind, money.keys[0], summary, money.amount, once=True, **links)
        return "parked", None
    if not arrival.distinct and (twin := sameness.lookalike(folio, money)):
        summary = f"{_name(money)} may be the money that receipt {twin.label} already holds, so it is not credited."
        sameness.park(folio, money, twin, summary, **links)
        return "parked", None

    receipt = receipting.book(folio, arrival, money)
    if money.leg == "in":
        allocate.place(folio, receipt, owner)
    return "booked", receipt


def _proven_payment(folio: Folio, arrival: Arrival) -> Payment | None:
    if payment := folio.find(Payment, arrival.attempt_id):
        return payment
    if reference := arrival.notice.provider_reference:
        return next(iter(folio.filed(Payment, (arrival.connection_id, reference))), None)
    return None


def _contradiction(payment: Payment | None, provider_reference: str | None) -> Doubt | None:
    if payment and provider_reference and payment.provider_reference not in (None, provider_reference):
        return Doubt("contradiction", f"It came to the URL of payment {payment.id}, but names another request.")
    return None


def _is_before_the_books(folio: Folio, arrival: Arrival, money: Movement) -> bool:
    terms = folio.terms.get(arrival.connection_id or "")
    start = arrival.since or (terms and terms.books_from)
    if terms and not start and arrival.route not in ("webhook", "staff"):
        start = terms.created_at
    return bool(start and sameness.span(money, folio.now)[1] <= start)


def _name(money: Movement) -> str:
    return f"{money.amount} ({money.number})" if money.number else str(money.amount)


def _keep(
    folio: Folio,
    arrival: Arrival,
    id: str,
    outcome: Outcome,
    receipt: Receipt | None,
    payment: Payment | None,
    news: bool,
) -> None:
    notice = arrival.notice
    money = notice.says.money if isinstance(notice.says, Unreadable) else notice.says
    reading = None
    if isinstance(money, Movement) and (outcome in ("parked", "unreadable") or (outcome == "earlier" and notice.asked)):
        reading = {"money": MOVEMENT.dump_python(money, mode="json"), "reference": notice.provider_reference}
    folio.writes.notices.append(
        StoredNotice(
            tenant_id=folio.tenant_id,
            id=id,
            connection_id=arrival.connection_id,
            route=arrival.route,
            kind=notice.kind,
            topic=arrival.topic,
            attempt_id=arrival.attempt_id,
            body=notice.body,
            reading=reading,
            outcome=outcome,
            receipt_id=receipt.id if receipt else None,
            subject_id=payment.id if payment else arrival.attempt_id,
            # Pulls overlap, files are imported again and polls repeat: what we asked for is kept once.
            digest=arrival.digest if arrival.route in ("listing", "file", "query") else None,
            news=news,
            actor=arrival.actor.name,
            address=arrival.actor.address,
            created_at=folio.now,
        )
    )
