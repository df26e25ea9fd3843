"""What is kept of a person's adjustment, whether it is to a customer's credit or to a connection's balance."""

from dataclasses import dataclass
from datetime import datetime
from typing import Any, Self

from risiti.books.rules.unit_of_work import UnitOfWork
from risiti.common.money import Money
from risiti.idempotency import Keyed
from risiti.infra.db import Row, Sql


@dataclass(frozen=True, slots=True, kw_only=True)
class Adjustment:
    tenant_id: str
    id: str
    amount_minor: int
    currency: str
    reason: str
    actor: str
    idempotency_key: str
    request_hash: str
    created_at: datetime

    @classmethod
    def made_in(cls, unit: UnitOfWork, id: str, amount: Money, reason: str, keyed: Keyed, **own: Any) -> Self:
        """`own` are the fields that the subclass adds."""
        return cls(
            tenant_id=unit.tenant_id,
            id=id,
            amount_minor=amount.minor,
            currency=amount.currency,
            reason=reason,
            actor=unit.actor.name,
            idempotency_key=keyed.key,
            request_hash=keyed.request_hash,
            created_at=unit.now,
            **own,
        )


async def adjustment_under_key(tx: Sql, table: str, tenant_id: str, keyed: Keyed) -> Row | None:
    """The one that this request repeats, if any. The caller holds the lock on what it adjusts."""
    row = await tx.fetchrow(
        f"SELECT * FROM {table} WHERE tenant_id = $1 AND idempotency_key = $2", tenant_id, keyed.key
    )
    if row is None:
        return None
    keyed.check(row["request_hash"])
    return dict(row)
