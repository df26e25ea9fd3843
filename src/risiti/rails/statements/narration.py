"""What the free text of a statement's row says about a payment."""

from collections.abc import Callable
from dataclasses import dataclass, replace


@dataclass(frozen=True, slots=True)
class Narration:
    msisdn: str | None
    references: tuple[str, ...]
    """What the account reference may be. There are several if nothing marks its end."""
    name: str | None = None
    code: str | None = None
    """Its M-Pesa code."""


def with_wrapped(reader: Callable[[str], Narration], details: str, wrapped: str) -> Narration:
    """`wrapped` is the text under the details. It may be the rest of the account reference, or a footer."""
    first = reader(details)
    if not (details and wrapped):
        return first
    whole = reader(f"{details} {wrapped}")
    return replace(first, references=tuple(dict.fromkeys(first.references + whole.references)), code=whole.code)
