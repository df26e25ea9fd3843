"""A login's rows in FreeRADIUS's tables, as values."""

import re
import unicodedata
from collections.abc import Collection, Iterable, Mapping
from dataclasses import dataclass, field, replace
from typing import Any, ClassVar, Self

from risiti.features.access.actual import Change

PASSWORDS = re.compile(
    r"(cleartext|user|nt|lm|crypt|s?md5|s?sha[0-9-]*|ns-mta-md5|pbkdf2)-password|password-with-header", re.IGNORECASE
)
# A preview shows the values of these alone, since any other attribute could hold a secret.
_SHOWN = re.compile(r"expiration|auth-type|fall-through|(max|framed|ascend)-.*|mikrotik-(rate|address|group).*")
_UNSAFE = re.compile(r"[^\x80-\U0010ffffA-Za-z0-9@.\-_: /]")


@dataclass(frozen=True, slots=True)
class Pair:
    """A row of `radcheck`, `radreply`, `radgroupcheck` or `radgroupreply`."""

    table: str
    name: str
    """The user's, or the group's."""
    attribute: str
    op: str
    value: str = field(repr=False)
    id: int | None = None

    @property
    def key(self) -> str:
        """FreeRADIUS reads an attribute's name in any letter case."""
        return self.attribute.lower()

    @property
    def is_check(self) -> bool:
        return self.table.endswith("check")

    @property
    def is_of_group(self) -> bool:
        return self.table.startswith("radgroup")

    def columns(self) -> dict[str, Any]:
        return {"id": self.id, "username": self.name, "attribute": self.attribute, "op": self.op, "value": self.value}

    def __str__(self) -> str:
        return f"{self.attribute} {self.op} {self.value}" if _SHOWN.fullmatch(self.key) else self.attribute


@dataclass(frozen=True, slots=True)
class Membership:
    table: ClassVar[str] = "radusergroup"

    name: str
    group: str
    priority: int
    id: int | None = None
    """Older schemas have none."""

    def columns(self) -> dict[str, Any]:
        return {"id": self.id, "username": self.name, "groupname": self.group, "priority": self.priority}

    def __str__(self) -> str:
        return f"membership of the group {self.group}"


@dataclass(frozen=True, slots=True)
class Rows:
    """All that FreeRADIUS reads to answer one login."""

    name: str
    own: tuple[Pair, ...] = ()
    """From `radcheck` and `radreply`, in the order of their ids."""
    memberships: tuple[Membership, ...] = ()
    groups: Mapping[str, tuple[Pair, ...]] = field(default_factory=dict)
    """By the name that a membership gives."""
    seconds_used: int = 0
    stale_sessions: tuple[int, ...] = ()
    """The ids of its open rows in `radacct` whose Stop was evidently lost."""

    def without(self, rows: Collection[Pair | Membership]) -> Self:
        own, memberships = (it for it in self.own if it not in rows), (it for it in self.memberships if it not in rows)
        return replace(self, own=tuple(own), memberships=tuple(memberships))

    def named(self, table: str, attribute: str) -> list[Pair]:
        return [each for each in self.own if (each.table, each.key) == (table, attribute.lower())]

    def has_other_password(self, password: str) -> bool:
        """A hashed one cannot be compared."""
        return any(each.value != password for each in self.named("radcheck", "Cleartext-Password")[:1])

    def adding(self, table: str, attribute: str, value: str, op: str = ":=") -> Self:
        return replace(self, own=(*self.own, Pair(table, self.name, attribute, op, value)))

    def setting(self, table: str, attribute: str, value: str | None) -> Self:
        """With this one value of the attribute, or with none."""
        present = self.named(table, attribute)
        if [(each.op, each.value) for each in present] == [(":=", value)]:
            return self
        return self.without(present) if value is None else self.without(present).adding(table, attribute, value)


@dataclass(frozen=True, slots=True)
class Collation:
    """Which names a database takes for the same. PostgreSQL's default is none."""

    ignores_case: bool = False
    ignores_accents: bool = False
    ignores_last_spaces: bool = False

    @classmethod
    def of_mysql(cls, name: str) -> Self:
        ignores_case = name.endswith("_ci")
        pads = not any(word in name for word in ("nopad", "0900", "binary"))
        return cls(ignores_case, ignores_case and "_as_" not in name, pads)

    def fold(self, name: str) -> str:
        if self.ignores_accents and not name.isascii():
            name = "".join(each for each in unicodedata.normalize("NFD", name) if not unicodedata.combining(each))
        name = name.lower() if self.ignores_case else name
        return name.rstrip(" ") if self.ignores_last_spaces else name


def escaped(name: str) -> str:
    """What FreeRADIUS looks a user's or a group's name up as: `a+b` is sought as `a=2Bb`."""
    return _UNSAFE.sub(lambda found: f"={ord(found[0]):02X}", name)


def difference(login: str, old: Rows, new: Rows) -> list[Change]:
    """The changes that turn one into the other: removals first, so that an addition may take a removed row's id."""
    before: list[Pair | Membership] = [*old.own, *old.memberships]
    after: list[Pair | Membership] = [*new.own, *new.memberships]
    closed: Iterable[int] = (id for id in old.stale_sessions if id not in new.stale_sessions)
    return [
        *(Change(login, it.table, it.columns(), None, f"Remove {it}") for it in before if it not in after),
        *(Change(login, it.table, None, it.columns(), f"Add {it}") for it in after if it not in before),
        *(
            Change(login, "radacct", {"id": id, "open": True}, {"id": id, "open": False}, "Close a stale session")
            for id in closed
        ),
    ]
