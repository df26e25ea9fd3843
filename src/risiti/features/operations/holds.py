"""After a restore the books are behind the world, so nothing that cannot be undone happens until they catch up."""

from collections.abc import Sequence
from datetime import datetime
from functools import partial

from pydantic import BaseModel

from risiti import outbox
from risiti.books.model import Payout
from risiti.books.rules import payout_states
from risiti.books.rules.load_plan import LoadPlan
from risiti.books.rules.payout_states import SEND_JOB
from risiti.books.rules.unit_of_work import UnitOfWork
from risiti.books.service import BATCH_SIZE
from risiti.common.clock import iso
from risiti.common.fields import Form, Note
from risiti.engine import Engine
from risiti.errors import Conflict, Invalid, SecretLost
from risiti.features.payouts import unseen
from risiti.features.payouts.repeats import statements_cover_lost_time
from risiti.features.subscriptions import cutoffs
from risiti.infra import audit
from risiti.infra.audit import Actor
from risiti.infra.db import Row, Sql, one
from risiti.rails.listing import Lists
from risiti.rails.registry import RAILS
from risiti.rails.sending import Sends
from risiti.tenants import keys, restores, second_factors, staff, tenants
from risiti.tenants.tenants import Tenant

_PAUSED_BECAUSE = "The books were restored from a backup, and may lack recent payments."
_FEW_CUT_OFFS = 20  # More than this waiting is for the tenant to confirm.


class Waiting(BaseModel):
    id: str
    reference: str | None
    idempotency_key: str
    amount_minor: int
    currency: str
    same_amount_left_as: list[str]
    """Receipts of money that went out after the backup, and that no payout explains."""


class Vouching(Form):
    note: Note


class Step(BaseModel):
    subject: str
    """The id of a connection or a payout."""
    summary: str


class Hold(BaseModel):
    tenant: str
    backup_taken_at: datetime
    restored_at: datetime
    doubted_keys: list[str]
    """API keys that only take payments and read, until the operator trusts them."""
    locked_out_owners: list[str]
    """Each needs a link to set a password."""
    unreconciled: list[str]
    """Connections."""
    needs_statement: list[str]
    """Connections that can send money, and whose pulls list none that left."""
    pays_unseen: list[str]
    """Connections that can send money, and of which no pull or statement books what left."""
    unknown_payouts: list[str]
    waiting_payouts: list[Waiting]
    """Accepted since the restore. Each could be the retry of a request that was paid, and that the backup never saw."""
    to_do: list[Step]
    """What stands in the way of the release, and how to clear it."""


async def place(engine: Engine) -> None:
    """Does nothing unless a backup has just been loaded. Call it before any job runs."""
    async with engine.db.transaction() as tx:
        await place_in(engine, tx)


async def place_in(engine: Engine, tx: Sql) -> None:
    if not (taken_at := await restores.claim(tx)):
        return
    now = engine.clock.now()
    for tenant_id in await restores.hold_all(tx, taken_at, now):
        actor = Actor(tenant_id, "restore")
        await audit.write(tx, actor, now, actor.tenant_id, "held", f"restored from {taken_at.isoformat()}")
        await cutoffs.pause(tx, actor, _PAUSED_BECAUSE, now)
        # The backup cannot know whose access was taken away since.
        await keys.doubt_all(tx, actor.tenant_id)
        for member in await staff.every(tx, actor.tenant_id):
            await staff.set_password(tx, actor.tenant_id, member.id, None)
            await second_factors.forget(tx, actor.tenant_id, member.id)
        ids = await tx.fetchval(
            "SELECT ARRAY (SELECT id FROM payouts WHERE tenant_id = $1 AND status IN ('pending', 'processing'))",
            actor.tenant_id,
        )
        for start in range(0, len(ids), BATCH_SIZE):
            batch = ids[start : start + BATCH_SIZE]
            await engine.books.change_in(tx, actor, LoadPlan(ids=set(batch)), partial(_doubt, batch))


async def place_since(engine: Engine, since: datetime) -> None:
    """For books that went back in time some other way, such as by the promotion of a standby that lagged."""
    if since > engine.clock.now():
        raise Invalid("--since", "lies in the future.")
    await restores.note(engine.db, since)
    await place(engine)


def _doubt(ids: list[str], unit: UnitOfWork) -> None:
    for id in ids:
        payout_states.doubt_after_restore(unit, unit.get(Payout, id))


async def every(engine: Engine) -> list[Hold]:
    return [await _read(engine, tenant) for tenant in await tenants.every(engine.db) if tenant.held_since]


async def release(
    engine: Engine, actor: Actor, *, force: bool, send_waiting: bool, review_unseen: bool
) -> cutoffs.Cutoffs:
    """Gives the switch on cut-offs, which stays paused if many people would be cut off."""
    tenant_id, now = actor.tenant_id, engine.clock.now()
    tenant = await tenants.get(engine.db, tenant_id)
    hold = await _read(engine, tenant)
    if not force and (hold.unreconciled or hold.needs_statement or hold.unknown_payouts):
        raise Conflict(
            f"Connections not reconciled since the restore: {len(hold.unreconciled)}. Connections whose money out "
            f"only a statement shows: {len(hold.needs_statement)}. Payouts whose outcome is unknown: "
            f"{len(hold.unknown_payouts)}. See `risiti hold list`, which says what to do about each."
        )
    if hold.pays_unseen and not review_unseen:
        told = (step.summary for step in _unseen_steps(await unseen.senders(engine, tenant), tenant))
        raise Conflict(" ".join(told))
    if hold.waiting_payouts and not send_waiting:
        raise Conflict(
            f"Payouts accepted since the restore: {len(hold.waiting_payouts)}. See `risiti hold list`, cancel any "
            "that are no longer wanted, then use --send-waiting."
        )
    async with engine.db.transaction() as tx:
        await restores.release(tx, tenant_id)
        await outbox.make_due(tx, tenant_id, SEND_JOB, now)
        await audit.write(tx, actor, now, tenant_id, "released", "forced" if force else None)
    switch = await cutoffs.get(engine.db, tenant_id, now)
    if switch.reason == _PAUSED_BECAUSE and switch.waiting <= _FEW_CUT_OFFS:
        return await cutoffs.confirm(engine.db, actor, cutoffs.Confirmation(at_most=_FEW_CUT_OFFS), now)
    return switch


async def vouch(engine: Engine, actor: Actor, connection_id: str, form: Vouching) -> None:
    """A person's word in place of a pull. It is taken only where the provider lists nothing."""
    tenant = await tenants.get(engine.db, actor.tenant_id)
    if not tenant.held_since:
        raise Conflict(f"Tenant {tenant.id} is not held.")
    connection = await one(engine.db, "connection", "connections", tenant.id, connection_id)
    if not _takes_a_persons_word(connection):
        raise Conflict(f"{connection['name']} can be reconciled. {_how_to_reconcile(connection)}")
    async with engine.db.transaction() as tx:
        await restores.vouch(tx, tenant.id, connection_id)
        await audit.write(tx, actor, engine.clock.now(), connection_id, "vouched for", form.note)


async def vouch_for_payouts(engine: Engine, actor: Actor, connection_id: str, form: Vouching) -> None:
    """A person's word that no payout of the lost time will come again under a new key. It can follow the release."""
    tenant, now = await tenants.get(engine.db, actor.tenant_id), engine.clock.now()
    if connection_id not in [each.id for each in await unseen.senders(engine, tenant)]:
        raise Conflict(f"No payout waits for anyone's word on what {connection_id} paid out before a restore.")
    async with engine.db.transaction() as tx:
        await restores.vouch_for_payouts(tx, tenant.id, connection_id)
        await outbox.make_due(tx, tenant.id, SEND_JOB, now)
        await audit.write(tx, actor, now, connection_id, "payouts vouched for", form.note)


def _takes_a_persons_word(connection: Row) -> bool:
    return not issubclass(RAILS[connection["provider"]], Lists)


def _how_to_reconcile(connection: Row) -> str:
    if not _takes_a_persons_word(connection):
        return f"Run `risiti reconcile {connection['id']}`, or import a statement of the time since the backup."
    vouching = f"run `risiti hold vouch {connection['id']} --note TEXT`"
    if RAILS[connection["provider"]].passes_money_on:
        return f"It has no pull or statement. Find its payments on the account that they land in, then {vouching}."
    return f"Import a statement of the time since the backup. If no money came in that time, {vouching}."


def _to_do(unreconciled: Sequence[Row], unlisted: Sequence[Row], unknown: Sequence[Row], lost: str) -> list[Step]:
    money_out = (
        f"may have sent money that only a statement shows. Import the portal's statements for all of {lost}, "
        "exported after that. Give --exported-at if a file has no Date of Report."
    )
    payout = "Nobody knows yet whether this payout was paid. Wait for its provider's answer, or decide its review."
    return [
        *(
            Step(subject=row["id"], summary=f"{row['name']} is not reconciled. {_how_to_reconcile(row)}")
            for row in unreconciled
        ),
        *(Step(subject=row["id"], summary=f"{row['name']} {money_out}") for row in unlisted),
        *(Step(subject=row["id"], summary=payout) for row in unknown),
    ]


def _unseen_steps(senders: Sequence[unseen.Sender], tenant: Tenant) -> list[Step]:
    return [
        Step(
            subject=each.id,
            summary=f"Risiti cannot know what {each.name} paid out from {_lost_time(tenant)}: only the provider's "
            "portal shows it. Such a payout or refund is recognised under its first Idempotency-Key, but not under a "
            "new one, as from the console. Release with --review-unseen, and each payout that could be one waits for "
            "an owner's review. Once all who send payouts know which were made, run "
            f"`risiti hold vouch {each.id} --payouts --note TEXT`. From then on, one entered again is paid twice.",
        )
        for each in senders
    ]


def _lost_time(tenant: Tenant) -> str:
    return " to ".join(iso(each) for each in (tenant.lost_since, tenant.lost_until) if each)


async def _needs_statement(engine: Engine, tenant: Tenant, connection_id: str) -> bool:
    try:
        rail = (await engine.connections.get(tenant, connection_id)).rail
    except SecretLost:  # It cannot be pulled either, so it shows as unreconciled.
        return False
    sends_unlisted = isinstance(rail, Sends) and isinstance(rail, Lists) and rail.sends_unlisted
    return sends_unlisted and not await statements_cover_lost_time(engine.db, tenant, connection_id)


async def _read(engine: Engine, tenant: Tenant) -> Hold:
    db, tenant_id, restored_at, taken_at = engine.db, tenant.id, tenant.held_since, tenant.lost_since
    if not (restored_at and taken_at):
        raise Conflict(f"Tenant {tenant_id} is not held.")
    connections = await db.fetch(
        "SELECT id, name FROM connections WHERE tenant_id = $1 AND enabled AND created_at < $2 ORDER BY id",
        *(tenant_id, restored_at),
    )
    unlisted = [row for row in connections if await _needs_statement(engine, tenant, row["id"])]
    # By the hourly pulls, by a pull that reaches back to the backup, by a statement that reaches past it, or by hand.
    unreconciled = await db.fetch(
        """SELECT id, name, provider FROM connections WHERE tenant_id = $1 AND enabled AND created_at < $2
             AND id NOT IN (SELECT unnest(vouched_connections) FROM tenants WHERE id = $1)
             AND id NOT IN (SELECT connection_id FROM pull_cursors WHERE tenant_id = $1 AND pulled_until >= $2)
             AND id NOT IN (
                 SELECT connection_id FROM reports WHERE tenant_id = $1 AND created_at >= $2 AND CASE source
                     WHEN 'file' THEN (body ->> 'until')::timestamptz >= $3
                     ELSE (body ->> 'since')::timestamptz <= $3 AND (body ->> 'until')::timestamptz >= $2 END)
           ORDER BY id""",
        *(tenant_id, restored_at, taken_at),
    )
    unknown = await db.fetch(
        "SELECT id FROM payouts WHERE tenant_id = $1 AND status = 'processing' AND outcome_unknown ORDER BY id",
        tenant_id,
    )
    waiting = await db.fetch(
        """SELECT id, reference, idempotency_key, amount_minor, currency, ARRAY (
                  SELECT coalesce(number, id) FROM receipts
                  WHERE tenant_id = $1 AND created_at >= $2 AND direction = 'out' AND payout_id IS NULL
                    AND (amount_minor, currency) = (payouts.amount_minor, payouts.currency)
                    AND occurred_at >= $3::timestamptz - interval '1 day') AS same_amount_left_as
           FROM payouts WHERE tenant_id = $1 AND status = 'pending' ORDER BY id""",
        *(tenant_id, restored_at, taken_at),
    )
    doubted = await db.fetch(
        "SELECT id FROM api_keys WHERE tenant_id = $1 AND doubted AND revoked_at IS NULL ORDER BY id", tenant_id
    )
    owners = await db.fetch(
        "SELECT email FROM staff WHERE tenant_id = $1 AND role = 'owner' AND enabled AND password_hash IS NULL",
        tenant_id,
    )
    senders = await unseen.senders(engine, tenant)
    return Hold(
        tenant=tenant_id,
        backup_taken_at=taken_at,
        restored_at=restored_at,
        doubted_keys=[row["id"] for row in doubted],
        locked_out_owners=[row["email"] for row in owners],
        unreconciled=[row["id"] for row in unreconciled],
        needs_statement=[row["id"] for row in unlisted],
        pays_unseen=[each.id for each in senders],
        unknown_payouts=[row["id"] for row in unknown],
        waiting_payouts=[Waiting(**row) for row in waiting],
        to_do=_to_do(unreconciled, unlisted, unknown, _lost_time(tenant)) + _unseen_steps(senders, tenant),
    )
