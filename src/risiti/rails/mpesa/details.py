"""The `Details` column of the M-Pesa portal's statements."""

import re

from risiti.rails.statements.narration import Narration

_KIND_ENDS = re.compile(r" (?:from|by|to(?= [+\d])|-|Acc\.)(?: |$)", re.IGNORECASE)
_PORTAL_USER = re.compile(r" via (?:WEB|API) by .*", re.IGNORECASE)
_ACCOUNT = re.compile(r" Acc\.", re.IGNORECASE)
# A phone, whole, hashed or masked, or a shortcode. The dash before the name may stand before the number instead.
_PARTY = re.compile(r"[ -]*(?P<number>[0-9a-fA-F]{64}|\+?\d+ ?\*+ ?\d+|\+?\d{5,})?[ -]*(?P<name>.*)")


def kind_of(details: str) -> str:
    """The words before the other party, whose name and account reference could say anything."""
    return _KIND_ENDS.split(details, maxsplit=1)[0].lower()


def read_details(details: str) -> Narration:
    """`<kind> from|by <number> - <NAME> Acc. <reference> via WEB by <user>`. A kind can end in `via API` too."""
    before, *after = _ACCOUNT.split(details, maxsplit=1)
    party = _PORTAL_USER.sub("", "".join(_KIND_ENDS.split(before, maxsplit=1)[1:])).replace("\N{EN DASH}", "-")
    number, name = _PARTY.findall(party)[0]
    reference = _PORTAL_USER.sub("", "".join(after)).strip()
    return Narration(number or None, (reference,) if reference else (), name or None)
