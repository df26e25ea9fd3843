"""Why MTN said no. One word can blame the customer on a payment, and us on a payout, where the payer is the tenant."""

from risiti.rails.calls import ASK_THE_SELLER, TRY_LATER, ProviderError, Refused, Response, misconfigured, unknown
from risiti.rails.notice import Failure, FailureClass
from risiti.rails.wire import Field

_NOT_APPROVED = "The payment was not approved on the phone."
_NO_PIN = "The PIN was not entered in time."
_CHECK_BALANCE = "The payment did not go through. Please check your balance and try again."
_NOT_PAID = "MTN MoMo did not make the payout."

# MTN sends these under HTTP 500 as well, and has then done nothing.
_SET_UP = {
    "NOT_ALLOWED": "MTN does not allow this API user to do that. The account may be blocked, or lack the product.",
    "NOT_ALLOWED_TARGET_ENVIRONMENT": "The API user does not belong to this target environment.",
    "INVALID_CALLBACK_URL_HOST": (
        "This server's name is not the API user's callback host. Have MTN register it, or turn callbacks off."
    ),
    "INVALID_CURRENCY": "The account does not hold this currency.",
}
_OUR_REQUEST = ("TRANSACTION_NOT_FOUND", "VALIDATION_ERROR", "TRANSFER_TYPE_UNKNOWN")

_PAYER_DECLINES = {
    "APPROVAL_REJECTED": _NOT_APPROVED,
    "PAYMENT_NOT_APPROVED": _NOT_APPROVED,
    "TRANSACTION_CANCELED": _NOT_APPROVED,
    "EXPIRED": _NO_PIN,
    "COULD_NOT_PERFORM_TRANSACTION": _NO_PIN,
    "NOT_ENOUGH_FUNDS": "There is not enough money in the wallet.",
    "PAYER_LIMIT_REACHED": "The wallet has reached its limit.",
    "PAYER_NOT_FOUND": "That number has no MTN MoMo wallet.",
    "SENDER_ACCOUNT_NOT_ACTIVE": "The wallet is not active.",
    # These two name several causes, of which a low balance is the usual one.
    "LOW_BALANCE_OR_PAYEE_LIMIT_REACHED_OR_NOT_ALLOWED": _CHECK_BALANCE,
    "INTERNAL_PROCESSING_ERROR": _CHECK_BALANCE,
}
_PAYEE_DECLINES = {
    "PAYEE_NOT_FOUND": "That number has no MTN MoMo wallet.",
    "PAYEE_NOT_ALLOWED_TO_RECEIVE": "That wallet is not allowed to receive money.",
    "PAYEE_LIMIT_REACHED": "That wallet has reached its limit.",
    "LOW_BALANCE_OR_PAYEE_LIMIT_REACHED_OR_NOT_ALLOWED": (
        "The disbursement balance is too low, or that wallet cannot receive the money."
    ),
}
_COLLECTION_ACCOUNT = {
    "PAYEE_NOT_FOUND": "MTN cannot find your collection account.",
    "PAYEE_NOT_ALLOWED_TO_RECEIVE": "Your collection account is not allowed to receive money.",
    "PAYEE_LIMIT_REACHED": "Your collection account has reached its limit.",
}
_DISBURSEMENT_ACCOUNT = {
    "NOT_ENOUGH_FUNDS": "Your disbursement balance is too low, or the recipient is over a limit.",
    "PAYER_LIMIT_REACHED": "Your disbursement account has reached its limit.",
    "PAYER_NOT_FOUND": "MTN cannot find your disbursement account.",
    "SENDER_ACCOUNT_NOT_ACTIVE": "Your disbursement account is not active.",
}
_PAYOUT_OUTAGES = ("SERVICE_UNAVAILABLE", "INTERNAL_PROCESSING_ERROR", "EXPIRED", "COULD_NOT_PERFORM_TRANSACTION")


def failure_of(reason: Field, *, is_payout: bool) -> Failure:
    """`reason` is a bare code, or an object with a code and a message."""
    code, words = reason.text() or reason["code"].text(), reason["message"].text()
    return (_of_payout if is_payout else _of_payment)(code or "FAILED", words)


def _of_payment(code: str, words: str | None) -> Failure:
    if (remedy := (_SET_UP | _COLLECTION_ACCOUNT).get(code)) or code in _OUR_REQUEST:
        return Failure("config", code, ASK_THE_SELLER, remedy or words)
    if code == "SERVICE_UNAVAILABLE":
        return Failure("provider", code, TRY_LATER, words)
    return Failure("decline", code, _PAYER_DECLINES.get(code, "The payment did not go through."), words)


def _of_payout(code: str, words: str | None) -> Failure:
    if (remedy := (_SET_UP | _DISBURSEMENT_ACCOUNT).get(code)) or code in _OUR_REQUEST:
        return Failure("config", code, _NOT_PAID, remedy or words)
    kind: FailureClass = "provider" if code in _PAYOUT_OUTAGES else "decline"
    return Failure(kind, code, _PAYEE_DECLINES.get(code, _NOT_PAID), words)


def error_of(response: Response) -> ProviderError:
    """For any reply but the one hoped for. A 200 can be the firewall's page, so it leaves the outcome unknown."""
    code, words = response.json["code"].text(), response.json["message"].text()
    if code in _SET_UP:
        return misconfigured(code, _SET_UP[code])
    if response.status == 403:
        return misconfigured(code or "forbidden", words or "MTN refused the call. It may not allow this server's IP.")
    if response.status == 409:
        return unknown(code or "duplicate_reference", "MTN has a request under this reference already.")
    return response.error(code, words)


def refusal_of(response: Response, *, is_payout: bool) -> ProviderError:
    """For a request to move money. One that is refused over the customer's wallet is no fault of the connection."""
    error = error_of(response)
    if not isinstance(error, Refused):
        return error
    is_decline = error.failure.code in (_PAYEE_DECLINES if is_payout else _PAYER_DECLINES)
    failure = failure_of(response.json, is_payout=is_payout) if is_decline else error.failure
    if is_payout:
        return Refused(failure)
    # MTN's own 400 often has no body. Any other 4xx without its code may be a proxy's, after the prompt went out.
    is_mtns_own = response.json["code"] or (response.status, response.body) == (400, b"")
    return ProviderError(failure) if is_mtns_own else unknown(failure.code, failure.detail)
