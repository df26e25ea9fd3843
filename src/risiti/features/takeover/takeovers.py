"""Previewing a take-over, and applying it. Each step is safe to repeat, so a second run carries on after a crash."""

import asyncio
from collections.abc import Sequence
from functools import partial
from zoneinfo import ZoneInfo

from risiti import outbox
from risiti.books.model import reference_key
from risiti.common import countries
from risiti.common.fields import Form
from risiti.common.money import Money
from risiti.engine import Engine
from risiti.errors import BadGateway, Conflict, Invalid, Refusal
from risiti.features.access import kept
from risiti.features.access.health import Unreachable
from risiti.features.imports import customers, uploads
from risiti.features.imports.lines import Line, Reading
from risiti.features.subscriptions import adjustments, cutoffs, plans, withdrawing
from risiti.features.subscriptions.model import Subscription
from risiti.features.takeover import network, parked, planning, routers, store
from risiti.features.takeover.forms import Choices
from risiti.features.takeover.model import OldSystem, Remark
from risiti.features.takeover.planning import Decision
from risiti.features.takeover.report import Report
from risiti.features.takeover.store import TakenLogin
from risiti.infra import audit
from risiti.infra.db import Sql
from risiti.tenants.keys import Caller

APPLY_JOB = "takeover.apply"


class Proposal(Form):
    """All that was read and chosen. In the console it waits, sealed, between the preview and the job."""

    old: OldSystem
    choices: Choices


async def preview(engine: Engine, caller: Caller, proposal: Proposal) -> Report:
    try:
        return (await _decide(engine, caller, proposal)).report
    except Unreachable as error:
        raise BadGateway(str(error), code="radius-unreachable") from None


async def _decide(engine: Engine, caller: Caller, proposal: Proposal) -> Decision:
    old, tenant, db = proposal.old, caller.tenant, engine.db
    if await store.every(db, tenant.id, "undoing"):
        raise Conflict("An undo has not finished. Undo again first.")
    if not (currency := proposal.choices.currency or countries.currency_of(tenant.country)):
        raise Invalid("currency", f"is needed for a tenant in {tenant.country}.")
    theirs = await network.of_tenant(engine, caller.tenant)
    accounts = {reference_key(each.account) for each in old.subscribers}
    present = planning.Present(
        tenant=tenant,
        now=engine.clock.now(),
        currency=currency,
        router_names=theirs.router_names,
        plans=await plans.every_on_offer(db, tenant.id),
        customers=await store.known_customers(db, tenant.id, accounts, currency),
        logins=await store.known_logins(db, tenant.id),
        network=await theirs.look({login for each in old.subscribers for login in each.logins}),
    )
    decision = await asyncio.to_thread(planning.decide, old, present, proposal.choices)
    await routers.choose(engine, caller, old.routers, decision, theirs.router_names)

    options = customers.Options(dry_run=True, quiet=True)
    foreseen = await customers.load(
        engine, caller, _reading(decision), options, new_plans=decision.new_plans, lines_are_new=True
    )
    if foreseen.errors:  # Planning checks all that the import does, so something has changed in between.
        raise Conflict(f"{foreseen.errors[0].detail.partition(': ')[2]} Try again.")
    report = decision.report
    report.customers, report.renewed = foreseen.created, foreseen.renewed
    report.credit_minor, report.owed_minor = foreseen.credit_minor, foreseen.owed_minor
    if report.subscribers and (await cutoffs.get(db, tenant.id, present.now)).state == "on":
        report.notes.append(Remark(subject="Cut-offs", text="They are paused for everyone until you switch over."))
    return decision


def _reading(decision: Decision) -> Reading:
    return Reading({}, [], [arrival.line for arrival in decision.arrivals])


async def apply(engine: Engine, caller: Caller, proposal: Proposal) -> Report:
    db, tenant_id = engine.db, caller.tenant.id
    async with store.alone(db, tenant_id):
        try:
            decision = await _decide(engine, caller, proposal)
            if id := await _begin(engine, caller, decision.report):
                await _carry_out(engine, caller, id, decision)
            return decision.report
        except (Refusal, Unreachable) as error:
            await stop(db, tenant_id, str(error))
            raise error if isinstance(error, Refusal) else BadGateway(str(error), code="radius-unreachable") from None


async def stop(db: Sql, tenant_id: str, why: str) -> None:
    running = await store.every(db, tenant_id, "running")
    await store.set_state(db, tenant_id, [each.id for each in running], "stopped", why)


async def _begin(engine: Engine, caller: Caller, report: Report) -> str | None:
    """The take-over that is unfinished, or else a new one. None if there is nothing to do."""
    tenant_id = caller.tenant.id
    async with engine.db.transaction() as tx:
        for unfinished in await store.every(tx, tenant_id, "running", "stopped"):
            await store.set_state(tx, tenant_id, [unfinished.id], "running")
            await store.set_report(tx, tenant_id, unfinished.id, report)
            return unfinished.id
        return None if report.changes_nothing else await store.add(tx, tenant_id, report, engine.clock.now())


async def _carry_out(engine: Engine, caller: Caller, id: str, decision: Decision) -> None:
    db, tenant_id, theirs = engine.db, caller.tenant.id, await network.of_tenant(engine, caller.tenant)
    # First of all, since a job may write a login as soon as it has a subscription.
    first = await theirs.snapshot([arrival.line.login for arrival in decision.arrivals if arrival.line.login])
    await store.add_to_snapshot(engine, tenant_id, id, first)
    if decision.report.subscribers:
        async with db.transaction() as tx:
            await cutoffs.pause(tx, caller.actor, "A take-over waits for you to switch over.", engine.clock.now())
    await routers.add(engine, caller, decision)
    await plans.add_drafts(db, caller.actor, decision.new_plans, engine.clock.now())
    await customers.load(
        *(engine, caller, _reading(decision), customers.Options(quiet=True)),
        lines_are_new=True,
        writes_logins=False,
        on_saved=partial(_keep, engine, caller, id, decision),
    )
    # These come from the table, so they include what a run that crashed had saved.
    logins = await store.logins_of(db, tenant_id, [id])
    await theirs.write([each for each in logins if each.waits != "unpaid"], first)
    await parked.write_due(engine, caller)  # Those who are paid up by what they paid Risiti before an undo.
    async with db.transaction() as tx:
        await store.set_state(tx, tenant_id, [id], "applied")
        await audit.write(tx, caller.actor, engine.clock.now(), id, "applied", f"{len(logins)} logins")


async def _keep(
    engine: Engine, caller: Caller, id: str, decision: Decision, tx: Sql, made: Sequence[tuple[Line, Subscription]]
) -> None:
    tenant_id = caller.tenant.id
    await _settle_returns(engine, caller, tx, made)
    arrivals = {str(line.login): decision.arrivals[line.number - 1] for line, _ in made}
    await kept.save(tx, engine.vault, tenant_id, {login: each.kept for login, each in arrivals.items() if each.kept})
    source = decision.report.source
    await store.add_logins(
        tx, [TakenLogin(tenant_id, login, id, source, it.waits, it.pool) for login, it in arrivals.items()]
    )
    if any(each.waits == "unpaid" for each in arrivals.values()):
        await parked.watch(tx, tenant_id)


async def _settle_returns(engine: Engine, caller: Caller, tx: Sql, made: Sequence[tuple[Line, Subscription]]) -> None:
    """Gives those who come back after an undo the credit that was planned for them."""
    zone = ZoneInfo(caller.tenant.time_zone)
    returned = await withdrawing.resume(tx, engine.books, caller.actor, zone, [each for _, each in made])
    changes = {it.customer_id: line.credit_change for line, it in made if line.credit_change}
    for id, amount in returned.items():  # The planned credit counts this value already.
        changes[id] = Money((changes[id].minor if id in changes else 0) - amount.minor, amount.currency)
    if changes := {id: amount for id, amount in changes.items() if amount.minor}:
        await adjustments.restate(tx, engine.books, caller.actor, changes, "Taken over again from the earlier system.")


async def hold(engine: Engine, tenant_id: str, proposal: Proposal) -> str:
    return await uploads.keep(engine, tenant_id, proposal.model_dump_json().encode())


async def held(engine: Engine, tenant_id: str, upload_id: str) -> Proposal:
    try:
        return Proposal.model_validate_json(await uploads.read(engine, tenant_id, upload_id))
    except ValueError:
        raise Conflict("That is not the preview of a take-over.") from None


async def start(engine: Engine, caller: Caller, upload_id: str) -> None:
    """Leaves the work to a job, so that it does not depend on the request."""
    tenant_id, now = caller.tenant.id, engine.clock.now()
    proposal = await held(engine, tenant_id, upload_id)
    async with store.alone(engine.db, tenant_id), engine.db.transaction() as tx:
        if unfinished := await store.every(tx, tenant_id, "running", "stopped"):
            await store.set_state(tx, tenant_id, [id := unfinished[0].id], "running")
        else:
            id = await store.add(tx, tenant_id, Report(source=proposal.old.source), now)
        payload = {"upload": upload_id, "actor": caller.actor.name}
        job = outbox.NewJob(
            tenant_id=tenant_id, kind=APPLY_JOB, subject_id=id, payload=payload, run_at=now, created_at=now
        )
        await outbox.enqueue(tx, [job])
