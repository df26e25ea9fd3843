"""What Monnify's result codes mean."""

from risiti.rails.calls import ASK_THE_SELLER, NOT_CONFIRMED, ProviderError, Response, misconfigured
from risiti.rails.notice import Failure, FailureClass

CATCH_ALL = "99"
TRANSFER_FAILED = "D01"
SAME_AS_A_RECENT_TRANSFER = "D07"
NOT_SENT = "The money could not be sent."
NO_SUCH_ACCOUNT = "The bank does not know that account."

_NOT_REFUNDED = "The payment could not be refunded."
_PAY_OUT_INSTEAD = "The payer's account cannot take a refund. Refund it again, with another as the `destination`."
_TOP_UP = "The Monnify wallet holds too little. Top it up."
_ALREADY_SENT = "Monnify already has this reference, so an earlier send stands."

# Result code: class, sentence for the payer, and the remedy where the merchant has one.
_CODES: dict[str, tuple[FailureClass, str, str | None]] = {
    TRANSFER_FAILED: ("decline", NOT_SENT, None),
    "D03": ("decline", NO_SUCH_ACCOUNT, None),
    "D04": ("config", ASK_THE_SELLER, _TOP_UP),
    "D05": ("unknown", NOT_CONFIRMED, _ALREADY_SENT),
    "D06": ("config", ASK_THE_SELLER, "Ask Monnify to allow this server's IP address for transfers."),
    "R1": ("decline", _NOT_REFUNDED, "Monnify does not know the payment."),
    "R2": ("decline", _NOT_REFUNDED, "Monnify refunds only payments that were made by bank transfer."),
    "R3": ("decline", _NOT_REFUNDED, "The refund is more than was paid."),
    "R4": ("decline", _NOT_REFUNDED, "The refund is below Monnify's minimum."),
    "R5": ("config", ASK_THE_SELLER, _TOP_UP),
    "R6": ("decline", _NOT_REFUNDED, _PAY_OUT_INSTEAD),
    "R8": ("config", ASK_THE_SELLER, None),
    "R9": ("unknown", NOT_CONFIRMED, _ALREADY_SENT),
    "R10": ("unknown", NOT_CONFIRMED, None),
    "R11": ("unknown", NOT_CONFIRMED, None),
    "R12": ("decline", _NOT_REFUNDED, "With earlier refunds, this one is more than was paid."),
    "M01": ("unknown", NOT_CONFIRMED, None),
    "M02": ("unknown", NOT_CONFIRMED, None),
}
_NOT_FOUND_CODES = {"D02", "R7"}
_NOT_FOUND_WORDS = ("could not find transaction", "could not find disbursement", "no transaction matching")

# A payment's status or the reason for its rejection: sentence for the payer.
DECLINES = {
    "FAILED": "The payment was declined. Please try again, or pay another way.",
    "CANCELLED": "You cancelled the payment.",
    "EXPIRED": "The payment page expired. Please try again.",
    "UNDER_PAYMENT": "You sent less than the amount due, so the money is being returned.",
    "OVER_PAYMENT": "You sent more than the amount due, so the money is being returned.",
}


def code_of(response: Response) -> str | None:
    return response.json["responseCode"].text()


def not_found(response: Response) -> bool:
    """By Monnify's own word. A bare 404 may come from anything in between."""
    words = (response.json["responseMessage"].text() or "").lower()
    return code_of(response) in _NOT_FOUND_CODES or any(phrase in words for phrase in _NOT_FOUND_WORDS)


def error_of(response: Response) -> ProviderError:
    code, said = code_of(response), response.json["responseMessage"].text()
    if code in _CODES:
        kind, message, remedy = _CODES[code]
        return ProviderError(Failure(kind, code, message, remedy or said))
    if "could not find specified contract" in (said or "").lower():
        return misconfigured(code, "Monnify does not know this contract code. It must belong to the same API key.")
    return response.error(code, said)
