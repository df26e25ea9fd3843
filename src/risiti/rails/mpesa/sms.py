"""The SMS that M-Pesa sends for a payment. Anyone can type one, so what it says is only ever a suggestion."""

import re

_LABEL = r"\b(?:account|acc|akaunti)\b(?: number| no\b| nambari)?[.:]* "
# An account can have spaces in it, so the words that follow it say where it ends. Without them, it is one word.
_ACCOUNT = (
    re.compile(_LABEL + r"(?!(?:on|tarehe) \d+/)(.{1,30}?)\.? (?:(?:on|tarehe) \d+/|New (?:Utility|M-PESA))", re.I),
    re.compile(_LABEL + r"(?!(?:on|tarehe|balance)\b)([\w#/-]{1,30})", re.I),
)


def account_in(sms: str) -> str | None:
    """From `… sent to MFANO NET for account AB102 on 14/3/26 at 10:15 AM …`."""
    text = " ".join(re.sub(r"[^ -~]", " ", sms).split())
    return next((found[1] for pattern in _ACCOUNT if (found := pattern.search(text))), None)
