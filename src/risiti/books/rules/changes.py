"""Notes which rows a transaction adds or changes, so that it can write them all at its end."""

import json
from collections.abc import Iterator
from copy import copy
from functools import partial
from typing import Any, TypeVar

from risiti.books.model import Versioned

R = TypeVar("R", bound=Versioned)

_as_json = partial(json.dumps, sort_keys=True, default=str)


def is_same(one: object, other: object) -> bool:
    """As `==`, which would take `{"gift": 1}` for `{"gift": true}`."""
    return one == other and (not isinstance(one, dict) or _as_json(one) == _as_json(other))


class Changes:
    def __init__(self, *kinds: type[Versioned]) -> None:
        """A row of any other kind is refused, since nothing would save it."""
        self._new: dict[type, dict[str, Any]] = {kind: {} for kind in kinds}
        self._changed: dict[type, dict[str, tuple[Any, Any]]] = {kind: {} for kind in kinds}

    def add(self, row: Versioned) -> None:
        self._new[self._kind_of(row)][row.id] = row

    def change(self, row: Versioned, **fields: Any) -> bool:
        """Returns whether anything was different."""
        kind = self._kind_of(row)
        if all(is_same(getattr(row, name), value) for name, value in fields.items()):
            return False
        if row.id not in self._new[kind] and row.id not in self._changed[kind]:
            self._changed[kind][row.id] = copy(row), row
        for name, value in fields.items():
            setattr(row, name, value)
        row.version += 1
        return True

    def new(self, kind: type[R]) -> list[R]:
        return list(self._new[kind].values())

    def changed(self, kind: type[R]) -> Iterator[tuple[R, R]]:
        """Each stored row that changed: as it was read, and as it is now."""
        return iter(self._changed[kind].values())

    def _kind_of(self, row: Versioned) -> type:
        if type(row) not in self._new:
            raise TypeError(f"a {type(row).__name__} cannot be saved here")
        return type(row)
