"""The M-Pesa network, as every rail that rides on it sees it: codes, payers, limits and prompt results."""

import hashlib
import re
from datetime import date, timedelta, timezone

from risiti.common.errors import Invalid
from risiti.common.money import Money
from risiti.rails.calls import ASK_THE_SELLER, NOT_CONFIRMED, TRY_LATER
from risiti.rails.notice import Failure, FailureClass, Pending

NETWORK = "mpesa"
NAIROBI = timezone(timedelta(hours=3))
MAX_SHILLINGS = 250_000

_MOBILE = re.compile(r"(?:\+?254|0)?([17]\d{8})")
_CODE = re.compile(r"[A-Z0-9]{6,40}")
# Safaricom's own, zeros, and a word such as STKPUSH. A code can be all letters, but is then ten long.
_PLACEHOLDER = re.compile(r"...0000000|0+|(?!.{10}$)[A-Z]+")
_DATED_CODE = re.compile(r"[H-Z][A-L][1-9A-V][A-Z0-9]{7}")
_YEAR_OF_S = 2024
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


def receipt_code(text: str) -> str:
    code = text.strip().upper()
    if not _CODE.fullmatch(code) or _PLACEHOLDER.fullmatch(code):
        raise ValueError("the M-Pesa code is malformed, or a placeholder")
    return code


def day_of(code: str) -> date | None:
    """A code's first three characters give its year, month and day. Safaricom does not promise that."""
    if not _DATED_CODE.fullmatch(code):
        return None
    try:
        return date(_YEAR_OF_S + ord(code[0]) - ord("S"), int(code[1], 36) - 9, int(code[2], 36))
    except ValueError:
        return None


def key(code: str) -> str:
    return f"{NETWORK}:{code}"


def push_key(checkout_request_id: str) -> str:
    return f"stk:{checkout_request_id}"


def payer_phone(msisdn: str | None) -> str | None:
    """E.164, or the masked number as it came. A hash is no use to a reader."""
    if msisdn and (mobile := _MOBILE.fullmatch(msisdn)):
        return f"+254{mobile[1]}"
    return msisdn if msisdn and "*" in msisdn else None


def payer_key(msisdn: str | None) -> str | None:
    """Safaricom's hash of the number, however the number came. A masked one fits many people."""
    if msisdn and (mobile := _MOBILE.fullmatch(msisdn)):
        return "phone:" + hashlib.sha256(f"254{mobile[1]}".encode()).hexdigest()
    return f"phone:{msisdn.lower()}" if msisdn and re.fullmatch(r"[0-9a-fA-F]{64}", msisdn) else None


def vet(amount: Money, phone: str | None, max_shillings: int = MAX_SHILLINGS) -> None:
    if amount.currency != "KES":
        raise Invalid("currency", "M-Pesa takes KES only.")
    if amount.minor % 100:
        raise Invalid("amount_minor", f"M-Pesa takes whole shillings, and this is {amount}.")
    if amount.major > max_shillings:
        raise Invalid("amount_minor", f"M-Pesa takes at most KES {max_shillings:,} at a time.")
    if phone is not None and not _MOBILE.fullmatch(phone):
        raise Invalid("phone", "is not a Kenyan mobile number.")
