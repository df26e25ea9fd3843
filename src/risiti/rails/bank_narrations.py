"""What banks write about a posting, in notices and statements alike.

It is outside the bank's package because a mapping can ask for any connection's export to be read this way.
"""

import re
from contextlib import suppress

from risiti.rails import safaricom
from risiti.rails.statements.narration import Narration

_MOST_WORDS = 8  # In an account reference. M-Pesa lets a payer type 20 characters.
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
_MSISDN = re.compile(r"\b254[17]\d{8}\b")
_AFTER_PAYBILL = re.compile(r"\d#([^~]*)")  # As in 522533#AB102, where the rest is what the payer typed.
_MARKED = re.compile(r"(?<!\w)#([^~#]*)")
_OTHER_NUMBER = re.compile(r"\b(?:CHEQUE|CHQ|SLIP|REF|RECEIPT|TXN|TELLER|BRANCH|ATM|AGENT)\b[. ]*(?:NO[. ]*)?#", re.I)


def read(details: str) -> Narration:
    """Co-op ends each part with `~`. Equity lets the payer's name follow the reference, after a mere space."""
    msisdn, typed = _MSISDN.search(details), list(filter(None, map(str.strip, _marked_accounts(details))))
    references = typed if "~" in details else [reading for each in typed for reading in leading_words(each)]
    return Narration(msisdn[0] if msisdn else None, tuple(references), code=find_mpesa_code(details))


def _marked_accounts(details: str) -> list[str]:
    """What follows each `#`, unless that may be the number of a cheque or of the bank's own paper."""
    if typed := _AFTER_PAYBILL.search(details):
        return [typed[1]]
    return [] if other_channel(details) == "cheque" else _MARKED.findall(_OTHER_NUMBER.sub("#~", details))


def leading_words(text: str) -> tuple[str, ...]:
    """What a reference may be when nothing marks its end: for `12 B KEVIN`, `12`, `12 B` or all of it."""
    words = text.split()[:_MOST_WORDS]
    return tuple(" ".join(words[: count + 1]) for count in range(len(words)))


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
