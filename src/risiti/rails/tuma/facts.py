"""What the Tuma rail relies on. Tuma's own document could not be read, so nothing here has good evidence."""

import re

from risiti.rails import safaricom
from risiti.rails.exchanges import Exchange
from risiti.rails.facts import Fact, Seen, Tried, about, every, is_between, of_whole
from risiti.rails.notice import Failure
from risiti.rails.safaricom_prompts import prompt_result


def _reports(seen: Seen, tried: Tried | None) -> list[Exchange]:
    """They are known by the URL that they came to, which is the prompt's own."""
    return [each for each in about(tried, seen.callbacks("stk")) if each.theirs["status"].text() != "pending"]


def _all_reports(seen: Seen) -> list[tuple[Tried, Exchange]]:
    return [(tried, each) for tried in (seen.payment, seen.decline) if tried for each in _reports(seen, tried)]


def _signs_of_payment(callback: Exchange) -> tuple[bool, bool, bool]:
    body = callback.theirs
    status = (body["status"].text() or "").lower()
    return status == "completed", body["result_code"].text() == "0", bool(body["mpesa_receipt_number"])


def _signs_agree(seen: Seen) -> bool | None:
    signs = [set(_signs_of_payment(each)) for _, each in _all_reports(seen)]
    return of_whole(every(len(each) == 1 for each in signs), saw_it_all={True} in signs and {False} in signs)


def _amount_is_in_shillings(seen: Seen) -> bool | None:
    paid = ((tried, each.theirs["amount"]) for tried, each in _all_reports(seen) if any(_signs_of_payment(each)))
    return every(bool(amount) and amount.decimal() == tried.amount.major for tried, amount in paid)


def _receipt_is_an_mpesa_code(seen: Seen) -> bool | None:
    receipts = (each.theirs["mpesa_receipt_number"].text() for each in _reports(seen, seen.payment))
    return every(bool(re.fullmatch(r"[A-Z][A-Z0-9]{9}", each)) for each in receipts if each)


def _callback_has_the_replys_id(seen: Seen) -> bool | None:
    return every(
        bool(callback.theirs["checkout_request_id"])
        and callback.theirs["checkout_request_id"].text() == push.theirs["data"]["checkout_request_id"].text()
        for tried, callback in _all_reports(seen)
        for push in about(tried, seen.calls("/payment/stk-push"))
        if push.ok
    )


def _times_are_nairobis(seen: Seen) -> bool | None:
    return every(
        is_between(each.theirs["timestamp"].time(safaricom.NAIROBI), tried.started_at, each.at)
        for tried, each in _all_reports(seen)
        if each.theirs["timestamp"]
    )


def _codes_are_mpesas(seen: Seen) -> bool | None:
    declines = (each for each in _reports(seen, seen.decline) if not all(_signs_of_payment(each)))
    meanings = (prompt_result(each.theirs["result_code"].text() or "", None) for each in declines)
    return every(isinstance(each, Failure) for each in meanings)


def _nothing_is_signed(seen: Seen) -> bool | None:
    return every(not re.search("signature|hmac", " ".join(each.their_headers)) for _, each in _all_reports(seen))


FACTS = (
    Fact(
        "signs_of_payment",
        "A paid prompt's callback has the status `completed`, the code 0 and a receipt. "
        "A declined one's has none of them",
        "Payments or declines wait in review for a clerk.",
        _signs_agree,
        needs="both the payment and the decline",
    ),
    Fact(
        "amount_in_shillings",
        "A paid prompt's callback has its `amount`, in shillings",
        "The payment is held for the wrong amount, or waits in review.",
        _amount_is_in_shillings,
    ),
    Fact(
        "receipt_form",
        "`mpesa_receipt_number` has the form of an M-Pesa code, and is not an id of Tuma's own",
        "The bank's notice of the same money is not matched by its code, and may be booked again.",
        _receipt_is_an_mpesa_code,
    ),
    Fact(
        "callback_id",
        "A callback has the `checkout_request_id` that the reply to its push had",
        "The callback does not complete its payment, and waits in review.",
        _callback_has_the_replys_id,
    ),
    Fact(
        "nairobi_times",
        "`timestamp` has its true offset, or has none and is Nairobi's",
        "Receipts are dated in the wrong zone.",
        _times_are_nairobis,
    ),
    Fact(
        "mpesa_result_codes",
        "A declined prompt's result code is one of M-Pesa's",
        "The payer gets a general sentence, or the wrong one.",
        _codes_are_mpesas,
        harmless=True,
    ),
    Fact(
        "unsigned_callbacks",
        "Callbacks have no header that is named as a signature",
        "Risiti leaves it unchecked, and the secret in the URL stays the only proof.",
        _nothing_is_signed,
        harmless=True,
    ),
    Fact(
        "no_sandbox_or_query",
        "There is no sandbox and no status query",
        "Risiti uses neither, so it misses a way to test, or to recover a lost callback.",
    ),
    Fact("token_life", "A token lasts an hour, or its end is answered with 401", "Prompts fail for up to an hour."),
    Fact(
        "bank_shows_code",
        "The bank shows the same M-Pesa code. Which account reference it shows is not known",
        "A payment that both report waits in review as a lookalike, or is booked twice if the bank shows another code.",
    ),
)
