"""The rows that each repair changed, from which they can be put back. They may hold passwords, and so are sealed."""

from collections.abc import Sequence
from datetime import datetime

from pydantic import Field, TypeAdapter

from risiti.common.fields import View
from risiti.common.ids import new_id
from risiti.engine import Engine
from risiti.errors import Conflict
from risiti.features.access.actual import Change
from risiti.infra import audit
from risiti.infra.audit import Actor
from risiti.infra.db import Page, Paging, Sql, one, page
from risiti.tenants.vault import LOST

_CHANGES = TypeAdapter(list[Change])


class RepairView(View):
    id: str
    logins: list[str] = Field(description="Those whose rows it was to change.")
    automatic: bool = Field(description="Whether Risiti made it by itself, so that a plan prevails over a group.")
    undone_at: datetime | None
    created_at: datetime


async def save(engine: Engine, actor: Actor, changes: Sequence[Change]) -> str:
    """Call it before making the changes, so that a crash cannot leave one unrecorded."""
    id, now, logins = new_id("rep"), engine.clock.now(), sorted({change.login for change in changes})
    async with engine.db.transaction() as tx:
        await tx.execute(
            """INSERT INTO login_repairs (tenant_id, id, logins, automatic, sealed, created_at)
               VALUES ($1, $2, $3, $4, $5, $6)""",
            *(actor.tenant_id, id, logins, actor == Actor.engine(actor.tenant_id)),
            *(engine.vault.seal(_CHANGES.dump_json(list(changes)), id), now),
        )
        await audit.write(tx, actor, now, id, "created")
    return id


async def changes_of(engine: Engine, tenant_id: str, id: str) -> list[Change]:
    row = await one(engine.db, "repair", "login_repairs", tenant_id, id)
    if row["sealed"] == LOST:
        raise Conflict("The record of that repair was lost with this server's secret key.")
    return _CHANGES.validate_json(engine.vault.unseal(row["sealed"], id))


async def latest(db: Sql, tenant_id: str) -> str | None:
    """The id of the last that a person made and has not undone."""
    query = """SELECT max(id) FROM login_repairs
               WHERE tenant_id = $1 AND NOT automatic AND undone_at IS NULL AND sealed <> $2"""
    id: str | None = await db.fetchval(query, tenant_id, LOST)
    return id


async def mark_undone(tx: Sql, actor: Actor, id: str, now: datetime) -> None:
    query = "UPDATE login_repairs SET undone_at = $3 WHERE tenant_id = $1 AND id = $2"
    await tx.execute(query, actor.tenant_id, id, now)
    await audit.write(tx, actor, now, id, "undone")


async def get(db: Sql, tenant_id: str, id: str) -> RepairView:
    return RepairView.model_validate(dict(await one(db, "repair", "login_repairs", tenant_id, id)))


async def find(db: Sql, tenant_id: str, paging: Paging) -> Page[RepairView]:
    return await page(db, RepairView.model_validate, "login_repairs", tenant_id, paging)
