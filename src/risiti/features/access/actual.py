"""What is really on the network, in words that fit every backend."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, Literal

from risiti.features.access.model import Entitlement, Written

Obstacle = Literal[
    "no_password", "scrambled", "rejected", "group_expired", "time_used_up", "stale_session", "bad_row"
]  # fmt: skip
"""What refuses a login however much is paid. Writing the login's entitlement does not remove it."""

WHY: dict[Obstacle, str] = {
    "no_password": "it has no password",
    "scrambled": "its password looks scrambled by an earlier system",
    "rejected": "it is disabled, or is in a group that is",
    "group_expired": "it is in a group that has expired",
    "time_used_up": "it has used up a limit on its time online",
    "stale_session": "a session that has long been silent counts against its limit",
    "bad_row": "it has a setting that no login can pass",
}


@dataclass(frozen=True, slots=True)
class Actual:
    """What a login would get if its subscriber dialled now."""

    name: str
    """The login, as the network spells it."""
    accepted: bool
    obstacle: Obstacle | None = None
    """A login that is refused with no obstacle is only shut out, as Risiti itself would do it."""
    rate_limit: str | None = None
    address_lists: tuple[str, ...] = ()
    profile: str | None = None
    """Its PPP profile, on a router without RADIUS."""
    is_shared: bool = False
    """Whether the network takes it for another subscription's login, whose better entitlement it therefore has."""
    has_other_password: bool = False
    """Whether Risiti has kept its password, and the network has a different one."""


@dataclass(frozen=True, slots=True)
class Survey:
    logins: Mapping[str, Actual]
    """Each that was asked about, and every other that the network has. One that a blind spot hides is left out."""
    blind_spot: str | None = None
    """What could not be seen, and what to do about it."""


@dataclass(frozen=True, slots=True)
class Wanted:
    """What a repair should bring a login to."""

    entitlement: Entitlement
    written: Written | None
    password: str | None = field(default=None, repr=False)
    """Its real password, if Risiti has one from an earlier system."""


@dataclass(frozen=True, slots=True)
class Change:
    """One row added, removed or altered. Its values are JSON's, and may hold a password."""

    login: str
    table: str
    before: Mapping[str, Any] | None = field(repr=False)
    after: Mapping[str, Any] | None = field(repr=False)
    summary: str
    """What it does, for a person. It never holds a password."""


def inverse(changes: Sequence[Change]) -> list[Change]:
    return [Change(each.login, each.table, each.after, each.before, f"Undo: {each.summary}") for each in changes][::-1]
