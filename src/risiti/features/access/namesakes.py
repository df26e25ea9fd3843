"""Logins that differ only in letter case. MySQL takes them for one user, and PostgreSQL for two."""

from collections import Counter
from collections.abc import Collection, Iterable
from datetime import UTC, datetime

from risiti.features.access import store
from risiti.features.access.model import Entitlement
from risiti.infra.db import Sql


async def of(db: Sql, tenant_id: str, logins: Collection[str]) -> list[str]:
    """The other spellings of these that subscriptions have."""
    rows = await db.fetch(
        """SELECT login FROM subscriptions
           WHERE tenant_id = $1 AND login IS NOT NULL AND lower(login) = ANY ($2) AND login <> ALL ($3)""",
        *(tenant_id, [login.lower() for login in logins], list(logins)),
    )
    return [row["login"] for row in rows]


def _best(entitlements: Iterable[Entitlement]) -> Entitlement:
    """Of those that share one user: the one that is served longest, or else the first."""
    return max(entitlements, key=lambda it: (it.may_log_in, it.paid, it.until or datetime.max.replace(tzinfo=UTC)))


async def prevailing(db: Sql, tenant_id: str, login: str, own: Entitlement) -> Entitlement | None:
    """A namesake's better entitlement, if any. Correcting `case1` to `Case1` must not shut out the one user."""
    others = [await store.entitlement_of(db, tenant_id, each) for each in await of(db, tenant_id, [login])]
    found = _best([own, *others])
    return None if found is own else found


async def outranked(db: Sql, tenant_id: str, logins: Collection[str]) -> list[str]:
    """Those over which a namesake among them prevails."""
    spellings = Counter(login.lower() for login in logins)
    return [
        login
        for login in logins
        if spellings[login.lower()] > 1
        and await prevailing(db, tenant_id, login, await store.entitlement_of(db, tenant_id, login))
    ]
