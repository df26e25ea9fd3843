"""Which rows of FreeRADIUS's stock tables give a login its entitlement. Pure, and the same in every SQL dialect."""

from datetime import datetime
from typing import NamedTuple

from risiti.features.access.model import GARDEN_LIST, Entitlement, Written

_LONG_AGO = "946684800"  # 1 January 2000, which is in the past however wrong the RADIUS host's clock is.


class Item(NamedTuple):
    table: str
    attribute: str


ADDRESS_LIST = Item("radreply", "Mikrotik-Address-List")
EXPIRATION = Item("radcheck", "Expiration")
PASSWORD = Item("radcheck", "Cleartext-Password")
RATE_LIMIT = Item("radreply", "Mikrotik-Rate-Limit")


class Put(NamedTuple):
    """Leave the login with this one value of the attribute, or with none."""

    item: Item
    value: str | None


class Withdraw(NamedTuple):
    """Remove the attribute only where it has a value that Risiti wrote."""

    item: Item
    ours: list[str | None]


class Add(NamedTuple):
    """Give the attribute this value, beside any that it has."""

    item: Item
    value: str


Edit = Put | Withdraw | Add


def edits(entitlement: Entitlement, old: Written | None) -> list[Edit]:
    expiration: Edit
    match entitlement.next_login:
        case "refuse":
            expiration = Put(EXPIRATION, _LONG_AGO)
        case "accept" | "garden":
            expiration = Put(EXPIRATION, _unix(entitlement.expiration))
        case "release":
            expiration = Withdraw(EXPIRATION, [_LONG_AGO, _unix(old.expiration if old else None)])
    garden = Add(ADDRESS_LIST, GARDEN_LIST) if entitlement.in_garden else Withdraw(ADDRESS_LIST, [GARDEN_LIST])
    if entitlement.rate_limit:
        return [expiration, garden, Put(RATE_LIMIT, entitlement.rate_limit)]
    return [expiration, garden, Withdraw(RATE_LIMIT, [old.rate_limit])] if old else [expiration, garden]


def _unix(moment: datetime | None) -> str | None:
    """FreeRADIUS would read a date in words in its own host's time zone."""
    return str(int(moment.timestamp())) if moment else None
