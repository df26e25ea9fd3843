"""What free text says of an M-Pesa payment: the portal's `Details`, and a bank's narration."""

import re
from collections.abc import Callable
from dataclasses import dataclass, replace

from risiti.rails.bank import find_mpesa_code, leading_words

_KIND_ENDS = re.compile(r" (?:from|by|to(?= [+\d])|-|Acc\.)(?: |$)", re.IGNORECASE)
_OPERATOR = re.compile(r" via (?:WEB|API) by .*", re.IGNORECASE)
_ACCOUNT = re.compile(r" Acc\.", re.IGNORECASE)
# A phone, whole, hashed or masked, or a shortcode. The dash before the name may stand before the number instead.
_PARTY = re.compile(r"[ -]*(?P<number>[0-9a-fA-F]{64}|\+?\d+ ?\*+ ?\d+|\+?\d{5,})?[ -]*(?P<name>.*)")
_MSISDN = re.compile(r"\b254[17]\d{8}\b")
_TYPED_ACCOUNT = re.compile(r"\d ?#([^~]*)")


@dataclass(frozen=True, slots=True)
class Told:
    msisdn: str | None
    references: tuple[str, ...]
    """What the account reference may be. There are several if nothing marks its end."""
    name: str | None = None
    code: str | None = None


def kind_of(details: str) -> str:
    """The words before the other party, whose name and account reference could say anything."""
    return _KIND_ENDS.split(details, maxsplit=1)[0].lower()


def read(reader: Callable[[str], Told], details: str, wrapped: str) -> Told:
    """`wrapped` stood under the details. It may be the rest of the account reference, or a footer."""
    told = reader(details)
    if not (details and wrapped):
        return told
    whole = reader(f"{details} {wrapped}")
    return replace(told, references=tuple(dict.fromkeys(told.references + whole.references)), code=whole.code)


def of_portal(details: str) -> Told:
    """`<kind> from|by <number> - <NAME> Acc. <reference> via WEB by <operator>`. A kind can end in `via API` too."""
    before, *after = _ACCOUNT.split(details, maxsplit=1)
    party = _OPERATOR.sub("", "".join(_KIND_ENDS.split(before, maxsplit=1)[1:])).replace("\N{EN DASH}", "-")
    number, name = _PARTY.findall(party)[0]
    reference = _OPERATOR.sub("", "".join(after)).strip()
    return Told(number or None, (reference,) if reference else (), name or None)


def of_bank(details: str) -> Told:
    """Co-op ends each part with `~`. Equity lets the payer's name follow the reference, after a mere space."""
    msisdn, account = _MSISDN.search(details), _TYPED_ACCOUNT.search(details)
    typed = account[1].strip() if account else ""
    references = (typed,) if typed and "~" in details else leading_words(typed)
    return Told(msisdn[0] if msisdn else None, references, code=find_mpesa_code(details))
