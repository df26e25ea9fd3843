"""What the Airtel Money rail relies on without good evidence."""

from risiti.rails.airtel import codes
from risiti.rails.exchanges import Exchange
from risiti.rails.facts import Fact, Seen, about, every, of_whole
from risiti.rails.networks import AIRTEL
from risiti.rails.wire import Field

_PROMPT_BADLY_SIGNED, _PAYOUT_BADLY_SIGNED = "DP00800001026", "DP00900001016"
_STATUSES = ("TS", "TF", "TE", "TIP", "TI", "TA")


def _code(call: Exchange) -> str | None:
    return (call.theirs["status"]["response_code"] or call.theirs["status"]["result_code"]).text()


def _enquired(seen: Seen) -> list[Field]:
    """What Airtel said of the trial's two prompts."""
    enquiries = seen.calls("/standard/v1/payments/")
    told = (each.theirs["data"]["transaction"] for it in (seen.payment, seen.decline) for each in about(it, enquiries))
    return [each for each in told if each["status"]]


def _unknown_id_is_not_found(seen: Seen) -> bool | None:
    """The check asks about ids that were never used. A refusal of our application says nothing of them."""
    answers = (_code(each) for each in seen.calls("/standard/", method="GET", step="check") if each.ok)
    return every(code in codes.NOT_FOUND for code in answers if code and not codes.definite(code, None))


def _statuses_are_known(seen: Seen) -> bool | None:
    said = {each["status"].text() for each in _enquired(seen)}
    return of_whole(every(each in _STATUSES for each in said), saw_it_all="TS" in said and bool(said & {"TF", "TE"}))


def _money_id_has_a_known_shape(seen: Seen) -> bool | None:
    if any("//openapiuat." in each.url for each in seen.calls()):  # Its ids name no real money.
        return None
    network, paid = AIRTEL[seen.credentials.country], (it for it in _enquired(seen) if it["status"].text() == "TS")
    return every(network.is_code(each["airtel_money_id"].text()) for each in paid)


def _callback_has_our_id(seen: Seen) -> bool | None:
    return every(
        each.theirs["transaction"]["id"].text() == tried.reference
        for tried in filter(None, (seen.payment, seen.decline))
        for each in about(tried, seen.callbacks())
    )


def _v2_payouts_are_taken(seen: Seen) -> bool | None:
    """A refusal of the PIN counts neither way, since it may as well be mistyped."""
    sent = seen.calls("/standard/v2/disbursements", method="POST")
    if any(_code(each) == _PAYOUT_BADLY_SIGNED for each in sent):
        return False
    return any(each.theirs["data"]["transaction"]["status"].text() == "TS" for each in sent) or None


def _signature_is_taken(seen: Seen) -> bool | None:
    signed = seen.calls("/merchant/v2/payments", method="POST")
    if any(_code(each) == _PROMPT_BADLY_SIGNED for each in signed):
        return False
    return any(each.theirs["status"]["success"].value is True for each in signed) or None


FACTS = (
    Fact(
        "decimals",
        "Which countries take decimals. This comes from pawaPay's table",
        "Airtel may round an amount, and the books would not show it.",
    ),
    Fact(
        "unknown_id_not_found",
        "An enquiry about a request that never arrived gets one of three codes for that",
        "A payout whose request was lost is not sent again, and goes to review.",
        _unknown_id_is_not_found,
    ),
    Fact(
        "remembers_ids",
        "Airtel remembers a payout's id for 15 minutes",
        'A resend after "not found" could pay twice.',
    ),
    Fact(
        "status_words",
        "The status of a paid or a declined prompt is `TS`, `TF`, `TE`, `TIP`, `TI` or `TA`",
        "A payment with another status stays open until it is abandoned, even if it was paid.",
        _statuses_are_known,
        needs="both the payment and the decline",
    ),
    Fact(
        "callback_has_our_id",
        "A callback has Risiti's id as `transaction.id`",
        "Each callback opens a review as unreadable, and results are found only by asking Airtel.",
        _callback_has_our_id,
    ),
    Fact(
        "money_id_shape",
        "A payment's `airtel_money_id` is like `MP260314.0915.A12345`, or is 8 to 20 letters and digits",
        "A statement's row or a clerk's entry has no key in common with the payment.",
        _money_id_has_a_known_shape,
    ),
    Fact(
        "turned_away_did_nothing",
        'A 429, or a 404 "no Route matched", did nothing',
        "A payment could fail over while its prompt is on the phone.",
    ),
    Fact(
        "unsigned_v2_payouts",
        "In the connection's country, a v2 payout is paid unsigned, with a PIN under PKCS #1 v1.5",
        "Payouts fail as misconfigured. Countries that have only v3 are not supported.",
        _v2_payouts_are_taken,
    ),
    Fact(
        "signing_key_padding",
        "With `message_signing`, a prompt is accepted whose `x-key` is encrypted under PKCS #1 v1.5",
        "Signed prompts fail as misconfigured.",
        _signature_is_taken,
    ),
    Fact(
        "barred_means_merchant",
        "Code `DP00800001010` is about the merchant's wallet, and not the payer's",
        "A payer's fault raises an alert.",
    ),
    Fact("wrong_pin_locks", "A wrong PIN locks the wallet", "Payouts are halted without need."),
    Fact(
        "same_id_at_pawapay",
        "pawaPay reports the same `airtel_money_id`",
        "A payment that both report is booked twice. They normally collect into different wallets.",
    ),
    Fact("rate_limits", "Airtel allows 60 enquiries a minute", "Queries are turned away, and made again."),
)
