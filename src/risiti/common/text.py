"""Text from outside, such as a payer's name or a server's error, made safe to store or to pass on."""

import re
import unicodedata

# PostgreSQL refuses a NUL and half of a surrogate pair. Other controls would break a line in two, and the two
# zero-width characters would make equal-looking references differ.
_UNSTORABLE = re.compile("[\x00-\x1f\x7f\ud800-\udfff\u200b\ufeff]")


def storable(text: str, max_length: int | None = None) -> str:
    """One line, cut to `max_length`, with a space in place of each character that cannot be stored."""
    return _UNSTORABLE.sub(" ", text[:max_length])


def in_ascii(text: str, max_length: int, punctuation: str = "") -> str:
    """Words of ASCII letters, digits and `punctuation`. Accents are dropped, and anything else parts two words."""
    unaccented = "".join(each for each in unicodedata.normalize("NFKD", text) if not unicodedata.combining(each))
    words = re.findall(f"[A-Za-z0-9{re.escape(punctuation)}]+", unaccented)
    return " ".join(words)[:max_length].rstrip()
