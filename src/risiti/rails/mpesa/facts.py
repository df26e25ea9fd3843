"""What the M-Pesa rail relies on without good evidence."""

from risiti.rails import safaricom
from risiti.rails.exchanges import Exchange
from risiti.rails.facts import Fact, Seen, about, every, is_between, of_whole
from risiti.rails.mpesa import initiator
from risiti.rails.mpesa.credentials import MpesaCredentials
from risiti.rails.mpesa.daraja import SANDBOX
from risiti.rails.mpesa.stk import TIME
from risiti.rails.wire import Field

_TIMES = ("TransactionDate", "TransTime", "TransCompletedTime", "TransactionCompletedDateTime")


def _values(callback: Exchange) -> Field:
    """A callback's named values, in whichever of Daraja's three shapes it has them."""
    body = callback.theirs
    if prompt := body["Body"]["stkCallback"]:
        return prompt["CallbackMetadata"]["Item"].pairs("Name", "Value")
    return body["Result"]["ResultParameters"]["ResultParameter"].pairs("Key", "Value") if body["Result"] else body


def _paid_prompts(seen: Seen) -> list[Field]:
    return [each for each in map(_values, about(seen.payment, seen.callbacks("stk"))) if each["MpesaReceiptNumber"]]


def _confirmations(seen: Seen) -> list[Field]:
    return [each.theirs for each in about(seen.payment, seen.callbacks("confirm"))]


def _pulls(seen: Seen) -> list[Exchange]:
    return [each for each in seen.calls("/pulltransactions/v1/query", step="pull") if each.ok]


def _pulled(seen: Seen) -> list[Field]:
    """The payment's rows, known by its code or by its account reference."""
    marks = {mark.upper() for mark in seen.payment.marks} if seen.payment else set()
    rows = (row for each in _pulls(seen) for page in each.theirs["Response"].each() for row in page.each())
    return [row for row in rows if marks & {_upper(row["transactionId"]), _upper(row["billreference"])}]


def _upper(field: Field) -> str:
    return (field.text() or "").upper()


def _times_are_nairobis(seen: Seen) -> bool | None:
    return every(
        is_between(written.time(safaricom.NAIROBI, TIME, "%d.%m.%Y %H:%M:%S"), tried.started_at, callback.at)
        for tried in filter(None, (seen.payment, seen.refund, seen.payout))
        for callback in about(tried, seen.callbacks())
        for name in _TIMES
        if (written := _values(callback)[name])
    )


def _pull_times_fit(seen: Seen) -> bool | None:
    if not (payment := seen.payment):
        return None
    findings = []
    for written in (row["trxDate"] for row in _pulled(seen)):
        readings = (written, Field(str(written.value).removesuffix("Z")))
        times = (each.time(safaricom.NAIROBI) for each in readings)
        findings.append(any(is_between(time, payment.started_at, _pulls(seen)[-1].at) for time in times))
    return every(findings)


def _one_code_by_every_route(seen: Seen) -> bool | None:
    routes = (
        [_upper(each["MpesaReceiptNumber"]) for each in _paid_prompts(seen)],
        [_upper(each["TransID"]) for each in _confirmations(seen)],
        [_upper(each["transactionId"]) for each in _pulled(seen)],
    )
    agree = len({code for codes in routes for code in codes}) == 1 if sum(map(bool, routes)) > 1 else None
    return of_whole(agree, saw_it_all=all(routes))


def _callback_has_the_phone(seen: Seen) -> bool | None:
    prompted = seen.payment and seen.payment.phone
    return every(f"+{each['PhoneNumber'].text()}" == prompted for each in _paid_prompts(seen))


def _hash_is_of_the_phone(seen: Seen) -> bool | None:
    if not (seen.payment and seen.payment.phone):
        return None
    written = (each["MSISDN"].text() or "" for each in _confirmations(seen))
    return every(safaricom.is_hash_of(seen.payment.phone, each) for each in written if len(each) == 64)


def _reference_comes_back(seen: Seen) -> bool | None:
    if not (seen.payment and seen.payment.phone):  # A person typed it, so it says nothing about prompts.
        return None
    return every(_upper(each["BillRefNumber"]) == str(seen.payment.code).upper() for each in _confirmations(seen))


def _confirmation_names_us(seen: Seen) -> bool | None:
    return every(seen.credentials.is_ours(each["BusinessShortCode"].text()) for each in _confirmations(seen))


def _pull_lists_the_store(seen: Seen) -> bool | None:
    if _pulled(seen):
        return True
    # Pull is also empty in Daraja's sandbox, and for a shortcode that was never registered for it.
    pulls = [each for each in _pulls(seen) if not each.url.startswith(SANDBOX)]
    return False if pulls and _paid_prompts(seen) and seen.credentials.nominated_number else None


def _b2c_bears_our_id(seen: Seen) -> bool | None:
    sent = [each for each in about(seen.payout, seen.calls("/b2c/v3/")) if each.ok]
    results = [each.theirs["Result"] for each in about(seen.payout, seen.callbacks("b2c"))]
    if not sent or not results:
        return None
    ours = sent[0].ours["OriginatorConversationID"].text()
    return every(each["OriginatorConversationID"].text() == ours for each in (sent[0].theirs, *results))


def _till_takes_the_type(seen: Seen) -> bool | None:
    """A result of `SFC_IC0003` shows nothing, since a mistyped till gets it too."""
    sent = [each for each in seen.calls("/b2b/") if each.ours["CommandID"].text() == "BusinessBuyGoods"]
    if any("IDENTIFIERTYPE" in _upper(each.theirs["errorMessage"]) for each in sent):
        return False
    codes = [each.theirs["Result"]["ResultCode"].text() for each in about(seen.payout, seen.callbacks("b2b"))]
    return True if sent and "0" in codes else None


_OF_EVERY_SHORTCODE = (
    Fact(
        "nairobi_times",
        "Times without a zone are Nairobi's, as logged payloads show",
        "Receipts are dated in the wrong zone.",
        _times_are_nairobis,
    ),
    Fact(
        "pull_times",
        "A time in Pull has its true offset, or ends in `Z` and is either UTC or Nairobi's",
        "A payment that only a pull finds is dated wrongly, and may not be joined to its prompt.",
        _pull_times_fit,
    ),
    Fact(
        "deposit_wording",
        'A deposit from the bank has "Deposit of Funds" in its details',
        "The row goes to review, and is not booked.",
    ),
)
_OF_PROMPTS = (
    Fact(
        "one_code",
        "A prompt's callback, its confirmation and its row in Pull have the same M-Pesa code",
        "One payment is booked twice.",
        _one_code_by_every_route,
        needs="to hear of its payment in all three ways",
    ),
    Fact(
        "callback_phone",
        "A prompt's callback has the payer's whole number. Some say that Safaricom now masks it",
        "The receipt may show a masked number, and its payer is not remembered.",
        _callback_has_the_phone,
        harmless=True,
    ),
)
_OF_V1 = (
    Fact(
        "phone_hash",
        "With `c2b_version` `v1`, a payer's hash is the plain SHA-256 of `2547…`",
        "A payer who is known by number is not recognised by hash, so more money waits in suspense.",
        _hash_is_of_the_phone,
        harmless=True,
        needs="a paid prompt, and its confirmation at URLs that were registered under `v1`",
    ),
)
_OF_PAYBILL_PROMPTS = (
    Fact(
        "reference_comes_back",
        "A prompt's account reference comes back as `BillRefNumber`",
        "A payment known only by query completes, and its confirmation goes to review.",
        _reference_comes_back,
    ),
)
_OF_TILLS = (
    Fact(
        "sweep_names_till",
        "A sweep names the till as its payer, or names no account",
        "The sweep is booked as a payment with no known owner.",
    ),
    Fact(
        "confirmation_names_store",
        "A till's confirmation names its store, or else the till or the head office",
        "Payments to the till wait in review. The review names the number to set as `store_number`.",
        _confirmation_names_us,
    ),
    Fact(
        "pull_lists_store",
        "Pull lists a store's payments under the store's number. Daraja has been seen to answer \"no records\" there",
        "Lost confirmations are found only by look-ups and statements. A review says that the answers are empty.",
        _pull_lists_the_store,
    ),
)
_OF_INITIATORS = (
    Fact(
        "b2c_bears_our_id",
        "B2C v3 gives Risiti's id for a payout in its reply and its result",
        "A payout whose reply was lost cannot be asked about, and a resend may pay twice.",
        _b2c_bears_our_id,
        needs="a payout to a phone",
    ),
    Fact(
        "b2c_remembers_id",
        "B2C v3 files a payout under that id, and remembers it for at least 15 minutes",
        "A resend pays twice.",
    ),
    Fact(
        "till_receiver_type",
        "B2B to a till takes the connection's `till_receiver_type`. "
        "Working integrations send `2`, the default. The portal and mpesakit say `4`",
        "The payout is refused, or fails with `SFC_IC0003`. Set `till_receiver_type` to the other value.",
        _till_takes_the_type,
        needs="a payout to a till",
    ),
    Fact(
        "status_by_originator_id",
        "Transaction Status finds B2B, B2C v1 and reversals by Daraja's originator id",
        "A payout whose result is lost waits for a statement or a person.",
    ),
    Fact(
        "reversed_not_completed",
        "Transaction Status does not call a reversed payment `Completed`",
        "A look-up books it, until a statement brings the reversal.",
    ),
    Fact(
        "balance_columns",
        "Account Balance gives each account's current figure first and its available one second, as SDKs read it",
        "The balance is off by any reserved or uncleared money.",
    ),
)
_OF_BILL_MANAGER = (
    Fact(
        "bill_manager_as_documented",
        "Bill Manager is as its documentation says, and its 409 to a retry means that the first try arrived",
        "Opting in fails, or a bill shows `sent` and was not.",
    ),
    Fact(
        "bill_period_is_text",
        "A bill's `period` may be any text. The portal's example is like `August 2021`, and mpesakit takes no other",
        "A bill that has a period of your own wording fails.",
    ),
    Fact(
        "acknowledgement_closes_bill",
        "Acknowledging a payment under the customer's account number closes the bill at Bill Manager",
        "The books are right, but Safaricom goes on reminding the payer.",
    ),
)
FACTS = (
    *_OF_EVERY_SHORTCODE,
    *_OF_PROMPTS,
    *_OF_V1,
    *_OF_PAYBILL_PROMPTS,
    *_OF_TILLS,
    *_OF_INITIATORS,
    *_OF_BILL_MANAGER,
)


def relied_on(credentials: MpesaCredentials) -> tuple[Fact, ...]:
    return (
        *_OF_EVERY_SHORTCODE,
        *(_OF_PROMPTS if credentials.passkey else ()),
        *(_OF_V1 if credentials.c2b_version == "v1" else ()),
        *(_OF_PAYBILL_PROMPTS if credentials.passkey and not credentials.is_till else ()),
        *(_OF_TILLS if credentials.is_till else ()),
        *(_OF_INITIATORS if initiator.is_set_up(credentials) else ()),
        *(_OF_BILL_MANAGER if credentials.bill_manager_key else ()),
    )
