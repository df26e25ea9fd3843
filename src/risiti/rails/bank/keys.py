"""What names a bank's posting. A notice and a statement row must come to the same keys."""

import hashlib
import re
from datetime import date

_REUSED = re.compile(r"S\d{1,9}")  # Equity's short references may come round again on another day.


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
