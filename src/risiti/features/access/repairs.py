"""Puts right what the audit finds. A repair is previewed, made only as it was shown, recorded, and can be undone."""

import hashlib
from collections.abc import AsyncIterator, Sequence
from contextlib import asynccontextmanager

from pydantic import Field

from risiti import outbox
from risiti.common.fields import Form, View
from risiti.engine import Engine
from risiti.errors import BadGateway, Conflict, Invalid
from risiti.features.access import audits, kept, recording, repair_records, store
from risiti.features.access.actual import Change, Wanted, inverse
from risiti.features.access.audits import Compared
from risiti.features.access.backend import Backend
from risiti.features.access.health import Unreachable
from risiti.features.access.model import Entitlement
from risiti.features.access.repair_records import RepairView
from risiti.tenants.keys import Caller


class RepairScope(Form):
    logins: list[str] | None = Field(
        None,
        min_length=1,
        max_length=10_000,
        description="By default, all that have a finding. One that nobody is billed for is shut out only if named.",
    )


class NewRepair(RepairScope):
    digest: str = Field(description="From the preview.")


class PlannedChange(View):
    login: str
    table: str
    summary: str


class RepairPreview(View):
    changes: list[PlannedChange]
    not_repairable: list[str] = Field(description="Logins with a finding for which there is no change to make.")
    digest: str


class RepairOutcome(RepairView):
    skipped: list[str] = Field(description="Logins that were left alone, because their rows or subscription changed.")


class PreviewOutdated(Conflict):
    def __init__(self) -> None:
        super().__init__("The logins have changed since the preview, and nothing was repaired. Preview it again.")


async def preview(engine: Engine, tenant_id: str, scope: RepairScope) -> RepairPreview:
    async with _reaching(engine, tenant_id) as backend:
        chosen, changes = await _plan(engine, backend, tenant_id, scope)
    return RepairPreview(
        changes=[PlannedChange(login=each.login, table=each.table, summary=each.summary) for each in changes],
        not_repairable=sorted(chosen.keys() - {change.login for change in changes}),
        digest=_digest(changes),
    )


async def make(engine: Engine, caller: Caller, form: NewRepair) -> RepairOutcome:
    tenant_id = caller.tenant.id
    async with _reaching(engine, tenant_id) as backend:
        chosen, changes = await _plan(engine, backend, tenant_id, form)
        to_change = {change.login for change in changes}
        if _digest(changes) != form.digest:
            id, changes = await _begun(engine, tenant_id, form.digest, changes)
        elif changes:
            id = await repair_records.save(engine, caller.actor, changes)
        else:
            raise Conflict("There is nothing to repair.")

        async def is_wanted(login: str) -> bool:
            """Someone who pays while the repair runs must not be shut out by it."""
            return await store.entitlement_of(engine.db, tenant_id, login) == _entitlement_of(chosen[login])

        try:
            changed = await backend.apply(changes, is_wanted)
        finally:
            await _write_again(engine, tenant_id, [chosen[login] for login in to_change])
        await audits.audit(engine, backend, tenant_id)
    repair = await repair_records.get(engine.db, tenant_id, id)
    return _outcome(repair, changed | (set(repair.logins) - to_change))


async def _begun(engine: Engine, tenant_id: str, digest: str, needed: Sequence[Change]) -> tuple[str, list[Change]]:
    """A request that is sent again after a crash carries on with the repair that it had recorded.

    It passes over each login that needs no change by now, or another, since its subscriber may have paid.
    """
    if id := await repair_records.latest(engine.db, tenant_id):
        changes = await repair_records.changes_of(engine, tenant_id, id)
        if _digest(changes) == digest:
            recorded = set(map(_shown, changes))
            left = {each.login for each in needed} - {each.login for each in needed if _shown(each) not in recorded}
            return id, [each for each in changes if each.login in left]
    raise PreviewOutdated


async def undo(engine: Engine, caller: Caller, id: str) -> RepairOutcome:
    tenant_id = caller.tenant.id
    if (await repair_records.get(engine.db, tenant_id, id)).undone_at:
        raise Conflict("That repair has been undone already.")
    changes = inverse(await repair_records.changes_of(engine, tenant_id, id))
    async with _reaching(engine, tenant_id) as backend:
        changed = await backend.apply(changes)
        await audits.audit(engine, backend, tenant_id)
    engine.db.last_step()
    async with engine.db.transaction() as tx:
        await repair_records.mark_undone(tx, caller.actor, id, engine.clock.now())
    return _outcome(await repair_records.get(engine.db, tenant_id, id), changed)


@asynccontextmanager
async def _reaching(engine: Engine, tenant_id: str) -> AsyncIterator[Backend]:
    engine.db.step_by_step()  # The record must be committed before the network is changed.
    try:
        yield await audits.backend_of(engine, tenant_id)
    except Unreachable as error:
        raise BadGateway(str(error), code="radius-unreachable") from None


async def _plan(
    engine: Engine, backend: Backend, tenant_id: str, scope: RepairScope
) -> tuple[dict[str, Compared], list[Change]]:
    compared, _ = await audits.compare_all(engine, backend, tenant_id)
    named = set(scope.logins or ())
    if unknown := sorted(named - compared.keys()):
        raise Invalid("logins", f"names {unknown[0]}, which neither a subscription nor the network has.")
    chosen = {
        login: each
        for login, each in compared.items()
        if each.found and (login in named if named else each.entitlement)
    }
    passwords = {login: each.password for login, each in (await kept.read(engine, tenant_id, chosen)).items()}
    wanted = {
        login: Wanted(_entitlement_of(each), each.written, passwords.get(login))
        for login, each in sorted(chosen.items())
        if not each.actual.is_shared  # Shutting it would shut out the subscriber who shares it.
    }
    return chosen, await backend.plan_repair(wanted)


def _entitlement_of(compared: Compared) -> Entitlement:
    return compared.entitlement or Entitlement(may_log_in=False)


async def _write_again(engine: Engine, tenant_id: str, repaired: Sequence[Compared]) -> None:
    """The job ends sessions that should not be open, gives lost time back, and follows a newer payment."""
    ids = {each.written.subscription_id for each in repaired if each.written}
    ids |= {
        each.entitlement.subscription_id for each in repaired if each.entitlement and each.entitlement.subscription_id
    }
    now = engine.clock.now()
    await outbox.enqueue(engine.db, [recording.login_job(tenant_id, id, now, now) for id in sorted(ids)])


def _shown(change: Change) -> tuple[str, str, str]:
    return change.login, change.table, change.summary


def _digest(changes: Sequence[Change]) -> str:
    """Of what the preview shows, and so of no password."""
    return hashlib.sha256(repr([_shown(each) for each in changes]).encode()).hexdigest()[:32]


def _outcome(repair: RepairView, changed: set[str]) -> RepairOutcome:
    return RepairOutcome(**dict(repair), skipped=[login for login in repair.logins if login not in changed])
