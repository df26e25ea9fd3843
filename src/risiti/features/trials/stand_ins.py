"""Stand-ins for the words and numbers of a text. Equal values get equal ones, of the same shape."""

import hashlib
import re
from collections.abc import Collection
from secrets import token_bytes

from risiti.features.trials.vocabulary import parts_of
from risiti.rails.blanking import BLANK

_PIECES = r"""
    (?P<email>[\w.+'-]{1,64}@[\w-]+(?:\.[\w-]+)+)
  | (?P<ip>(?<![\d.])\d{1,3}(?:\.\d{1,3}){3}(?!\.?\d))
  | (?P<ip6>(?<![\w:])(?:(?:[0-9a-f]{1,4}:){7}[0-9a-f]{1,4}|[0-9a-f:]{0,37}::[0-9a-f:]{0,37})(?![\w:]))
  | (?P<uuid>[0-9a-f]{8}(?:-[0-9a-f]{4}){3}-[0-9a-f]{12})
  | (?P<time>(?:20\d\d-\d\d-\d\d|\d\d?[./]\d\d?[./]20\d\d)(?:[T\ ]\d\d:\d\d(?::\d\d(?:\.\d{1,9})?)?)?(?!\d))
  | (?P<sum>(?<![\d.])(?:\d{1,3}(?:,\d{3}){1,2}|\d{1,7})\.\d\d(?!\.?\d))
  | (?P<spaced>\d{2,4}(?:[\ -]\d{2,4}){2,4}(?![^\W_]))
  | (?P<token>[^\W_]+)
"""
_PHONE = re.compile(r"[1-9]\d{8}|0[2-9]\d{8,9}|2\d{10,12}")
_NETWORK_CODE = re.compile(r"(?=.*\d)[A-Z]{2}[A-Z0-9]{8}")
_HEX = re.compile(r"(?=.*\d)[0-9a-f-]{8,}")
_SHORT = 2  # A word or a number this short tells nothing of anyone, outside a personal field.


class StandIns:
    def __init__(self, words: Collection[str], kept: Collection[str]) -> None:
        """`words` stay, outside personal fields. Each text of `kept` stays everywhere."""
        self._words = words
        self.names: set[str] = set()
        """In lower case. These never stay, however short or ordinary."""
        self._key = token_bytes(32)  # It is thrown away, or a phone could be found by trying them all.
        whole = "|".join(map(re.escape, sorted({BLANK, *kept}, key=len, reverse=True)))
        self._pieces = re.compile(f"(?P<kept>{whole})|{_PIECES}", re.VERBOSE | re.IGNORECASE)

    def text(self, text: str, *, personal: bool = False) -> str:
        return self._pieces.sub(lambda found: self._piece(str(found.lastgroup), found[0], personal), text)

    def _piece(self, kind: str, piece: str, personal: bool) -> str:
        if kind == "kept" or (kind in ("time", "sum") and not personal):
            return piece
        if kind == "email":
            return f"{self._draw(piece.lower(), 5).hex()}@example.com"
        if kind == "ip":
            return f"192.0.2.{self._draw(piece, 1)[0]}"
        if kind == "ip6":
            return f"2001:db8::{self._draw(piece.lower(), 2).hex()}"
        if kind == "spaced":
            digits = iter(self.token(re.sub(r"\D", "", piece)))
            return re.sub(r"\d", lambda _: next(digits), piece)
        return piece if kind == "token" and not personal and self._is_harmless(piece) else self.token(piece)

    def _is_harmless(self, token: str) -> bool:
        if not token.isascii() or token.lower() in self.names:
            return False
        if len(token) <= _SHORT or token.lower() in self._words:
            return True
        is_camel_case = token.isalpha() and not token.isupper()
        return is_camel_case and all(part in self._words and len(part) > 1 for part in parts_of(token))

    def token(self, token: str) -> str:
        """Digits for digits and letters for letters, whatever their case."""
        if _PHONE.fullmatch(token):  # Its country and network stay. It gets the same digits in any of its forms.
            return token[:-6] + self._like(token[-6:], token[-9:])
        if _NETWORK_CODE.fullmatch(token):  # An M-Pesa code starts with its date.
            return token[:3] + self._like(token[3:], token)
        return self._like(token, token)

    def _like(self, shape: str, seed: str) -> str:
        letters = "abcdef" if _HEX.fullmatch(seed.lower()) else "bcdfghjkmnpqrstvwxz"
        made = []
        for place, (old, drawn) in enumerate(zip(shape, self._draw(seed.lower(), len(shape)), strict=True)):
            if old.isdigit():
                made.append("0" if (place, old) == (0, "0") else str(1 + drawn % 9))
            elif old.isalnum():
                letter = letters[drawn % len(letters)]
                made.append(letter.upper() if old.isupper() else letter)
            else:
                made.append(old)
        return "".join(made)

    def _draw(self, seed: str, count: int) -> bytes:
        return hashlib.shake_256(self._key + seed.encode(errors="replace")).digest(count)
