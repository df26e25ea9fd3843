"""The codes on a payer's SMS from wallets other than M-Pesa. Each country runs its own system, and numbers afresh."""

import re

_MTN = re.compile(r"[0-9]{6,20}")
# `MP260314.0915.A12345` in most countries, and one run of digits or letters in others. A sandbox gives a UUID, or a
# label such as `airtel.money.id.7`, which may name any number of payments.
_AIRTEL = re.compile(r"[A-Z]{2}[0-9]{6}\.[0-9]{4}\.[A-Z0-9]{4,10}|[A-Z0-9]{8,20}")
# No source gives the other brands' shapes, so this rules out only what is plainly no code, such as a UUID.
_OTHER = re.compile(r"(?=.{6,24}$)[A-Z0-9]+(?:[._-][A-Z0-9]+){0,2}")


def mtn_code(text: str) -> str:
    return _read(text, _MTN, "MTN MoMo")


def airtel_code(text: str) -> str:
    return _read(text, _AIRTEL, "Airtel Money")


def other_code(text: str) -> str:
    return _read(text, _OTHER, "wallet's")


def _read(text: str, shape: re.Pattern[str], title: str) -> str:
    code = text.strip().upper()
    if not shape.fullmatch(code) or not re.search(r"[1-9]", code):
        raise ValueError(f"the {title} code is malformed, or a placeholder")
    return code
