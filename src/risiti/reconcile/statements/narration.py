"""What free text says of an M-Pesa payment: the portal's `Details`, and a bank's narration."""

import re
from dataclasses import dataclass
from datetime import date

from risiti.rails.bank import find_mpesa_code

_DATED_CODE = re.compile(r"[H-Z][A-L][1-9A-V][A-Z0-9]{7}")
_YEAR_OF_S = 2024

_KIND_ENDS = re.compile(r" (?:from|by|to(?= [+\d])|-|Acc\.)(?: |$)", re.IGNORECASE)
_OPERATOR = re.compile(r" via (?:WEB|API) by .*", re.IGNORECASE)
_ACCOUNT = re.compile(r" Acc\.(?: |$)", re.IGNORECASE)
_MSISDN = re.compile(r"\b254[17]\d{8}\b")
_TYPED_ACCOUNT = re.compile(r"\d#([^\s~]+)")


@dataclass(frozen=True, slots=True)
class Told:
    msisdn: str | None
    account_reference: str | None
    name: str | None = None
    code: str | None = None


def day_of(code: str) -> date | None:
    """A code's first three characters give its year, month and day. Safaricom does not promise that."""
    if not _DATED_CODE.fullmatch(code):
        return None
    try:
        return date(_YEAR_OF_S + ord(code[0]) - ord("S"), int(code[1], 36) - 9, int(code[2], 36))
    except ValueError:
        return None


def kind_of(details: str) -> str:
    """The words before the other party, whose name and account reference could say anything."""
    return _KIND_ENDS.split(details, maxsplit=1)[0].lower()


def of_portal(details: str) -> Told:
    """`<kind> from <party> - <NAME> Acc. <reference>`"""
    _, *rest = _KIND_ENDS.split(_OPERATOR.sub("", details), maxsplit=1)
    party, *account = _ACCOUNT.split("".join(rest), maxsplit=1)
    msisdn, _, name = party.replace("\N{EN DASH}", "-").partition(" - ")
    return Told(msisdn or None, "".join(account) or None, name or None)


def of_bank(details: str) -> Told:
    msisdn, account = _MSISDN.search(details), _TYPED_ACCOUNT.search(details)
    return Told(msisdn[0] if msisdn else None, account[1] if account else None, code=find_mpesa_code(details))
