"""What the Monnify rail relies on without good evidence."""

from datetime import timedelta, timezone

from risiti.rails.calls import Response
from risiti.rails.exchanges import Exchange
from risiti.rails.facts import Fact, Seen, about, every, is_between
from risiti.rails.monnify.results import CATCH_ALL, not_found
from risiti.rails.wire import Field

_LAGOS = timezone(timedelta(hours=1))
_DAY_FIRST, _MONTH_FIRST = "%d/%m/%Y %I:%M:%S %p", "%m/%d/%Y %I:%M:%S %p"
_READ_IN_LISTS = {
    "/api/v1/refunds": ("refundReference", "refundStatus", "transactionReference", "refundAmount"),
    "/api/v2/disbursements/single/transactions": ("reference", "status", "amount"),
}


def _events(seen: Seen) -> list[tuple[Exchange, Field]]:
    """Those that say that the trial's payment was paid."""
    came = about(seen.payment, seen.callbacks())
    return [
        (each, each.theirs["eventData"]) for each in came if each.theirs["eventType"].text() == "SUCCESSFUL_TRANSACTION"
    ]


def _answers(seen: Seen) -> list[tuple[Exchange, Field]]:
    """To queries about the trial's payment, once it was paid."""
    asked = about(seen.payment, seen.calls("/transactions/query"))
    return [(each, each.theirs["responseBody"]) for each in asked if each.theirs["responseBody"]["paidOn"]]


def _rows(seen: Seen, path: str) -> list[Field]:
    pages = (each for each in seen.calls(path, method="GET") if each.path.endswith(path))
    return [row for each in pages for row in each.theirs["responseBody"]["content"].each()]


def _signs_with_hmac(seen: Seen) -> bool | None:
    """The key that signs is the one that logged in, so a refusal cannot be put down to a wrong one."""
    signed = (each for each, _ in _events(seen) if "monnify-signature" in each.their_headers)
    return every(each.ok for each in signed if each.ok or each.status == 401)


def _echoes_meta_data(seen: Seen) -> bool | None:
    if not (payment := seen.payment):
        return None
    echoed = (event["metaData"]["risiti_amount"] for _, event in _events(seen))
    return every(bool(each) and each.decimal() == payment.amount.major for each in echoed)


def _tells_lagos_time(seen: Seen) -> bool | None:
    """Whichever of the day and the month comes first, which is another fact."""
    if not (payment := seen.payment):
        return None
    return every(
        any(
            is_between(report["paidOn"].time(_LAGOS, *formats), payment.started_at, exchange.at)
            for formats in ((), (_DAY_FIRST,), (_MONTH_FIRST,))
        )
        for exchange, report in (*_events(seen), *_answers(seen))
    )


def _puts_the_day_first(seen: Seen) -> bool | None:
    """A date such as 03/03 reads the same both ways, and shows nothing."""
    if not (payment := seen.payment):
        return None
    any_zone = timedelta(days=1)
    return every(
        is_between(day_first, payment.started_at - any_zone, exchange.at + any_zone)
        for exchange, answer in _answers(seen)
        if (day_first := answer["paidOn"].time(_LAGOS, _DAY_FIRST)) != answer["paidOn"].time(_LAGOS, _MONTH_FIRST)
    )


def _lists_the_sum_asked(seen: Seen) -> bool | None:
    """Only a payment with a fee on top can show it."""
    if not (payment := seen.payment):
        return None
    if not any(each["totalPayable"].decimal() > payment.amount.major for _, each in (*_events(seen), *_answers(seen))):
        return None
    rows = (row for row in _rows(seen, "/transactions/search") if row["paymentReference"].text() == payment.reference)
    return every(bool(row["amount"]) and row["amount"].decimal() == payment.amount.major for row in rows)


def _lists_with_known_fields(seen: Seen, path: str) -> bool | None:
    """The pull comes before the trial's own refund and payout, so only the account's earlier ones can show it."""
    return every(all(row[name] for name in _READ_IN_LISTS[path]) for row in _rows(seen, path))


def _refuses_an_unknown_account(seen: Seen) -> bool | None:
    """The check asks about an account of zeros. A refusal that does not speak of an account may have another cause."""
    refusals = [each for each in seen.calls("/account/validate", step="check") if not each.ok]
    return every(
        each.status in (400, 404) and each.theirs["responseCode"].text() == CATCH_ALL
        for each in refusals
        if "account" in (each.theirs["responseMessage"].text() or "").lower() and each.status not in (401, 403)
    )


def _words_an_unknown_transfer(seen: Seen) -> bool | None:
    """The check asks about a reference that was never sent. Any other code is about the account's set-up."""
    return every(
        not_found(Response(each.status, each.their_headers, b"", each.theirs))
        for each in seen.calls("/single/summary", step="check")
        if each.status < 500 and each.theirs["responseCode"].text() in ("0", CATCH_ALL, "D02")
        if each.status not in (401, 403, 422, 429)
    )


FACTS = (
    Fact(
        "hmac_signature",
        "`monnify-signature` is an HMAC of the body. Some of Monnify's pages describe a plain hash, "
        "and its sandbox signs nothing",
        "Every webhook gets 401. Payments are found only by polling, and deposits by the hourly pull.",
        _signs_with_hmac,
    ),
    Fact(
        "meta_data_echoed",
        "Webhooks echo `metaData`, in which Risiti sends the sum asked",
        "When a payer who bears the fee sends another sum than was due, the fee counts as their money.",
        _echoes_meta_data,
    ),
    Fact(
        "fee_is_the_gap",
        "The fee is `amountPaid` less `settlementAmount`",
        "With split settlement, the sub-accounts' share is booked as a fee.",
    ),
    Fact(
        "lagos_time",
        "A payment's `paidOn` has its true offset, or has none and is Lagos time",
        "Receipts bear the wrong time.",
        _tells_lagos_time,
    ),
    Fact(
        "day_first",
        "A query's `paidOn` has the day before the month",
        "A receipt that a query or a pull found bears the wrong date.",
        _puts_the_day_first,
    ),
    Fact(
        "lists_by_start",
        "The listing filters on the time at which a payment began",
        "Nothing is lost: pulls only read more than they need.",
        harmless=True,
    ),
    Fact(
        "listed_sum_is_asked",
        "A listed payment's `amount` leaves out a fee that the payer bears",
        "A pull credits the payer with that fee.",
        _lists_the_sum_asked,
        needs="an account on which the payer bears the fee",
    ),
    Fact(
        "listed_refund_fields",
        "A listed refund has the fields that Risiti reads. No sample of the list was found",
        "Its row goes to review as unreadable.",
        lambda seen: _lists_with_known_fields(seen, "/api/v1/refunds"),
    ),
    Fact(
        "listed_transfer_fields",
        "A listed transfer has the fields that Risiti reads. No sample of the list was found",
        "Its row goes to review as unreadable.",
        lambda seen: _lists_with_known_fields(seen, "/api/v2/disbursements/single/transactions"),
    ),
    Fact(
        "unknown_account_status",
        "A name enquiry answers an unknown account with 400 or 404, and the code `99`",
        "The connection check fails, and shows Monnify's answer.",
        _refuses_an_unknown_account,
    ),
    Fact(
        "unknown_transfer_words",
        'A look-up answers an unknown transfer with `D02`, or with "could not find disbursement"',
        "The connection check fails. A transfer that never reached Monnify is not sent again, and goes to review.",
        _words_an_unknown_transfer,
    ),
    Fact(
        "reversed_is_whole",
        "`REVERSED` on a payment means that all of it went back. No chargeback event is published",
        "A chargeback shows only as a short settlement.",
    ),
    Fact(
        "resend_otp",
        "`single/resend-otp` sends a transfer's password again. Its form comes from client libraries",
        "The call gets 502. The payout can still be cancelled.",
    ),
    Fact("returned_fee_kept", "A returned transfer's fee is kept by Monnify", "Fees are overstated by that fee."),
    Fact(
        "settlement_detail",
        "`settlement-detail` gives the whole settlement under `beneficiaries[].settlementInformation`. "
        "The field names come from a client library",
        "A lost webhook is not recovered, and its payments show as overdue. "
        "If the amount is one payment's, the settlement shows as short.",
    ),
    Fact(
        "settlement_destination",
        "A settlement that goes on to the bank names the bank's account, and one that stays names the wallet",
        "The balance differs by it.",
    ),
    Fact(
        "top_up_marks",
        "A top-up's statement row has `MFY_WTP_` in its reference, or a narration that starts with `MFY-WT/`, "
        "as in the one published webhook",
        "The top-up is not booked, and shows as a difference in the balance. "
        "So do the fees for identity checks, which are not read.",
    ),
    Fact(
        "query_names_the_account",
        "A queried deposit has `product.reference`, as its webhook does",
        "A deposit that only a pull finds goes to suspense.",
    ),
)
