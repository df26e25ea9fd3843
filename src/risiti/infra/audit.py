"""The audit trail: who changed what, from what to what, when, and because of which notice."""

from dataclasses import dataclass
from datetime import datetime
from typing import Self

from risiti.common.ids import new_id
from risiti.infra.db import Sql, insert_all


@dataclass(frozen=True, slots=True)
class Actor:
    """Whoever acts, for which tenant: an API key, a provider, a clerk, or the engine itself."""

    tenant_id: str
    name: str
    address: str | None = None
    notice_id: str | None = None

    @classmethod
    def engine(cls, tenant_id: str) -> Self:
        return cls(tenant_id, "engine")


@dataclass(slots=True)
class Change:
    tenant_id: str
    id: str
    subject_id: str
    before: str | None
    after: str
    note: str | None
    actor: str
    address: str | None
    notice_id: str | None
    created_at: datetime


def change(
    actor: Actor, now: datetime, subject_id: str, before: str | None, after: str, note: str | None = None
) -> Change:
    return Change(
        actor.tenant_id, new_id("aud"), subject_id, before, after, note, actor.name, actor.address,
        actor.notice_id, now,
    )  # fmt: skip


async def write(tx: Sql, actor: Actor, now: datetime, subject_id: str, what: str, note: str | None = None) -> None:
    """Records an act on something that has no states, such as a key or a connection."""
    await insert_all(tx, "audit", [change(actor, now, subject_id, None, what, note)])
