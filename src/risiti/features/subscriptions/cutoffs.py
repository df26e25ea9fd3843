"""The switch that lets an expiry shut a login out. A wrong end date must not disconnect a town."""

from collections.abc import Collection, Iterable
from datetime import datetime, timedelta
from typing import Literal

from pydantic import Field

from risiti import outbox
from risiti.common.fields import Form, Note, View
from risiti.errors import Conflict
from risiti.features.subscriptions.model import Subscription
from risiti.features.subscriptions.subscriber import Subscriber
from risiti.features.subscriptions.timers import wake_all
from risiti.infra import audit
from risiti.infra.audit import Actor
from risiti.infra.db import Database, Row, Sql

_WAVE_LASTS = timedelta(hours=1)
_SMALLEST_WAVE = 20  # Fewer is no wave, however small the business.
_LOGINS = "login IS NOT NULL AND enabled AND NOT suspended"
_WAITING = f"{_LOGINS} AND cut_off_at IS NULL AND (grace_until IS NULL OR grace_until <= $2)"


class Confirmation(Form):
    at_most: int | None = Field(None, ge=0, description="Refuse if more people than this would be cut off now.")
    wave_percent: int | None = Field(None, ge=1, le=100, description="Pause when more of all logins go in an hour.")


class Pause(Form):
    reason: Note = "Paused by hand."


class Cutoffs(View):
    state: Literal["off", "on", "paused"] = "off"
    reason: str | None = Field(None, description="Why they are paused.")
    waiting: int = Field(description="Expired logins that still work, and go once cut-offs are on.")
    wave_percent: int = 10
    confirmed_at: datetime | None = None
    version: int = 1


async def get(db: Sql, tenant_id: str, now: datetime) -> Cutoffs:
    row = await db.fetchrow("SELECT * FROM cutoffs WHERE tenant_id = $1", tenant_id)
    waiting = await db.fetchval(
        f"SELECT count(*) FROM subscriptions WHERE tenant_id = $1 AND {_WAITING}", tenant_id, now
    )
    return Cutoffs(**dict(row or {}), waiting=waiting)


async def waiting_logins(db: Sql, tenant_id: str, now: datetime) -> list[str]:
    query = f"SELECT login FROM subscriptions WHERE tenant_id = $1 AND {_WAITING} ORDER BY login"
    return [row["login"] for row in await db.fetch(query, tenant_id, now)]


async def confirm(db: Database, actor: Actor, form: Confirmation, now: datetime) -> Cutoffs:
    async with db.transaction() as tx:
        await _lock(tx, [actor.tenant_id])
        await tx.execute(
            """UPDATE cutoffs SET state = 'on', reason = NULL, confirmed_at = $2, version = version + 1,
                   wave_percent = coalesce($3, wave_percent) WHERE tenant_id = $1""",
            *(actor.tenant_id, now, form.wave_percent),
        )
        switch = await _announce(tx, actor, now, "confirmed")
        if form.at_most is not None and switch.waiting > form.at_most:
            raise Conflict(f"{switch.waiting} people would be cut off, so nothing changed.", waiting=switch.waiting)
        await wake_all(tx, actor.tenant_id, now, _WAITING, now)
        return switch


async def pause_now(db: Database, actor: Actor, form: Pause, now: datetime) -> Cutoffs:
    """As `pause`, in a transaction of its own, for a person who asks for it."""
    async with db.transaction() as tx:
        await pause(tx, actor, form.reason, now)
    return await get(db, actor.tenant_id, now)


async def pause(tx: Sql, actor: Actor, reason: str, now: datetime) -> None:
    """Until the tenant confirms again. Those who are cut off already stay so, and a switch that is off stays off."""
    if await tx.fetchval(
        """UPDATE cutoffs SET state = 'paused', reason = $2, version = version + 1
           WHERE tenant_id = $1 AND state = 'on' RETURNING true""",
        *(actor.tenant_id, reason),
    ):
        await _announce(tx, actor, now, "paused")


async def resume_after_false_wave(tx: Sql, tenant_id: str, now: datetime, future: datetime) -> None:
    """A clock that was ahead made everyone seem to expire. A wave that is real pauses the switch again."""
    actor = Actor.engine(tenant_id)
    if await tx.fetchval(
        """UPDATE cutoffs SET state = 'on', reason = NULL, version = version + 1
           WHERE tenant_id = $1 AND state = 'paused' AND EXISTS (SELECT FROM audit
               WHERE (tenant_id, subject_id, after, actor, note) = ($1, $1, 'cutoffs_paused', $2, cutoffs.reason)
                 AND created_at > $3) RETURNING true""",
        *(tenant_id, actor.name, future),
    ):
        await _announce(tx, actor, now, "confirmed")
        await wake_all(tx, tenant_id, now, _WAITING, now)


async def cut_off_expired(tx: Sql, subscribers: Iterable[Subscriber]) -> None:
    """Where the tenant's switch allows it. A login that is part of a wave pauses the switch instead."""
    expired = [(subscriber, line) for subscriber in subscribers for line in subscriber.to_cut_off()]
    switches = await _lock(tx, {line.tenant_id for _, line in expired})
    paused_by_wave: dict[str, bool] = {}
    for subscriber, line in expired:
        switch = switches[tenant_id := line.tenant_id]
        if switch["state"] != "on":
            continue
        if tenant_id not in paused_by_wave and _may_be_in_wave(line, switch):
            paused_by_wave[tenant_id] = await _pause_if_wave(tx, switch, subscriber.unit.now)
        if not paused_by_wave.get(tenant_id):
            subscriber.cut_off(line)


def _may_be_in_wave(line: Subscription, switch: Row) -> bool:
    if line.grace_until is None:  # It never had service to lose.
        return False
    return bool(switch["wave_percent"] < 100 and max(line.grace_until, line.created_at) > switch["confirmed_at"])


async def _pause_if_wave(tx: Sql, switch: Row, now: datetime) -> bool:
    tenant_id = switch["tenant_id"]
    # Those whose own jobs have yet to run count too, so that a wave is stopped before its first cut-off.
    wave = await tx.fetchval(
        f"""SELECT count(*) FROM subscriptions WHERE tenant_id = $1 AND {_LOGINS}
                AND grace_until <= $2 AND (cut_off_at IS NULL OR cut_off_at > $3)
                AND greatest(grace_until, created_at) > $4""",
        *(tenant_id, now, now - _WAVE_LASTS, switch["confirmed_at"]),
    )
    if wave <= _SMALLEST_WAVE:
        return False
    logins = await tx.fetchval(
        f"SELECT count(*) FROM (SELECT FROM subscriptions WHERE tenant_id = $1 AND {_LOGINS} LIMIT $2) AS enough",
        *(tenant_id, wave * 100 // switch["wave_percent"] + 1),
    )
    if wave * 100 <= logins * switch["wave_percent"]:
        return False
    await pause(tx, Actor.engine(tenant_id), f"{wave} of {logins} logins expired within an hour.", now)
    return True


async def _lock(tx: Sql, tenant_ids: Collection[str]) -> dict[str, Row]:
    """Taken after any customer's lock, in the order of the tenants' ids."""
    if not tenant_ids:
        return {}
    ids = list(tenant_ids)
    await tx.execute("INSERT INTO cutoffs (tenant_id) SELECT unnest($1::text[]) ORDER BY 1 ON CONFLICT DO NOTHING", ids)
    rows = await tx.fetch("SELECT * FROM cutoffs WHERE tenant_id = ANY ($1) ORDER BY tenant_id FOR NO KEY UPDATE", ids)
    return {row["tenant_id"]: row for row in rows}


async def _announce(tx: Sql, actor: Actor, now: datetime, what: str) -> Cutoffs:
    tenant_id = actor.tenant_id
    switch = await get(tx, tenant_id, now)
    await audit.write(tx, actor, now, tenant_id, f"cutoffs_{what}", switch.reason or f"{switch.waiting} waiting")
    await outbox.publish(tx, [outbox.Event(tenant_id, f"cutoffs.{what}", tenant_id, switch.model_dump(), now)])
    return switch
