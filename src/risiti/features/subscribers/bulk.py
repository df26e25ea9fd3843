"""An action on a selection. Its preview is stored, and confirming it queues one job for each customer in it.

Each job commits its change together with its line's status, so nothing happens twice, whatever is repeated or killed.
"""

from dataclasses import dataclass
from datetime import datetime, timedelta
from typing import Any, Literal

from pydantic import Field, TypeAdapter

from risiti import outbox
from risiti.common.fields import Form, View
from risiti.common.ids import new_id
from risiti.engine import Engine
from risiti.errors import Conflict
from risiti.features.messages import announcements
from risiti.features.subscribers import actions, previews
from risiti.features.subscribers.actions import Action, ChangePlan, LineEffect, SendSms
from risiti.features.subscribers.previews import Totals
from risiti.features.subscribers.selecting import Selection
from risiti.features.subscriptions import plans
from risiti.infra import audit
from risiti.infra.audit import Actor
from risiti.infra.db import Page, Paging, Row, Sql, insert_all, one, page
from risiti.outbox import Job, NewJob
from risiti.tenants.keys import Caller

JOB = "bulk_action.apply"
_FRESH_FOR = timedelta(hours=1)
_DAY = timedelta(days=1)

LineStatus = Literal["waiting", "done", "skipped"]
_ACTION: TypeAdapter[Action] = TypeAdapter(Action)

_ACTIONS = """(
    SELECT *, (SELECT json_object_agg(status, lines) FROM (
                   SELECT status, count(*) AS lines FROM bulk_action_lines
                   WHERE tenant_id = $1 AND action_id = this.id GROUP BY 1) AS each) AS lines,
              (SELECT max(confirmed_at) FROM bulk_actions
               WHERE (tenant_id, selection, action - 'reason') = ($1, this.selection, this.action - 'reason')
                 AND id <> this.id AND confirmed_at > this.created_at - interval '24 hours'
                 AND this.confirmed_at IS NULL) AS same_confirmed_at
    FROM bulk_actions AS this WHERE tenant_id = $1) AS actions"""
_LINES = """(
    SELECT lines.*, account_number, name FROM bulk_action_lines AS lines
    JOIN customers ON (customers.tenant_id, customers.id) = ($1, customer_id) WHERE lines.tenant_id = $1) AS lines"""


class NewBulkAction(Form):
    selection: Selection
    action: Action


class BulkAction(View):
    id: str
    status: Literal["preview", "expired", "running", "done"]
    selection: Selection
    action: Action
    totals: Totals = Field(description="As they were previewed.")
    waiting: int
    done: int
    skipped: int
    same_confirmed_at: datetime | None = Field(description="A warning: the same action was confirmed within a day.")
    confirmed_by: str | None
    confirmed_at: datetime | None
    created_at: datetime


class BulkLine(LineEffect):
    id: str
    subscription: str = Field(validation_alias="subscription_id")
    customer: str = Field(validation_alias="customer_id")
    account_number: str
    name: str
    status: LineStatus
    created_at: datetime


@dataclass(frozen=True, slots=True)
class _Line:
    tenant_id: str
    id: str
    action_id: str
    subscription_id: str
    customer_id: str
    status: LineStatus
    effect: dict[str, Any]
    created_at: datetime


async def preview(engine: Engine, caller: Caller, form: NewBulkAction) -> BulkAction:
    """Changes no subscriber."""
    db, tenant_id, id, action = engine.db, caller.tenant.id, new_id("bulk"), form.action
    plan = await plans.on_offer(db, tenant_id, action.plan) if isinstance(action, ChangePlan) else None
    foreseen, totals = await previews.foresee(engine, caller, id, form.selection, action)
    now = engine.clock.now()
    lines = [
        _Line(tenant_id, new_id("bln"), id, it.id, it.customer, _status(effect, "waiting"), effect.model_dump(), now)
        for it, effect in reversed(foreseen)  # Lists give the newest first.
    ]
    db.last_step()
    async with db.transaction() as tx:
        await tx.execute(
            "DELETE FROM bulk_actions WHERE tenant_id = $1 AND confirmed_at IS NULL AND created_at < $2",
            *(tenant_id, now - _DAY),
        )
        await tx.execute(
            """INSERT INTO bulk_actions (tenant_id, id, selection, action, totals, plan_version, created_at)
               VALUES ($1, $2, $3, $4, $5, $6, $7)""",
            *(tenant_id, id, form.selection, action, totals, plan and plan.version, now),
        )
        await insert_all(tx, "bulk_action_lines", lines)
        return await get(tx, tenant_id, id, now)


async def confirm(engine: Engine, actor: Actor, id: str) -> BulkAction:
    """A repeat changes nothing, and says how far it has come."""
    tenant_id, now = actor.tenant_id, engine.clock.now()
    async with engine.db.transaction() as tx:
        row = await one(tx, "bulk action", "bulk_actions", tenant_id, id, "FOR NO KEY UPDATE")
        if row["confirmed_at"] is None:
            await _require_fresh(tx, row, now)
            await tx.execute(
                "UPDATE bulk_actions SET confirmed_by = $3, confirmed_at = $4 WHERE tenant_id = $1 AND id = $2",
                *(tenant_id, id, actor.name, now),
            )
            await audit.write(tx, actor, now, id, "confirmed", row["action"]["kind"])
            customers = await tx.fetch(
                """SELECT DISTINCT customer_id FROM bulk_action_lines
                   WHERE tenant_id = $1 AND action_id = $2 AND status = 'waiting'""",
                *(tenant_id, id),
            )
            await outbox.enqueue(tx, [_job(tenant_id, id, customer_id, now) for (customer_id,) in customers])
        return await get(tx, tenant_id, id, now)


def _job(tenant_id: str, id: str, customer_id: str, now: datetime) -> NewJob:
    payload = {"customer": customer_id}
    return NewJob(tenant_id=tenant_id, kind=JOB, subject_id=id, payload=payload, run_at=now, created_at=now)


async def _require_fresh(tx: Sql, row: Row, now: datetime) -> None:
    if _is_stale(row, now):
        raise Conflict("That preview is over an hour old, so nothing was done. Make a new one.", code="preview-stale")
    if row["plan_version"]:
        plan = await plans.get(tx, row["tenant_id"], row["action"]["plan"])
        if plan.version != row["plan_version"]:
            raise Conflict(f"{plan.name} has changed since the preview. Make a new one.", code="preview-stale")


def _is_stale(row: Row, now: datetime) -> bool:
    return bool(abs(now - row["created_at"]) > _FRESH_FOR)  # It lies ahead if the clock was wrong.


async def apply(engine: Engine, job: Job) -> None:
    """One customer's part. Whatever they paid since the preview counts, as it starts from how things stand now."""
    tenant_id, id, customer_id = job.tenant_id, str(job.subject_id), job.payload["customer"]

    async def work(tx: Sql) -> None:
        row, now = await one(tx, "bulk action", "bulk_actions", tenant_id, id), engine.clock.now()
        lines = await tx.fetch(
            """SELECT subscription_id, effect FROM bulk_action_lines
               WHERE (tenant_id, action_id, customer_id, status) = ($1, $2, $3, 'waiting')
               ORDER BY id DESC FOR NO KEY UPDATE""",
            *(tenant_id, id, customer_id),
        )
        effects = {line["subscription_id"]: LineEffect.model_validate(line["effect"]) for line in lines}
        action = _ACTION.validate_python(row["action"])
        if isinstance(action, SendSms):
            for effect in effects.values():
                if not await announcements.queue(tx, tenant_id, id, customer_id, effect.text or "", now):
                    effect.skipped = previews.NO_PHONE
        elif effects:
            actor = Actor(tenant_id, row["confirmed_by"])
            effects = await actions.change(tx, engine.books, actor, id, action, {customer_id: list(effects)})
        for subscription_id, effect in effects.items():
            await tx.execute(
                """UPDATE bulk_action_lines SET status = $5, effect = $6
                   WHERE (tenant_id, action_id, customer_id, subscription_id) = ($1, $2, $3, $4)""",
                *(tenant_id, id, customer_id, subscription_id, _status(effect, "done"), effect),
            )
        await outbox.finish(tx, job, now)

    await engine.db.atomically(work)


def _status(effect: LineEffect, otherwise: LineStatus) -> LineStatus:
    return "skipped" if effect.skipped else otherwise


def _view(row: Row, now: datetime) -> BulkAction:
    lines = {"waiting": 0, "done": 0, "skipped": 0} | row["lines"]
    if row["confirmed_at"]:
        status = "running" if lines["waiting"] else "done"
    else:
        status = "expired" if _is_stale(row, now) else "preview"
    return BulkAction.model_validate({**row, **lines, "status": status})


async def get(db: Sql, tenant_id: str, id: str, now: datetime) -> BulkAction:
    return _view(await one(db, "bulk action", _ACTIONS, tenant_id, id), now)


async def find(
    db: Sql, tenant_id: str, paging: Paging, now: datetime, confirmed: bool | None = None
) -> Page[BulkAction]:
    where = {"(confirmed_at IS NOT NULL) = ?": confirmed}
    return await page(db, lambda row: _view(row, now), _ACTIONS, tenant_id, paging, where)


async def lines_of(db: Sql, tenant_id: str, id: str, paging: Paging, status: LineStatus | None) -> Page[BulkLine]:
    await one(db, "bulk action", "bulk_actions", tenant_id, id)
    where = {"action_id = ?": id, "status = ?": status}
    return await page(
        db, lambda row: BulkLine.model_validate({**row, **row["effect"]}), _LINES, tenant_id, paging, where
    )
