"""Opening a trial, running or skipping its steps, and ending it.

One request at a time changes a connection's trial, under a lock that all nodes share. Reading one changes nothing.
"""

from collections.abc import AsyncIterator
from contextlib import AbstractAsyncContextManager, asynccontextmanager, suppress
from datetime import timedelta

from pydantic import Field

from risiti.books.model import Payment
from risiti.common.fields import Form
from risiti.common.ids import new_id
from risiti.engine import Engine
from risiti.errors import Conflict, Invalid, Refusal
from risiti.features.payments import payments
from risiti.features.trials import files, planning, reporting, store
from risiti.features.trials.model import (
    MONEY_OUT,
    MOST_ATTEMPTS,
    Against,
    Outcome,
    Progress,
    Trial,
    TrialStepView,
    TrialView,
)
from risiti.features.trials.observing import Observed, observe
from risiti.features.trials.planning import NewTrial
from risiti.features.trials.steps import DOING
from risiti.idempotency.leases import StillRunning
from risiti.infra import audit
from risiti.infra.audit import Actor
from risiti.infra.db import Page, Paging
from risiti.outbox import Job, Later, NewJob, Retry, enqueue
from risiti.rails.exchanges import StepName
from risiti.tenants import recording
from risiti.tenants.connections import TrialStatus
from risiti.tenants.keys import Caller
from risiti.tenants.tenants import Tenant

EXPIRY_JOB = "trial.expire"
LONGEST = timedelta(hours=24)  # So that a forgotten trial does not go on recording.


class StepRun(Form):
    attempt: int = Field(
        1, ge=1, le=MOST_ATTEMPTS, description="An attempt runs once. Give the next number to try a failed step again."
    )
    confirmed: bool = Field(False, description="A step that has a sum needs this, unless it is against a simulator.")


def _lock(engine: Engine, connection_id: str) -> AbstractAsyncContextManager[None]:
    return engine.leases.lock("trial", connection_id)


async def start(engine: Engine, caller: Caller, form: NewTrial) -> TrialView:
    """Calls nobody. The same plan on a connection whose trial is open gives that trial."""
    caller.require_manage()
    if form.refund or form.payout:
        caller.require_payouts()
    connection = await engine.connections.get(caller.tenant, form.connection)
    plan = planning.plan(connection, form)
    async with _lock(engine, connection.id):
        if earlier := await store.open_on(engine.db, caller.tenant.id, connection.id):
            observed = await _observe(engine, earlier)
            if not _is_outdated(observed):
                if earlier.plan != plan:
                    detail = f"Trial {earlier.id} is open on this connection. Carry on with it, or end it first."
                    raise Conflict(detail, code="trial-open", trial=earlier.id)
                return reporting.report(observed)
            await _end(engine, caller.actor, observed)
        against: Against = (
            "simulator" if connection.rail.context.base_url else "live" if caller.tenant.live else "sandbox"
        )
        now, id = engine.clock.now(), new_id("trl")
        trial = Trial(
            tenant_id=caller.tenant.id,
            id=id,
            connection_id=connection.id,
            against=against,
            plan=plan,
            progress={},
            created_at=now,
        )
        timer = NewJob(
            tenant_id=trial.tenant_id, kind=EXPIRY_JOB, subject_id=id, once=id, run_at=now + LONGEST, created_at=now
        )
        async with engine.db.transaction() as tx:
            await store.add(tx, trial)
            await engine.connections.open_trial(tx, connection.id, id)
            await enqueue(tx, [timer])
            await audit.write(tx, caller.actor, now, connection.id, "trial opened", id)
    return await get(engine, trial.tenant_id, id)


async def get(engine: Engine, tenant_id: str, id: str) -> TrialView:
    return await _view(engine, await store.get(engine.db, tenant_id, id))


async def open_on(engine: Engine, tenant: Tenant, connection_id: str) -> TrialView | None:
    id = (await engine.connections.get(tenant, connection_id)).open_trial
    return await get(engine, tenant.id, id) if id else None


async def find(engine: Engine, tenant_id: str, paging: Paging) -> Page[TrialView]:
    found = await store.find(engine.db, tenant_id, paging)
    return Page(data=[await get(engine, tenant_id, each.id) for each in found.data], next_cursor=found.next_cursor)


async def file_of(engine: Engine, tenant_id: str, id: str) -> str:
    if file := await store.file_of(engine.db, await store.get(engine.db, tenant_id, id)):
        return file
    raise Conflict(f"Trial {id} has no file. It gets one when it ends, unless its connection was changed meanwhile.")


async def run(engine: Engine, caller: Caller, id: str, step: StepName, form: StepRun) -> TrialView:
    """Returns once the step has ended, or waits for a person or the provider."""
    if step in MONEY_OUT:
        caller.require_payouts()
    async with _changing(engine, caller, id) as observed:
        trial, now_at = observed.trial, _step(observed, step)
        if form.attempt < now_at.attempt or (form.attempt == now_at.attempt and now_at.status != "to_do"):
            return reporting.report(observed)
        _require_its_turn(observed, now_at, form)
        before = trial.progress_of(step)
        await store.save_progress(engine.db, trial, step, Progress(attempt=form.attempt))
        await store.record_under(engine.db, trial, step, (await _observe(engine, trial)).marks)
        try:
            with recording.own_calls():
                outcome = await DOING[step](engine, caller, observed, step)
        except Refusal:
            if not _step(
                await _observe(engine, trial), step
            ).subject:  # Nothing was started, so the last attempt stands.
                await store.save_progress(engine.db, trial, step, before)
            raise
        done = Progress(attempt=form.attempt, outcome=outcome, public_url=engine.settings.public_url)
        await store.save_progress(engine.db, trial, step, done)
        await store.record_under(engine.db, trial, step, (await _observe(engine, trial)).marks)
    return await get(engine, trial.tenant_id, id)


def _require_its_turn(observed: Observed, step: TrialStepView, form: StepRun) -> None:
    view = reporting.report(observed)
    if form.attempt > step.attempt and (step.status, form.attempt) != ("failed", step.attempt + 1):
        raise Invalid(
            "attempt", f"must be {step.attempt + (step.status == 'failed')}. Only a failed step is run again."
        )
    names = observed.trial.plan.steps
    if view.next_step and names.index(view.next_step) < names.index(step.name):
        raise Conflict(f"The {view.next_step} comes first. Run it, wait for it or skip it.")
    later = view.steps[names.index(step.name) + 1 :]
    if step.name == "payment" and any(each.name == "refund" and each.subject for each in later):
        raise Conflict("The payment has been refunded. End this trial, and start another.")
    if (earlier := observed.payouts.get(step.name)) and earlier.outcome_unknown:
        raise Conflict(f"The {step.name} may yet have been paid, so it is not sent again.")
    if view.asks_before(step) and not form.confirmed:
        detail = f"{step.intention} Confirm it to go on."
        raise Conflict(detail, code="confirmation-needed", amount_minor=step.amount_minor, currency=view.currency)


async def skip(engine: Engine, caller: Caller, id: str, step: StepName) -> TrialView:
    """Money that is under way goes on, and is booked like any other."""
    async with _changing(engine, caller, id) as observed:
        now_at = _step(observed, step)
        if now_at.status in ("passed", "failed"):
            raise Conflict(f"The {step} has {now_at.status} already, so it cannot be skipped.")
        if now_at.status != "skipped":
            said = "Skipped while it was under way." if now_at.subject else "Skipped."
            skipped = Progress(attempt=now_at.attempt, outcome=Outcome(status="skipped", message=said))
            await store.save_progress(engine.db, observed.trial, step, skipped)
    return await get(engine, caller.tenant.id, id)


async def end(engine: Engine, caller: Caller, id: str) -> TrialView:
    """It passes, fails or is merely stopped, by what it has seen so far."""
    caller.require_manage()
    return await _end_once(engine, caller.actor, id)


async def expire(engine: Engine, job: Job) -> str:
    trial = await store.get(engine.db, job.tenant_id, str(job.subject_id))
    if not trial.report and engine.clock.now() < trial.created_at + LONGEST:
        raise Later(trial.created_at + LONGEST)
    try:
        return (await _end_once(engine, Actor.engine(job.tenant_id), trial.id)).status
    except StillRunning:
        raise Retry("A step is running.") from None


async def _end_once(engine: Engine, actor: Actor, id: str) -> TrialView:
    async with _lock(engine, (await store.get(engine.db, actor.tenant_id, id)).connection_id):
        trial = await store.get(engine.db, actor.tenant_id, id)
        return trial.report or await _end(engine, actor, await _observe(engine, trial))


async def _end(engine: Engine, actor: Actor, observed: Observed) -> TrialView:
    trial, is_outdated = observed.trial, _is_outdated(observed)
    view = _outdated(observed) if is_outdated else reporting.report(observed, ending=True)
    file = None if is_outdated else await files.write(engine, observed, view)
    view.has_file = file is not None
    for _, payment in observed.attempts:
        if isinstance(payment, Payment) and payment.is_open:
            with suppress(Conflict):  # Its money has come this moment. Any that comes later is booked too.
                await payments.cancel(engine.books, actor, payment.id)
    async with engine.db.transaction() as tx:
        await store.end(tx, trial, view, file, observed.now)
        await recording.forget(tx, trial.tenant_id, trial.id)
        await engine.connections.end_trial(tx, trial.connection_id, trial.id, _status_of_connection(view))
        await audit.write(tx, actor, observed.now, trial.connection_id, f"trial {view.status}", trial.id)
    return view


def _status_of_connection(view: TrialView) -> TrialStatus | None:
    """A trial that was stopped proves nothing, and undoes nothing."""
    if view.status == "passed":
        return "simulated" if view.against == "simulator" else "passed"
    return "failed" if view.status == "failed" else None


@asynccontextmanager
async def _changing(engine: Engine, caller: Caller, id: str) -> AsyncIterator[Observed]:
    caller.require_manage()
    async with _lock(engine, (await store.get(engine.db, caller.tenant.id, id)).connection_id):
        trial = await store.get(engine.db, caller.tenant.id, id)
        if trial.report or _is_outdated(observed := await _observe(engine, trial)):
            raise Conflict(f"{(await _view(engine, trial)).summary} Start another trial.", code="trial-ended")
        yield observed


async def _observe(engine: Engine, trial: Trial) -> Observed:
    return await observe(engine, trial, await engine.connections.by_id(trial.connection_id))


async def _view(engine: Engine, trial: Trial) -> TrialView:
    if trial.report:
        return trial.report
    observed = await _observe(engine, trial)
    return _outdated(observed) if _is_outdated(observed) else reporting.report(observed)


def _is_outdated(observed: Observed) -> bool:
    return observed.connection.open_trial != observed.trial.id


def _outdated(observed: Observed) -> TrialView:
    summary = (
        "The trial was stopped, since the connection's credentials or base URL were changed. "
        "What it saw says nothing of the new ones, so it has no verdicts and no file."
    )
    changes = {"status": "stopped", "summary": summary, "facts": []}
    return reporting.report(observed, ending=True).model_copy(update=changes)


def _step(observed: Observed, step: StepName) -> TrialStepView:
    return reporting.report(observed).step(step)
