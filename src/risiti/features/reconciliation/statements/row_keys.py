"""Keys for the rows of an export that wait for a person. They have no id to go by, so they are known by their text."""

import hashlib
from collections import Counter
from collections.abc import Iterable, Iterator

from risiti.rails.statements.lines import Line


def give(lines: Iterable[Line], connection_id: str) -> Iterator[Line]:
    """Rows that read the same are counted, so that each gets a review of its own, and the same one in every import."""
    seen: Counter[str] = Counter()

    def keyed(line: Line) -> Line:
        subject, text = of(line, connection_id)
        seen.update((subject, text))
        own = subject if seen[subject] == 1 else f"{subject}#{seen[subject]}"
        return line._replace(keys=(own, text) if seen[text] == 1 else (own,))

    return (keyed(line) if line.kind == "unclear" or (line.may_be_own and not line.keys) else line for line in lines)


def of(line: Line, connection_id: str) -> tuple[str, str]:
    """The subject of the row's review, and the key that migration 0017 gave to a receipt booked from such a row."""
    text = f"{connection_id} {line.minute} {line.signed_minor} {line.currency} {line.details}"
    digest = hashlib.sha256(text.encode()).hexdigest()[:32]
    subject = f"row:{line.number}:{line.when.start.date()}:{line.signed_minor}:{line.balance_minor}:{digest}"
    return subject, f"row:{digest}"
