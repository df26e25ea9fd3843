"""The words that may stay in a saved file's free text. Any other could be somebody's name."""

import ast
import re
from collections.abc import Iterator
from functools import cache
from pathlib import Path

from risiti import rails

# What providers' messages say besides, and the entities of XML.
_COMMON = """accepted already amp approved apos authorization being by cancel created customer declined error exist
found from gt has honor honour initiated insufficient invalid is lt not please processed processing queued quot received
request required retrieved service success successful successfully the to unable user verification was"""


def parts_of(name: str) -> list[str]:
    """`MpesaReceiptNumber` and `mpesa_receipt_number` have the same three."""
    return [each.lower() for each in re.findall(r"[A-Z]+(?![a-z])|[A-Z]?[a-z]+|[0-9]+", name)]


def words_in(text: str) -> set[str]:
    return {each for token in re.findall(r"[A-Za-z0-9]+", text) for each in (token.lower(), *parts_of(token))}


@cache
def known_words() -> frozenset[str]:
    """Read from the rails' own source, so that whatever a rail looks for in a text is still there in a replay."""
    words = words_in(" ".join([_COMMON, *_literals(Path(rails.__file__).parent)]))
    return frozenset(each for each in words if not re.fullmatch(r"\d{7,}", each))  # An example phone is someone's too.


def _literals(folder: Path) -> Iterator[str]:
    """Not comments or docstrings, whose examples have names and numbers in them."""
    for preset in folder.rglob("*.toml"):
        yield from (line for line in preset.read_text().splitlines() if not line.lstrip().startswith("#"))
    for module in folder.rglob("*.py"):
        nodes = list(ast.walk(ast.parse(module.read_bytes())))
        docstrings = {node.value for node in nodes if isinstance(node, ast.Expr)}
        for node in nodes:
            if isinstance(node, ast.Constant) and isinstance(node.value, str) and node not in docstrings:
                yield re.sub(r"\\[a-zA-Z]", " ", node.value)  # In a pattern, `\bCASH` has the word CASH.
