"""What the MTN MoMo rail relies on without good evidence."""

from risiti.rails.facts import Fact, Seen, Tried, about, every
from risiti.rails.mtn.markets import MARKETS
from risiti.rails.wire import Field


def _results(seen: Seen, tried: Tried | None) -> list[Field]:
    asked = about(tried, seen.calls("/requesttopay/", method="GET"))
    return [each.theirs for each in asked if each.ok]


def _paid(seen: Seen) -> list[Field]:
    return [each for each in _results(seen, seen.payment) if each["status"].text() == "SUCCESSFUL"]


def _one_user_has_both_products(seen: Seen) -> bool | None:
    """A wrong subscription key gets 401 too, but without `error`."""
    if not any(each.ok for each in seen.calls("/collection/token")):
        return None
    return every(each.ok for each in seen.calls("/disbursement/token") if each.ok or each.theirs["error"])


def _unknown_id_is_not_found(seen: Seen) -> bool | None:
    """The check asks about ids that were never used. Any other status may be about our keys or our address."""
    answered = [each for each in seen.calls("/v1_0/", method="GET", step="check") if each.status in (200, 404)]
    asked = [each for each in answered if "/requesttopay/" in each.path or "/transfer/" in each.path]
    return every((each.status, each.theirs["code"].text()) == (404, "RESOURCE_NOT_FOUND") for each in asked)


def _decline_is_failed(seen: Seen) -> bool | None:
    words = (each["status"].text() for each in _results(seen, seen.decline))
    return every(word == "FAILED" for word in words if word not in ("PENDING", "CREATED", "SUCCESSFUL"))


def _callback_has_our_reference(seen: Seen) -> bool | None:
    """Its URL shows which request it is about."""
    return every(
        (each.theirs["externalId"].text() or "").lower() == tried.reference
        for tried in (seen.payment, seen.decline, seen.refund, seen.payout)
        for each in seen.callbacks()
        if tried and each.path.endswith(f"/{tried.id}")
    )


def _id_is_digits(seen: Seen) -> bool | None:
    if not (network := MARKETS[seen.credentials.target_environment].network):  # The sandbox's ids name no real money.
        return None
    return every(network.is_code(each["financialTransactionId"].text()) for each in _paid(seen))


def _takes_decimals(seen: Seen) -> bool | None:
    if not (seen.payment and seen.payment.amount.major % 1):
        return None
    return every(each["amount"].decimal() == seen.payment.amount.major for each in _paid(seen))


FACTS = (
    Fact(
        "one_api_user",
        "One API user has both the Collection and the Disbursement product",
        "The check fails for payouts.",
        _one_user_has_both_products,
    ),
    Fact(
        "separate_accounts",
        "The two products have separate accounts",
        "One shared account is counted twice in the balance.",
    ),
    Fact(
        "unknown_id_not_found",
        "A status call about a request that never arrived gets 404 `RESOURCE_NOT_FOUND`",
        "A payout whose request was lost is not sent again, and goes to review.",
        _unknown_id_is_not_found,
    ),
    Fact(
        "remembers_ids",
        "MTN remembers a UUID for 15 minutes at least",
        "A resend could pay twice, but Risiti resends only after a 404.",
    ),
    Fact(
        "decline_is_failed",
        "A prompt that the payer turns down ends as `FAILED`",
        "A declined payment stays open until it is abandoned.",
        _decline_is_failed,
        harmless=True,
    ),
    Fact(
        "callback_has_external_id",
        "A callback repeats the request's `externalId`",
        "Each callback opens a review as unreadable, and results are found only by asking MTN.",
        _callback_has_our_reference,
    ),
    Fact(
        "transaction_id_shape",
        "A payment's `financialTransactionId` is 6 to 20 digits",
        "A statement's row or a clerk's entry has no key in common with the payment.",
        _id_is_digits,
    ),
    Fact(
        "transaction_id_on_sms",
        "`financialTransactionId` is the id on the payer's SMS",
        "A payment that a clerk enters from the SMS does not match by its code.",
    ),
    Fact(
        "iso_decimals",
        "The connection's country takes its currency's ISO decimals",
        "MTN refuses the amount. If it rounds instead, what it reports is booked.",
        _takes_decimals,
        needs="a sum that has a fraction",
    ),
    Fact("partial_refunds", "A refund can be partial", "The refund fails, and its money is released."),
    Fact(
        "throttled_did_nothing",
        "A 429 means that nothing was done",
        "The payment fails or moves on, and only a callback or a statement finds its money.",
    ),
)
