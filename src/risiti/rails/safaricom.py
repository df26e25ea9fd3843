"""The M-Pesa network, as every rail that rides on it sees it: its codes, its payers and its limits."""

import hashlib
import re
from datetime import date, timedelta, timezone

from risiti.common.money import Money
from risiti.errors import Invalid

NETWORK = "mpesa"
NAIROBI = timezone(timedelta(hours=3))
MAX_SHILLINGS = 250_000
# The results of a prompt that follow a typed PIN: a low balance, the daily limit, a wrong PIN and a locked one.
ANSWERED_DECLINES = ("1", "4", "2001", "8006")

_MOBILE = re.compile(r"(?:\+?254|0)?([17]\d{8})")
_CODE = re.compile(r"[A-Z0-9]{6,40}")
# Safaricom's own, zeros, and a word such as STKPUSH. A code can be all letters, but is then ten long.
_PLACEHOLDER = re.compile(r"...0000000|0+|(?!.{10}$)[A-Z]+")
_DATED_CODE = re.compile(r"[H-Z][A-L][1-9A-V][A-Z0-9]{7}")
_YEAR_OF_S = 2024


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


def is_hash_of(phone: str, hashed: str) -> bool:
    return payer_key(phone) == f"phone:{hashed.lower()}"


def vet(amount: Money, phone: str | None, max_shillings: int = MAX_SHILLINGS) -> None:
    if amount.currency != "KES":
        raise Invalid("currency", "M-Pesa takes KES only.")
    if amount.minor % 100:
        raise Invalid("amount_minor", f"M-Pesa takes whole shillings, and this is {amount}.")
    if amount.major > max_shillings:
        raise Invalid("amount_minor", f"M-Pesa takes at most KES {max_shillings:,} at a time.")
    if phone is not None and not _MOBILE.fullmatch(phone):
        raise Invalid("phone", "is not a Kenyan mobile number.")


def phones_like(masked: str) -> str | None:
    """From `2547 ***** 001` or `0700***001`, a LIKE pattern for the E.164 numbers that it could hide."""
    shown = re.fullmatch(r"(?:254|0)(\d*)[\s*]*\*[\s*]*(\d{3,})", masked)
    return f"+254{shown[1]}%{shown[2]}" if shown else None
