"""Where all of a tenant's money is."""

from collections import Counter, defaultdict
from dataclasses import dataclass
from typing import Literal

from risiti.features.balances import standing
from risiti.features.balances.standing import BalanceView
from risiti.features.settlements import owed
from risiti.infra.db import Sql
from risiti.rails.registry import RAILS

Place = Literal["providers", "transit", "banks"]


@dataclass(frozen=True, slots=True)
class Holder:
    id: str
    name: str
    balance: BalanceView


@dataclass(frozen=True, slots=True)
class Overview:
    holders: list[Holder]
    totals: dict[str, Counter[Place]]
    """By currency, by the books."""


async def of_tenant(db: Sql, tenant_id: str) -> Overview:
    holders, totals = [], defaultdict[str, Counter[Place]](Counter)
    for row in await db.fetch(
        "SELECT id, name, provider, enabled FROM connections WHERE tenant_id = $1 ORDER BY id", tenant_id
    ):
        balance = await standing.view(db, tenant_id, row["id"])
        if row["enabled"] or any(balance.books.values()):
            holders.append(Holder(row["id"], row["name"], balance))
        for currency, minor in balance.books.items():
            totals[currency]["banks" if RAILS[row["provider"]].is_bank else "providers"] += minor
    for (_, currency), minor in (await owed.in_transit(db, tenant_id)).items():
        totals[currency]["transit"] += minor
    return Overview(holders, {currency: sums for currency, sums in sorted(totals.items()) if any(sums.values())})
