"""What people and systems write where they have no value to give."""

import re

_BLANK = re.compile(r"[\s.?_\N{EN DASH}\N{EM DASH}-]*|n[./\\]?a\.?|nil|null", re.IGNORECASE)
_PLACEHOLDER = re.compile(r"0*|na|nan|nil|null|none|unknown|undefined|non?ref|not(?:provided|available|applicable)")


def is_blank(text: str) -> bool:
    """Empty, or a way of saying so, such as `-` or `N/A`."""
    return bool(_BLANK.fullmatch(text))


def is_placeholder(text: str) -> bool:
    """As `is_blank`, but `0` and `NONE` count too. Used as an id, such a value would merge different payments."""
    return bool(_PLACEHOLDER.fullmatch("".join(filter(str.isalnum, text)).lower()))
