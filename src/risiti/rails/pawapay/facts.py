"""What the pawaPay rail relies on without good evidence."""

from datetime import UTC

from risiti.rails.exchanges import Exchange
from risiti.rails.facts import Fact, Seen, about, every, is_between
from risiti.rails.pawapay.operators import OPERATORS
from risiti.rails.pawapay.records import REFUND_OF


def _paid(seen: Seen) -> list[Exchange]:
    asked = about(seen.payment, seen.calls("/v2/deposits/", method="GET"))
    return [each for each in asked if each.theirs["data"]["status"].text() == "COMPLETED"]


def _amount_is_the_sum_asked(seen: Seen) -> bool | None:
    if not (payment := seen.payment):
        return None
    return every(each.theirs["data"]["amount"].decimal() == payment.amount.major for each in _paid(seen))


def _created_is_utc(seen: Seen) -> bool | None:
    if not (payment := seen.payment):
        return None
    return every(is_between(it.theirs["data"]["created"].time(UTC), payment.started_at, it.at) for it in _paid(seen))


def _code_has_a_known_shape(seen: Seen) -> bool | None:
    # pawaPay's sandbox gives labels and UUIDs in place of an operator's codes.
    records = [each.theirs["data"] for each in _paid(seen) if "//api.sandbox." not in each.url]
    return every(
        operator.network.is_code(record["providerTransactionId"].text())
        for record in records
        if (operator := OPERATORS.get(record["payer"]["accountDetails"]["provider"].text() or ""))
    )


def _callback_is_the_bare_record(seen: Seen) -> bool | None:
    return every(
        (each.theirs["depositId"].text() or "").lower() == tried.reference
        for tried in filter(None, (seen.payment, seen.decline))
        for each in about(tried, seen.callbacks())
        if not about(seen.refund, [each])  # A refund's metadata names its deposit.
    )


def _refund_keeps_its_metadata(seen: Seen) -> bool | None:
    if not (payment := seen.payment):
        return None
    records = [each.theirs["data"] for each in about(seen.refund, seen.calls("/v2/refunds/", method="GET"))]
    return every(each["metadata"][REFUND_OF].text() == payment.reference for each in records if each)


FACTS = (
    Fact(
        "amount_as_asked",
        "A completed deposit's `amount` is the sum asked, in major units, with no fee added or taken off",
        "Payments are booked at another sum, and are held or leave a surplus.",
        _amount_is_the_sum_asked,
    ),
    Fact(
        "created_in_utc",
        "`created` is an ISO 8601 time, in UTC unless it names a zone",
        "Receipts have the wrong time, and some fall on the wrong day in reports.",
        _created_is_utc,
    ),
    Fact(
        "callback_is_bare_record",
        "A callback has `depositId` at its top level",
        "Each callback opens a review as unreadable, and results are found only by asking pawaPay.",
        _callback_is_the_bare_record,
    ),
    Fact(
        "operators_own_code",
        "`providerTransactionId` is the operator's own code, as on the payer's SMS",
        "A clerk's entry and pawaPay's report of one payment have no key in common.",
    ),
    Fact(
        "operator_code_shape",
        "That code has its network's shape. Outside M-Pesa, MTN and Airtel, almost any 6 to 24 characters pass for one",
        "The code is shown on the receipt, but a clerk's entry is not matched by it.",
        _code_has_a_known_shape,
    ),
    Fact(
        "remembers_ids",
        "pawaPay remembers an id for 15 minutes at least",
        "A resend could pay twice, but Risiti resends only after `NOT_FOUND`.",
    ),
    Fact(
        "refund_keeps_metadata",
        "A refund's status returns its metadata, which names its deposit",
        "The refund is booked by polling, and its callback can open a review.",
        _refund_keeps_its_metadata,
        harmless=True,
    ),
    Fact(
        "statement_layout",
        "A statement has Risiti's id as `Transaction ID`. No real file was seen",
        "The statement needs another mapping, or its rows do not match their receipts.",
    ),
    Fact("rate_limits", "pawaPay allows 300 status calls a minute", "Queries are turned away, and made again."),
)
