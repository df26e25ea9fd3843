"""What a period costs, how long it lasts, and what it gives."""

import re
from collections.abc import Sequence
from datetime import datetime
from typing import Annotated

from pydantic import AfterValidator, Field

from risiti.common.fields import AmountMinor, CurrencyCode, Form, Name, line
from risiti.common.ids import new_id
from risiti.errors import Invalid
from risiti.features.subscriptions.durations import Duration, FixedDuration
from risiti.features.subscriptions.model import Plan
from risiti.features.subscriptions.timers import wake_all
from risiti.infra import audit
from risiti.infra.audit import Actor
from risiti.infra.db import Database, Page, Paging, Sql, one, page

Kbps = Annotated[int, Field(strict=True, gt=0, le=100_000_000)]
_PAIR = r"[0-9]+(?:\.[0-9]+)?[kKMGs]?(?:/[0-9]+(?:\.[0-9]+)?[kKMGs]?)?"


def _burst(typed: str) -> str:
    if not re.fullmatch(rf"{_PAIR}(?: {_PAIR}){{0,4}}", burst := " ".join(typed.split())):
        raise ValueError("must be what follows the speed in a MikroTik rate limit, such as 8M/16M 4M/8M 8/8.")
    return burst


Burst = Annotated[str, line(128), AfterValidator(_burst)]


class _Terms(Form):
    grace: FixedDuration | None = Field(None, description="How long service goes on after the end.")
    reminders: list[FixedDuration] = Field([], max_length=5, description="How long before the end to send each.")
    download_kbps: Kbps | None = None
    upload_kbps: Kbps | None = None
    burst: Burst | None = Field(None, description="What follows the speed in a MikroTik rate limit.")
    ppp_profile: Name | None = Field(None, description="Its profile on MikroTik routers without RADIUS.")


class NewPlan(_Terms):
    name: Name
    amount_minor: AmountMinor
    currency: CurrencyCode
    period: Duration


class PlanChange(_Terms):
    name: Name | None = None
    amount_minor: AmountMinor | None = Field(None, description="For periods bought from now on.")
    enabled: bool = Field(True, description="A disabled plan takes no new subscribers, and keeps those that it has.")


async def create(db: Database, actor: Actor, form: NewPlan, now: datetime) -> Plan:
    plan = Plan(id=new_id("pln"), enabled=True, version=1, created_at=now, **form.model_dump())
    await add_drafts(db, actor, [plan], now)
    return plan


async def add_drafts(db: Database, actor: Actor, drafts: Sequence[Plan], now: datetime) -> None:
    async with db.transaction() as tx:
        for plan in drafts:
            await _save(tx, actor.tenant_id, plan)
            await audit.write(tx, actor, now, plan.id, "created")


async def change(db: Database, actor: Actor, id: str, form: PlanChange, now: datetime) -> Plan:
    changes = form.model_dump(exclude_unset=True)
    async with db.transaction() as tx:
        old = Plan.model_validate(await one(tx, "plan", "plans", actor.tenant_id, id, "FOR NO KEY UPDATE"))
        plan = old.model_copy(update=changes | {"version": old.version + 1})
        plan.name, plan.amount_minor = plan.name or old.name, plan.amount_minor or old.amount_minor
        await _save(tx, actor.tenant_id, plan)
        await audit.write(tx, actor, now, id, "changed", ", ".join(changes))
        if changes.keys() - {"name", "enabled"}:
            await wake_all(tx, actor.tenant_id, now, "$2 IN (plan_id, next_plan_id) AND enabled", id, replanned=True)
    return plan


async def _save(tx: Sql, tenant_id: str, plan: Plan) -> None:
    if (plan.download_kbps is None) != (plan.upload_kbps is None):
        raise Invalid("upload_kbps", "and download_kbps go together: give both or neither.")
    if plan.burst and plan.download_kbps is None:
        raise Invalid("burst", "needs a speed to go with it.")
    await tx.execute(
        f"""INSERT INTO plans SELECT * FROM json_populate_record(NULL::plans, $1) ON CONFLICT (tenant_id, id)
            DO UPDATE SET {", ".join(f"{name} = excluded.{name}" for name in (*PlanChange.model_fields, "version"))}""",
        plan.model_dump() | {"tenant_id": tenant_id},
    )


async def get(db: Sql, tenant_id: str, id: str) -> Plan:
    return Plan.model_validate(await one(db, "plan", "plans", tenant_id, id))


async def on_offer(db: Sql, tenant_id: str, id: str) -> Plan:
    plan = await get(db, tenant_id, id)
    if not plan.enabled:
        raise Invalid("plan", "is disabled, so it takes no new subscribers.")
    return plan


async def every_on_offer(db: Sql, tenant_id: str) -> list[Plan]:
    rows = await db.fetch("SELECT * FROM plans WHERE tenant_id = $1 AND enabled", tenant_id)
    return [Plan.model_validate(dict(row)) for row in rows]


async def find(db: Sql, tenant_id: str, paging: Paging) -> Page[Plan]:
    return await page(db, Plan.model_validate, "plans", tenant_id, paging)
