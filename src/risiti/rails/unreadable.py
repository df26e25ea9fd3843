"""A webhook or a listing's row that cannot be read is kept whole, so that a person can look at it."""

from collections.abc import Iterator
from contextlib import contextmanager

from risiti.common.text import storable
from risiti.rails.notice import Notice, Unreadable
from risiti.rails.wire import Field

_REASON_LENGTH = 300


def unreadable(body: bytes, reason: str, kind: str = "unreadable") -> Notice:
    return Notice(kind, body, Unreadable(storable(reason, _REASON_LENGTH)))


@contextmanager
def kept_if_unreadable(row: Field, page: list[Notice], kind: str = "unreadable") -> Iterator[None]:
    """Wraps the reading of one row. If that raises ValueError, the row joins `page` as it is, and the rest go on."""
    try:
        yield
    except ValueError as error:
        page.append(unreadable(row.raw(), str(error), kind))
