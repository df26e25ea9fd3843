"""What the bank rail relies on without good evidence."""

from dataclasses import dataclass
from datetime import timedelta

from risiti.rails.bank import values
from risiti.rails.bank.document import Document
from risiti.rails.bank.mapping import Posting
from risiti.rails.bank_narrations import as_mpesa_code, find_mpesa_code
from risiti.rails.exchanges import Exchange
from risiti.rails.facts import Fact, Seen, about, every, is_between
from risiti.rails.wire import Field

_FEEDS_WITH_A_CODE = ("kcb_till", "equity_ipn", "coop_ipn", "ncba_paybill")


@dataclass(frozen=True, slots=True)
class _Credit:
    """A notice of the trial's payment, and the mapping's idea of where its fields are."""

    exchange: Exchange
    feed: str
    posting: Posting
    document: Document


def _credits(seen: Seen) -> list[_Credit]:
    found = []
    for exchange in about(seen.payment, seen.callbacks()):
        feed, document = seen.credentials.bank.recognise(exchange.their_body.encode()) or (None, None)
        if feed and feed.posting and document:
            found.append(_Credit(exchange, feed.name, feed.posting, document))
    return found


def _fits_a_feed(seen: Seen) -> bool | None:
    """A feed with no condition takes any body of its format, so the amount must be in its place too."""
    notices = about(seen.payment, seen.callbacks())
    if not all(seen.credentials.bank.recognise(each.their_body.encode()) for each in notices):
        return False
    return every(bool(values.first(each.posting.amount, each.document)) for each in _credits(seen))


def _amount_is_in_shillings(seen: Seen) -> bool | None:
    """The payer types the sum, so any other figure may be their slip."""
    if not (payment := seen.payment):
        return None
    texts = (values.first(each.posting.amount, each.document) for each in _credits(seen))
    sums = [Field(text.replace(",", "")).decimal() for text in texts if text]
    return every(each == payment.amount.major for each in sums if each in (payment.amount.major, payment.amount.minor))


def _reference_is_in_its_place(seen: Seen) -> bool | None:
    if not (code := seen.payment and seen.payment.code):
        return None
    return every(
        code.upper() in map(str.upper, values.readings(each.posting.reference, each.document))
        for each in _credits(seen)
        if code.upper() in each.exchange.their_body.upper()
    )


def _time_has_a_known_format(seen: Seen) -> bool | None:
    return every(
        any(values.time_span(text, each.posting.time_formats)[0] for text in texts)
        for each in _credits(seen)
        if (texts := values.every(each.posting.time, each.document))
    )


def _time_is_nairobis(seen: Seen) -> bool | None:
    """A date alone would fit several zones."""
    return every(
        is_between(start, seen.payment.started_at, each.exchange.at)
        for each in _credits(seen)
        for text in values.every(each.posting.time, each.document)
        for start, end in [values.time_span(text, each.posting.time_formats)]
        if seen.payment and start and (end or start) - start <= timedelta(minutes=1)
    )


def _has_the_mpesa_code(seen: Seen) -> bool | None:
    return every(
        any(map(as_mpesa_code, values.every(each.posting.mpesa_code, each.document)))
        or bool(find_mpesa_code(values.first(each.posting.narration, each.document) or ""))
        for each in _credits(seen)
        if each.feed in _FEEDS_WITH_A_CODE
    )


def _kcb_signs(seen: Seen) -> bool | None:
    """A signature that is refused may as well be checked with the wrong key, so only a missing one counts against."""
    notices = [each.exchange for each in _credits(seen)]
    if any("signature" not in each.their_headers for each in notices):
        return False
    return any(each.ok for each in notices) or None


_OF_EVERY_BANK = (
    Fact(
        "notice_fits_mapping",
        "A notice of a credit has the layout that the preset or the mapping describes",
        "Notices are refused or wait in review as unreadable, until the mapping is put right.",
        _fits_a_feed,
    ),
    Fact(
        "amount_in_shillings",
        "Amounts are in shillings, not cents",
        "Each payment is booked at a hundred times its worth.",
        _amount_is_in_shillings,
    ),
    Fact(
        "reference_in_place",
        "The payer's account reference is where the preset or the mapping looks for it",
        "Payments wait in suspense until someone assigns them.",
        _reference_is_in_its_place,
    ),
    Fact(
        "time_format",
        "A credit's time has one of the mapping's formats",
        "A payment is dated when its notice came.",
        _time_has_a_known_format,
        harmless=True,
    ),
    Fact(
        "nairobi_time",
        "A credit's time has its true offset, or has none and is Nairobi's",
        "Receipts are hours off, so the same money from another source may not be noticed as a lookalike.",
        _time_is_nairobis,
    ),
    Fact(
        "has_mpesa_code",
        "A paybill payment's notice has something in the form of an M-Pesa code where the preset looks for one",
        "The same money from a clerk or another connection has no key in common with it, and waits in review.",
        _has_the_mpesa_code,
        needs="a notice from Equity, Co-op, NCBA's paybill feed or KCB's till feed",
    ),
    Fact(
        "reversal_is_a_debit",
        "A reversal shows as a debit whose narration says so. No bank is known to send a reversal notice",
        "The customer keeps credit for money that went back, until you record the reversal.",
    ),
    Fact(
        "retries",
        "A notice that is not answered is sent again. No bank's schedule is known",
        "A notice that comes while Risiti is down is lost. Import a statement to find it.",
    ),
)
_OF_PRESET = {
    "kcb": (
        Fact(
            "kcb_signs_notices",
            "KCB signs its notice of a credit",
            "Notices get 401, and nothing is booked until you import a statement.",
            _kcb_signs,
        ),
        Fact(
            "kcb_partial_bill",
            "KCB accepts a `PARTIAL` bill of 0.00 in answer to a validation call",
            "Payers are turned away. Ask KCB to switch validation off.",
        ),
    ),
    "equity": (
        Fact(
            "equity_answer", "Equity takes any 200 for an answer", "Its notices are repeated, and each is booked once."
        ),
        Fact(
            "equity_failure_words",
            "A failed payment's status at Equity is `FAIL…`, `DECLINED` or `CANCELLED`",
            "A failed payment waits in review, and is not booked.",
        ),
        Fact(
            "equity_references_repeat",
            "Equity's short `S…` references may repeat on another day, so Risiti tells them apart by their day",
            "A notice and a statement that date one payment differently do not share that key.",
        ),
        Fact(
            "equity_service_charge",
            "Equity's `serviceCharge` is not taken from `amount`, so it is not booked as a fee",
            "The books show more at the bank than arrived.",
        ),
    ),
}
FACTS = (*_OF_EVERY_BANK, *(fact for facts in _OF_PRESET.values() for fact in facts))


def of_preset(preset: str | None) -> tuple[Fact, ...]:
    return (*_OF_EVERY_BANK, *_OF_PRESET.get(preset or "", ()))
