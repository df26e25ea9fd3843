"""What names a bank's posting. A notice and a statement row must come to the same keys."""

import hashlib
import re
from contextlib import suppress
from datetime import date

from risiti.rails import safaricom

_REUSED = re.compile(r"S\d{1,9}")  # Equity's short references may come round again on another day.
_NARRATION_LENGTH = 500

PHONE = r"(?:\+?254|0)[17]\d{8}"
_CODE = r"[A-Z][A-Z0-9]{9}"
_NOT_A_NAME = rf"(?=[A-Z]{{1,9}}\d){_CODE}"
_DATED = rf"(?=[N-Z][A-L][1-9A-V]){_NOT_A_NAME}"  # A code starts with its year, month and day.
# Shape is not enough. Taken for a code, a reference such as INV1000001 would make two payments one.
_PLACES = [
    re.compile(pattern, re.DOTALL | re.ASCII)
    for pattern in (
        rf"^({_CODE})\s*~(?=.*MPESAC2B)",  # Co-op
        rf"^(?=.*MPESAC2B).*?~\s*({_NOT_A_NAME})\s*(?:~|$)",  # Co-op, in another order
        rf"^({_DATED})\s*~(?=.*\b{PHONE}\b)",  # Co-op's own prompt
        rf"\bM-?PESA\s+({_CODE})\s+{PHONE}\b",  # KCB
        rf"\bMPS\s+(?:{PHONE}\s+)?({_NOT_A_NAME})(?:\s|$)",  # Equity
        rf"^254\d{{9}}\s+({_DATED})\s",  # Equity, without its prefix
    )
]
# Only at the start, since a payer's name or reference further on could be any of these words.
_CHANNEL = re.compile(
    r"\W*(?:INWARD )?(?:(?P<cash>CASH)|(?P<cheque>CHEQUE|CHQ)|(?P<transfer>EFT|RTGS|SWIFT|PESALINK))\b"
)


def is_bank_id(text: str) -> bool:
    """A bank numbers its postings. `0`, `N/A` and `CASH` stand on many of them, so they are no keys."""
    return bool(re.search("[1-9]", text))


def unnumbered_key(account: str, body: bytes) -> str:
    """For a notice with neither an id nor a code. Only the same notice, sent again, has this key."""
    return f"posting:{account}:{hashlib.sha256(body).hexdigest()[:32]}"


def bank_key(account: str, bank_id: str, day: date | None = None) -> str:
    """`account` is the connection's `Context.account`, and `day` the posting's date in Nairobi."""
    name = bank_id.strip().upper().replace(":", "-")  # The books read all before the last colon as the issuer.
    if name.isdecimal():  # A spreadsheet drops leading zeros from a statement.
        name = name.lstrip("0")
    if day and _REUSED.fullmatch(name):
        name = f"{name}@{day}"
    return f"bank:{account}:{name}"


def find_mpesa_code(narration: str) -> str | None:
    """The code, if it stands where a bank puts one. A miss is safe, since a lookalike then waits in review."""
    text = narration.strip()[:_NARRATION_LENGTH].upper()
    return next((as_mpesa_code(found[1]) for place in _PLACES if (found := place.search(text))), None)


def other_channel(narration: str) -> str | None:
    """How the money came, if the narration says that it was not by M-Pesa."""
    found = _CHANNEL.match(narration[:_NARRATION_LENGTH].upper())
    return found.lastgroup if found else None


def as_mpesa_code(text: str) -> str | None:
    """For a field that holds the code, or some other id when the money came another way."""
    if re.fullmatch(_CODE, text.upper()):
        with suppress(ValueError):
            return safaricom.receipt_code(text)
    return None
