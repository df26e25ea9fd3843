"""What the result codes of an M-Pesa prompt mean. Every rail that sends such prompts passes these codes on."""

from risiti.rails.calls import ASK_THE_SELLER, NOT_CONFIRMED, TRY_LATER
from risiti.rails.notice import Failure, FailureClass, Pending

_TILL_MISMATCH = "For a till, set shortcode to the store or head-office number and till_number to the till."

# Result code: class, sentence for the payer, and the remedy where the merchant has one.
_PROMPT_RESULTS: dict[str, tuple[FailureClass, str, str | None]] = {
    "1": ("decline", "Your M-Pesa balance is too low.", None),
    "2": ("config", "The amount is below M-Pesa's minimum.", None),
    "3": ("config", "The amount is above M-Pesa's maximum.", None),
    "4": ("decline", "This would take you over your daily M-Pesa limit.", None),
    "8": ("config", ASK_THE_SELLER, "The shortcode's balance is at its cap. Withdraw some of it."),
    "17": ("decline", "You paid the same amount moments ago. Wait two minutes to pay it again.", None),
    "26": ("provider", TRY_LATER, None),
    "1001": ("decline", "Another M-Pesa request is open on your phone. Finish it, then try again.", None),
    "1019": ("decline", "The request expired. Please try again.", None),
    "1025": ("provider", TRY_LATER, None),
    "1031": ("decline", "The request was cancelled or timed out.", None),
    "1032": ("decline", "You cancelled the request on your phone.", None),
    "1036": ("provider", TRY_LATER, None),
    "1037": ("decline", "Your phone did not answer. Unlock it and try again.", None),
    "1101": ("config", ASK_THE_SELLER, None),
    "1102": ("config", ASK_THE_SELLER, None),
    "2001": ("decline", "The M-Pesa PIN was wrong.", None),
    "2002": ("config", ASK_THE_SELLER, f"The till and store numbers do not match. {_TILL_MISMATCH}"),
    "2028": ("config", ASK_THE_SELLER, f"The shortcode may not take this kind of payment. {_TILL_MISMATCH}"),
    "2029": ("config", ASK_THE_SELLER, f"A till seems to be set up as a paybill. {_TILL_MISMATCH}"),
    "8006": ("decline", "Your M-Pesa PIN is locked. Please call Safaricom.", None),
    "9999": ("provider", TRY_LATER, None),
    "SFC_IC0003": ("config", ASK_THE_SELLER, f"The receiver is of the wrong type. {_TILL_MISMATCH}"),
}
_STILL_PROCESSING = "4999"


def prompt_result(code: str, description: str | None) -> Failure | Pending:
    """For any result but 0. A code that we do not know ends nothing."""
    if code == _STILL_PROCESSING:
        return Pending()
    if code not in _PROMPT_RESULTS:
        return Pending(Failure("unknown", code, NOT_CONFIRMED, description))
    kind, message, remedy = _PROMPT_RESULTS[code]
    return Failure(kind, code, message, remedy or description)
