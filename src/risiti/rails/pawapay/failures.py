"""What pawaPay's failure codes mean. Its own messages are written for the merchant, so a payer never sees them."""

from risiti.rails.calls import ASK_THE_SELLER, TRY_LATER
from risiti.rails.notice import Failure
from risiti.rails.wire import Field

_ANOTHER_PROMPT = "Another payment is waiting on this phone. Finish it, or try again in ten minutes."
_DECLINES = {
    "PAYMENT_NOT_APPROVED": "The payment was not approved on the phone.",
    "INSUFFICIENT_BALANCE": "The wallet's balance is too low for this payment.",
    "PAYER_NOT_FOUND": "No mobile money wallet was found for this number.",
    "RECIPIENT_NOT_FOUND": "No mobile money wallet was found for this number.",
    "PAYER_LIMIT_REACHED": "This payment would go over the wallet's limit.",
    "WALLET_LIMIT_REACHED": "This payment would go over the wallet's limit.",
    "RECIPIENT_LIMIT_REACHED": "This payment would go over the wallet's limit.",
    "PAYMENT_IN_PROGRESS": _ANOTHER_PROMPT,
    "TRANSACTION_ALREADY_IN_PROCESS": _ANOTHER_PROMPT,
    "INVALID_PHONE_NUMBER": "This is not a mobile money number.",
    "AMOUNT_OUT_OF_BOUNDS": "The amount is more or less than this network allows.",
}
_PASSING = ("PROVIDER_TEMPORARILY_UNAVAILABLE", "REFUND_IN_PROGRESS")
_THE_MERCHANTS = (
    "PAWAPAY_WALLET_OUT_OF_FUNDS",
    "MANUALLY_CANCELLED",
    "DEPOSIT_ALREADY_REFUNDED",
    "DEPOSIT_NOT_COMPLETED",
    "AMOUNT_TOO_LARGE",
    "INVALID_AMOUNT",
    "INVALID_STATE",
    "NOT_FOUND",
)


def reason_in(document: Field) -> tuple[str | None, str | None]:
    """The code and the message. One of pawaPay's guides shows them under the names that v1 had."""
    reason, old = document["failureReason"], document["rejectionReason"]
    code, message = reason["failureCode"] or old["rejectionCode"], reason["failureMessage"] or old["rejectionMessage"]
    return code.text(), message.text()


def of_refusal(code: str, detail: str | None) -> Failure:
    """A request was not taken. Unless the payer or an outage is the cause, the merchant must change something."""
    if code in _DECLINES:
        return Failure("decline", code, _DECLINES[code], detail)
    if code in _PASSING or (code == "INVALID_STATE" and "already in progress" in (detail or "").lower()):
        return Failure("provider", code, TRY_LATER, detail)
    return Failure("config", code, ASK_THE_SELLER, detail or code)


def of_result(code: str | None, detail: str | None) -> Failure:
    """A request was taken, and has failed for good."""
    if code and (code in _DECLINES or code in _THE_MERCHANTS):
        return of_refusal(code, detail)
    return Failure("provider", code, "The network could not move the money. Please try again.", detail)
