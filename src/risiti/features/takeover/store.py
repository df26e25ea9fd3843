"""The take-overs' own rows, and what they need to know of the books."""

import json
from collections.abc import AsyncIterator, Collection, Mapping, Sequence
from contextlib import asynccontextmanager
from dataclasses import dataclass
from datetime import datetime
from typing import Any, Literal

from pydantic import Field

from risiti.common.fields import View
from risiti.common.ids import new_id
from risiti.engine import Engine
from risiti.errors import Conflict
from risiti.features.subscriptions.model import Plan
from risiti.features.takeover.carrying import Withdrawn
from risiti.features.takeover.model import Source
from risiti.features.takeover.planning import KnownCustomer, Waits
from risiti.features.takeover.report import Report
from risiti.infra.db import Database, Sql, insert_all, lock_id
from risiti.tenants.vault import LOST

State = Literal["running", "stopped", "applied", "switched", "undoing", "undone"]


class Takeover(View):
    id: str
    source: Source
    state: State
    error: str | None = Field(description="Why it stopped.")
    report: Report
    created_at: datetime


@dataclass(frozen=True, slots=True)
class TakenLogin:
    tenant_id: str
    login: str
    takeover_id: str
    source: str
    waits: Waits | None
    pool: str | None


class Busy(Conflict):
    def __init__(self) -> None:
        super().__init__("A take-over is being applied or undone just now. Try again in a minute.")


@asynccontextmanager
async def alone(db: Database, tenant_id: str) -> AsyncIterator[None]:
    """The lock goes with its connection, so a crash leaves nothing to clear away."""
    async with db.transaction() as tx:
        await tx.execute("SET LOCAL idle_in_transaction_session_timeout = '30min'")
        if not await tx.fetchval("SELECT pg_try_advisory_xact_lock($1)", lock_id("takeover", tenant_id)):
            raise Busy
        yield


async def every(db: Sql, tenant_id: str, *states: State) -> list[Takeover]:
    """The latest first."""
    query = f"SELECT {', '.join(Takeover.model_fields)} FROM takeovers WHERE tenant_id = $1 ORDER BY id DESC"
    found = [Takeover.model_validate(dict(row)) for row in await db.fetch(query, tenant_id)]
    return [each for each in found if each.state in states or not states]


async def add(tx: Sql, tenant_id: str, report: Report, now: datetime) -> str:
    id = new_id("tko")
    await tx.execute(
        "INSERT INTO takeovers (tenant_id, id, source, state, report, created_at) VALUES ($1, $2, $3, $4, $5, $6)",
        *(tenant_id, id, report.source, "running", report.model_dump(), now),
    )
    return id


async def set_state(db: Sql, tenant_id: str, ids: Sequence[str], state: State, error: str | None = None) -> None:
    query = "UPDATE takeovers SET state = $3, error = $4 WHERE tenant_id = $1 AND id = ANY ($2)"
    await db.execute(query, tenant_id, ids, state, error)


async def set_report(db: Sql, tenant_id: str, id: str, report: Report) -> None:
    query = "UPDATE takeovers SET report = $3 WHERE tenant_id = $1 AND id = $2"
    await db.execute(query, tenant_id, id, report.model_dump())


async def snapshot_of(engine: Engine, tenant_id: str, id: str) -> dict[str, Any]:
    sealed = await engine.db.fetchval("SELECT sealed FROM takeovers WHERE tenant_id = $1 AND id = $2", tenant_id, id)
    if sealed == LOST:
        raise Conflict("The record of the logins before the take-over was lost with this server's secret key.")
    return dict(json.loads(engine.vault.unseal(sealed, id))) if sealed else {}


async def add_to_snapshot(engine: Engine, tenant_id: str, id: str, logins: Mapping[str, Any]) -> None:
    sealed = engine.vault.seal(json.dumps({**await snapshot_of(engine, tenant_id, id), **logins}).encode(), id)
    await engine.db.execute("UPDATE takeovers SET sealed = $3 WHERE tenant_id = $1 AND id = $2", tenant_id, id, sealed)


async def add_logins(tx: Sql, logins: Sequence[TakenLogin]) -> None:
    replacing = """ON CONFLICT (tenant_id, login) DO UPDATE
                   SET takeover_id = excluded.takeover_id, source = excluded.source, waits = excluded.waits,
                       pool = excluded.pool"""
    await insert_all(tx, "takeover_logins", logins, replacing)


async def logins_of(db: Sql, tenant_id: str, ids: Sequence[str]) -> list[TakenLogin]:
    query = "SELECT * FROM takeover_logins WHERE tenant_id = $1 AND takeover_id = ANY ($2) ORDER BY login"
    return [TakenLogin(**row) for row in await db.fetch(query, tenant_id, ids)]


async def waiting(db: Sql, tenant_id: str, why: Waits) -> list[TakenLogin]:
    query = "SELECT * FROM takeover_logins WHERE tenant_id = $1 AND waits = $2 ORDER BY login"
    return [TakenLogin(**row) for row in await db.fetch(query, tenant_id, why)]


async def stop_waiting(db: Sql, tenant_id: str, logins: Collection[str]) -> None:
    query = "UPDATE takeover_logins SET waits = NULL WHERE tenant_id = $1 AND login = ANY ($2)"
    await db.execute(query, tenant_id, list(logins))


async def mark_undone(tx: Sql, tenant_id: str, ids: Sequence[str]) -> None:
    query = "UPDATE takeovers SET state = 'undone', error = NULL, sealed = NULL WHERE tenant_id = $1 AND id = ANY ($2)"
    await tx.execute(query, tenant_id, ids)
    await tx.execute("DELETE FROM takeover_logins WHERE tenant_id = $1 AND takeover_id = ANY ($2)", tenant_id, ids)


async def known_customers(db: Sql, tenant_id: str, keys: Collection[str], currency: str) -> dict[str, KnownCustomer]:
    rows = await db.fetch(
        """SELECT account_key, id, name, withdrawn.*,
                  coalesce((SELECT balance_minor FROM credit_of($1, id) WHERE currency = $3), 0) AS credit_minor,
                  EXISTS (SELECT FROM subscriptions
                      WHERE tenant_id = $1 AND customer_id = customers.id AND enabled OFFSET 0) AS is_subscribed,
                  (SELECT coalesce(sum(amount_minor - reversed_minor), 0)::bigint FROM receipts
                   WHERE tenant_id = $1 AND customer_id = customers.id AND leg = 'in' AND merged_into IS NULL
                     AND currency = $3) AS paid_minor
           FROM customers LEFT JOIN LATERAL (
               SELECT withdrawn_at, paid_until, to_json(plans) AS plan
               FROM subscriptions AS line JOIN plans ON (plans.tenant_id, plans.id) = ($1, plan_id)
               WHERE line.tenant_id = $1 AND customer_id = customers.id AND withdrawn_at IS NOT NULL
                 AND NOT line.enabled AND currency = $3
               ORDER BY withdrawn_at DESC LIMIT 1) AS withdrawn ON true
           WHERE tenant_id = $1 AND account_key = ANY ($2)""",
        *(tenant_id, list(keys), currency),
    )
    return {
        row["account_key"]: KnownCustomer(
            *(row["id"], row["name"], row["credit_minor"], row["is_subscribed"], row["paid_minor"]),
            row["plan"] and Withdrawn(row["withdrawn_at"], Plan.model_validate(row["plan"]), row["paid_until"]),
        )
        for row in rows
    }


async def known_logins(db: Sql, tenant_id: str) -> dict[str, str]:
    """A cancelled subscription counts while it has its login, so that running again undoes no cancellation."""
    rows = await db.fetch(
        """SELECT lower(login) AS login, account_key FROM subscriptions
           JOIN customers ON (customers.tenant_id, customers.id) = ($1, customer_id)
           WHERE subscriptions.tenant_id = $1 AND login IS NOT NULL""",
        tenant_id,
    )
    return {row["login"]: row["account_key"] for row in rows}


async def subscriptions_of(db: Sql, tenant_id: str, logins: Collection[str]) -> list[str]:
    query = "SELECT id FROM subscriptions WHERE tenant_id = $1 AND login = ANY ($2)"
    return [row["id"] for row in await db.fetch(query, tenant_id, list(logins))]
