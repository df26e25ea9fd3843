"""What the readers of databases share."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from typing import Any

from risiti.features.takeover.model import OldRouter

Record = Mapping[str, Any]
Tables = Mapping[str, Sequence[Record]]

_USUAL_COA_PORT = 3799  # Both systems send there unless the router's row names another.


def text(row: Record, column: str) -> str:
    """Blank for NULL, and for a column that an older version lacks."""
    return "" if row.get(column) is None else str(row[column]).strip()


def grouped(rows: Sequence[Record], column: str) -> dict[str, list[Record]]:
    """In lower case, since MySQL joins names whatever their case."""
    groups = defaultdict(list)
    for row in rows:
        groups[text(row, column).lower()].append(row)
    return groups


def radius_routers(nas: Sequence[Record]) -> list[OldRouter]:
    return [
        OldRouter(
            name=text(row, "shortname") or text(row, "nasname"),
            address=text(row, "nasname").removesuffix("/32"),
            port=row.get("ports") or _USUAL_COA_PORT,
            secret=text(row, "secret"),
        )
        for row in nas
    ]
