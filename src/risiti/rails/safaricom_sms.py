"""The SMS that M-Pesa sends for a payment. Anyone can type one, so what it says is only ever a suggestion."""

import re

from risiti.rails import safaricom

_CODE = r"[A-Z][A-Z0-9]{9}"
_CODE_IN_TEXT = re.compile(rf"(?<![A-Z0-9]){_CODE}(?=CONFIRMED|[^A-Z0-9]|$)")
_LABEL = r"\b(?:account|acc|akaunti)\b(?: number| no\b| nambari)?[.:]* "
# An account can have spaces in it, so the words that follow it say where it ends. Without them, it is one word.
_ACCOUNT = (
    re.compile(_LABEL + r"(?!(?:on|tarehe) \d+/)(.{1,30}?)\.? (?:(?:on|tarehe) \d+/|New (?:Utility|M-PESA))", re.I),
    re.compile(_LABEL + r"(?!(?:on|tarehe|balance)\b)([\w#/-]{1,30})", re.I),
)


def codes_in(text: str) -> list[str]:
    """Each word that has the shape of a code. An invoice's number or a name may have it too."""
    capitals = text.upper()
    joined = re.sub(r"[\s\-\u00ad\u200b-\u2015\u2212\ufeff]", "", capitals)  # Spaces and dashes of every kind.
    # One code may be typed in groups, but two words that happen to make ten letters are a name.
    if re.fullmatch(_CODE, joined) and (" " not in capitals or not joined.isalpha()):
        return [joined]
    return _CODE_IN_TEXT.findall(capitals)


def likeliest_code_in(text: str) -> str | None:
    """The one that the SMS confirms, or else one that starts with a date, as codes do."""
    capitals, codes = text.upper(), codes_in(text)
    confirmed = [code for code in codes if re.search(rf"{code}[\s.]*CONFIRMED", capitals)]
    # Among other words, ten letters with no digit are just a word.
    possible = [code for code in codes if not code.isalpha() or " " not in capitals]
    return next(iter(confirmed or sorted(possible, key=lambda code: safaricom.day_of(code) is None)), None)


def account_in(sms: str) -> str | None:
    """From `… sent to MFANO NET for account AB102 on 14/3/26 at 10:15 AM …`."""
    text = " ".join(re.sub(r"[^ -~]", " ", sms).split())
    return next((found[1] for pattern in _ACCOUNT if (found := pattern.search(text))), None)
