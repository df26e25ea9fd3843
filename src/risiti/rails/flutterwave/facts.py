"""What the Flutterwave rail relies on without good evidence."""

from collections.abc import Callable
from datetime import UTC

from risiti.rails.exchanges import Exchange
from risiti.rails.facts import Fact, Seen, about, every, is_between, of_whole
from risiti.rails.wire import Field

_PAYOUT_FAILS = "The payout fails, and no money moves."
_STAYS_OPEN = "It stays open, with its sum reserved, and goes to review after 21 days."
_REFUND_NOT_PAID = ("completed", "processing", "pending", "failed")


def _said(call: Exchange) -> str:
    return (call.theirs["message"].text() or "").lower()


def _verified(seen: Seen) -> list[tuple[Exchange, Field]]:
    """The trial's payment, each time that a verify call showed it as paid."""
    calls = about(seen.payment, seen.calls("verify"))
    return [(each, each.theirs["data"]) for each in calls if each.theirs["data"]["status"].text() == "successful"]


def _sends_v3_webhooks(seen: Seen) -> bool | None:
    """Only v4 has a `type` beside its `data`."""
    bodies = [each.theirs for each in about(seen.payment, seen.callbacks())]
    is_known = any(each["event"] or each["event.type"] or each["txRef"] for each in bodies)
    return of_whole(every(not (each["type"] and each["data"]) for each in bodies), saw_it_all=is_known)


def _words_an_unknown_payment(seen: Seen) -> bool | None:
    """The check asks about a reference that was never sent."""
    return every(
        not each.ok and ("not found" in _said(each) or "was found" in _said(each))
        for each in seen.calls("/verify_by_reference", step="check")
        if each.status in (200, 400, 404)
    )


def _tells_utc(seen: Seen) -> bool | None:
    if not (payment := seen.payment):
        return None
    return every(
        is_between(paid["created_at"].time(UTC), payment.started_at, call.at) for call, paid in _verified(seen)
    )


def _gives_the_net(seen: Seen) -> bool | None:
    return every(
        bool(paid["amount_settled"])
        and 0 < paid["amount_settled"].decimal() <= (paid["charged_amount"] or paid["amount"]).decimal()
        for _, paid in _verified(seen)
    )


def _lists_by_reference(seen: Seen) -> bool | None:
    """An empty list counts against it only if the pull's list, which has no such filter, has the payment."""
    if not (payment := seen.payment):
        return None
    lists = [each for each in seen.calls("/transactions", method="GET") if each.path.endswith("/transactions")]
    filtered = [each for each in lists if each.query.get("tx_ref") == payment.reference]
    if any(row["tx_ref"].text() == payment.reference for each in filtered for row in each.theirs["data"].each()):
        return True
    asked_once_paid = any(each.step == "query" and each.status in (200, 400) for each in filtered)
    return False if asked_once_paid and about(payment, (each for each in lists if "tx_ref" not in each.query)) else None


def _takes_days(seen: Seen) -> bool | None:
    lists = [
        [each.ok for each in seen.calls(path, step="pull") if "from" in each.query and (each.ok or each.status == 400)]
        for path in ("/refunds", "/chargebacks")
    ]
    return of_whole(every(ok for answers in lists for ok in answers), saw_it_all=all(lists))


def _rows_name_the_payment(seen: Seen, path: str) -> bool | None:
    """The pull comes before the trial's own refund, so only the account's earlier ones can show it."""
    rows = (row for each in seen.calls(path) if each.ok and "from" in each.query for row in each.theirs["data"].each())
    return every(bool(row["transaction_id"] or row["tx_id"] or row["TransactionId"]) for row in rows)


def _fetched_refunds(seen: Seen) -> list[Field]:
    if not (seen.refund and seen.refund.provider_id):
        return []
    path = f"/refunds/{seen.refund.provider_id.removeprefix('refund-')}"
    return [each.theirs["data"] for each in seen.calls(path) if each.ok]


def _refund_keeps_comments(seen: Seen) -> bool | None:
    ours = seen.refund and seen.refund.reference
    return every((each["comments"] or each["comment"]).text() == ours for each in _fetched_refunds(seen))


def _refund_moves_on(seen: Seen) -> bool | None:
    """One that is still on its way shows nothing, since it may take days."""
    statuses = (each["status"].id().lower() for each in _fetched_refunds(seen))
    ends = (each for each in statuses if each not in _REFUND_NOT_PAID and not each.startswith("pending-"))
    return every(each.startswith("completed-") for each in ends)


def _transfer_takes(seen: Seen, has_it: Callable[[Field], object], *complaints: str) -> bool | None:
    """Flutterwave can accept a transfer and fail it later. A failure counts only if its words are about this."""
    if not any(has_it(each.ours) for each in about(seen.payout, seen.calls("/transfers", method="POST"))):
        return None
    calls = about(seen.payout, seen.calls("/transfers"))
    records = [each.theirs["data"] for each in calls]
    if any(each["status"].text() == "SUCCESSFUL" for each in records):
        return True
    reasons = [_said(each) for each in calls if each.status == 400]
    reasons += [
        (each["complete_message"].text() or "").lower() for each in records if each["status"].text() == "FAILED"
    ]
    return False if any(words in reason for reason in reasons for words in complaints) else None


def _takes_wallet_code(seen: Seen) -> bool | None:
    to_wallet = seen.payout and seen.payout.destination and seen.payout.destination.phone
    return _transfer_takes(seen, lambda _: to_wallet, "bank code", "account_bank", "invalid bank")


FACTS = (
    Fact(
        "v3_webhooks",
        "The account's webhooks are in the v3 format, or the one before it",
        "They book nothing. Payments are found only by polling, and deposits by the hourly pull.",
        _sends_v3_webhooks,
    ),
    Fact(
        "unknown_payment_words",
        'A reference that was never sent is answered with 400 or 404, and "no transaction was found"',
        "The connection check fails.",
        _words_an_unknown_payment,
    ),
    Fact(
        "unpaid_checkout_words",
        "A checkout that nobody has tried to pay is answered as a reference that was never sent is",
        "Each query about an unpaid checkout fails.",
    ),
    Fact(
        "utc_time",
        "A payment's `created_at`, which is its only time, is in UTC unless it names a zone",
        "Receipts bear the wrong time.",
        _tells_utc,
    ),
    Fact(
        "amount_settled",
        "A verified payment has `amount_settled`, which is no more than was charged",
        "The fee is booked without tax and stamp duty, and its settlement shows as short.",
        _gives_the_net,
    ),
    Fact(
        "lists_by_reference",
        "A list of transactions that is asked for by `tx_ref` has that reference's payment",
        "If its webhook is lost, a payment that follows a declined try is found only by the hourly pull.",
        _lists_by_reference,
        harmless=True,
    ),
    Fact(
        "lists_take_days",
        "The lists of refunds and chargebacks do not refuse `from`, `to` and `page`",
        "The pull fails.",
        _takes_days,
    ),
    Fact(
        "refund_rows_name_payment",
        "A listed refund names its transaction",
        "Its row goes to review as unreadable.",
        lambda seen: _rows_name_the_payment(seen, "/refunds"),
    ),
    Fact(
        "chargeback_rows_name_payment",
        "A listed chargeback names its transaction",
        "Its row goes to review as unreadable.",
        lambda seen: _rows_name_the_payment(seen, "/chargebacks"),
    ),
    Fact(
        "refund_keeps_comments",
        "A refund keeps its `comments`, which hold Risiti's reference",
        "A refund whose reply was lost goes to review.",
        _refund_keeps_comments,
    ),
    Fact(
        "refund_moves_on",
        "A refund moves on from `completed`, which only means accepted, to `completed-<channel>`",
        _STAYS_OPEN,
        _refund_moves_on,
    ),
    Fact("failed_refund_mark", "A failed refund shows `meta.disburse_status: failed`", _STAYS_OPEN),
    Fact("returned_transfer_fails", "A returned transfer turns from `SUCCESSFUL` to `FAILED`", "The return is missed."),
    Fact(
        "whole_francs",
        "RWF, XOF and XAF are sent in whole units, as UGX is",
        "The checkout asks for the wrong sum.",
    ),
    Fact(
        "whole_transfers", "Transfers take whole amounts only", "Risiti refuses a payout that Flutterwave would accept."
    ),
    Fact(
        "wallet_codes",
        "The wallet that is paid has the code that Risiti sends: `MTN`, `VODAFONE` or `AIRTELTIGO` in Ghana, `MPS` or "
        "`MPX` in Kenya, or the operator's name in Uganda and Tanzania. Versions of the documents differ",
        _PAYOUT_FAILS,
        _takes_wallet_code,
    ),
    Fact(
        "meta_is_object",
        "A transfer is paid when its `meta` is an object, as in the documents. The SDK sends a list",
        _PAYOUT_FAILS,
        lambda seen: _transfer_takes(seen, lambda sent: sent["meta"], "array", "a list"),
    ),
    Fact(
        "tanzanian_sender",
        "A bank in Tanzania is paid when `meta` has `sender`, `sender_country` and `sender_address`",
        _PAYOUT_FAILS,
        lambda seen: _transfer_takes(seen, lambda sent: sent["meta"]["sender_address"], "sender"),
    ),
    Fact(
        "more_bank_lists",
        "Banks are listed for Rwanda, Malawi and the XOF and XAF countries, as they are for the others",
        "The list gets 502, and the console asks for the codes.",
    ),
    Fact(
        "settlements_take_days",
        "Settlements are listed by `from` and `to`, as the SDK has it",
        "A pull reads more than it needs.",
    ),
    Fact(
        "settlement_deductions",
        "Fees, refunds, chargebacks and stamp duty all come off `gross_amount`. "
        "Which field has the tax on fees is not known",
        "The settlement shows a sum that is not explained.",
    ),
    Fact(
        "top_up_is_a_transfer",
        "A top-up adds its `amount` less its `fee`, and is among the listed transfers",
        "The balance differs by the fee, or by a top-up whose webhook was lost.",
    ),
    Fact(
        "no_other_funding",
        "Nothing else funds the wallet. A conversion between currencies is not read",
        "Both currencies' balances differ by it.",
    ),
    Fact(
        "nin_field",
        "A virtual account's NIN is sent as `nin`",
        "The account is refused. Give a BVN.",
    ),
    Fact(
        "closing_an_account",
        "A virtual account is closed with `POST` and `status: inactive`, as integrators report",
        "Closing is refused.",
    ),
)
