"""Text from outside, such as a payer's name or a server's error, made safe to store."""

import re

# PostgreSQL refuses a NUL and half of a surrogate pair. Other controls would break a line in two, and the two
# zero-width characters would make equal-looking references differ.
_UNSTORABLE = re.compile("[\x00-\x1f\x7f\ud800-\udfff\u200b\ufeff]")


def storable(text: str, max_length: int | None = None) -> str:
    """One line, cut to `max_length`, with a space in place of each character that cannot be stored."""
    return _UNSTORABLE.sub(" ", text[:max_length])
