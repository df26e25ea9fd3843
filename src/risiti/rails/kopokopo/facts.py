"""What the Kopo Kopo rail relies on without good evidence."""

from risiti.rails import safaricom
from risiti.rails.facts import Fact, Seen, Tried, about, every, is_between
from risiti.rails.kopokopo.stk import RESULT_CODES
from risiti.rails.wire import Field


def _events(seen: Seen, tried: Tried | None, status: str) -> list[Field]:
    """Of a prompt's results with that status, whether they were sent to us or asked for."""
    reports = about(tried, [*seen.callbacks("stk"), *seen.calls("/incoming_payments/", method="GET")])
    results = (each.theirs["data"]["attributes"] for each in reports)
    return [each["event"] for each in results if each["status"].text() == status]


def _paid(seen: Seen) -> list[Field]:
    return [each["resource"] for each in _events(seen, seen.payment, "Success")]


def _results_are_signed(seen: Seen) -> bool | None:
    """A signature that does not fit shows nothing, since the connection's API key may be mistyped."""
    results = [each for tried in (seen.payment, seen.decline) for each in about(tried, seen.callbacks("stk"))]
    if any("x-kopokopo-signature" not in each.their_headers for each in results):
        return False
    return True if any(each.ok for each in results) else None


def _result_names_the_till(seen: Seen) -> bool | None:
    tills = ((each["till_number"].text() or "").upper().removeprefix("K") for each in _paid(seen))
    return every(till == seen.credentials.account() for till in tills)


def _times_are_true(seen: Seen) -> bool | None:
    if not (payment := seen.payment):
        return None
    times = (each["origination_time"].time(safaricom.NAIROBI) for each in _paid(seen))
    return every(is_between(time, payment.started_at, seen.exchanges[-1].at) for time in times)


def _listing_has_the_prompt(seen: Seen) -> bool | None:
    results = (each.theirs["data"]["attributes"] for each in seen.calls("/polling/", method="GET", step="pull"))
    ready = [each for each in results if each["status"].text() == "Success"]
    if not (ready and (paid := _paid(seen))):
        return None
    listed = (row["resource"]["reference"].text() for each in ready for row in each["transactions"].each())
    return paid[0]["reference"].id() in listed


def _hash_is_of_the_phone(seen: Seen) -> bool | None:
    if not (seen.payment and seen.payment.phone):
        return None
    webhooks = (each.theirs["event"]["resource"] for each in about(seen.payment, seen.callbacks()))
    hashes = (each["hashed_sender_phone"].text() for each in (*webhooks, *_paid(seen)))
    return every(safaricom.is_hash_of(seen.payment.phone, each) for each in hashes if each)


def _knows_the_wording(seen: Seen) -> bool | None:
    said = (str(each["errors"].value).lower() for each in _events(seen, seen.decline, "Failed"))
    return every(any(words in each for words in RESULT_CODES) for each in said)


FACTS = (
    Fact(
        "results_are_signed",
        "A prompt's result is signed as a webhook is, with the API key",
        "Results are refused, and each payment waits for a query.",
        _results_are_signed,
    ),
    Fact(
        "result_names_till",
        "A prompt's result names the till that Risiti sent, with or without its `K`",
        "The payment waits in review.",
        _result_names_the_till,
    ),
    Fact(
        "true_times",
        "`origination_time` has its true offset, or has none and is Nairobi's",
        "Receipts are dated in the wrong zone.",
        _times_are_true,
    ),
    Fact(
        "listing_has_prompts",
        "A listing has a prompt's payment, under the same `reference` as its result",
        "A pull reports the payment as missing, or books it a second time.",
        _listing_has_the_prompt,
    ),
    Fact(
        "decline_wording",
        "A cancelled prompt's error has words that Risiti knows. Only those for low balance and wrong PIN were seen",
        "The payer gets a general sentence.",
        _knows_the_wording,
        harmless=True,
    ),
    Fact(
        "phone_hash",
        "`hashed_sender_phone` is the plain SHA-256 of `2547…`, and so the same for each payment by one payer",
        "A remembered payer whose number is masked may not be recognised.",
        _hash_is_of_the_phone,
        harmless=True,
        needs="a paid prompt whose webhook or result has that field",
    ),
    Fact(
        "reversal_repeats_code",
        "A reversal repeats its payment's code, as in the SDKs' fixtures. "
        "Cards are taken to do the same; no example of one is published",
        "A `stray_reversal` review says that it found no payment to undo.",
    ),
    Fact(
        "listing_shows_reversals",
        "A listing shows a reversed payment as a row with status `Reversed` or `Voided`",
        "A reversal whose webhook was lost is not found.",
    ),
    Fact(
        "listing_has_no_pages",
        'A listing has no pages, and any status but `Success` or `Failed` means "not ready"',
        "Rows are reported as missing, or the pull fails and is tried again.",
    ),
    Fact(
        "subscribing_twice",
        "Subscribing twice does no harm",
        "Webhooks come twice, or the second registration is refused.",
    ),
    Fact(
        "settlements_by_till",
        "Settlements can be subscribed to by till. If that is refused, Risiti subscribes for the company. "
        "A settlement names no till",
        "With several tills, a settlement is booked once, to the connection that hears of it first. "
        "Their balances are then right only in sum.",
    ),
)
