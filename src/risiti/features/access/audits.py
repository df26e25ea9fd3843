"""Compares every subscription with what its next login would really get. It changes nothing on the network."""

from contextlib import suppress
from dataclasses import dataclass, replace
from datetime import datetime

from pydantic import Field

from risiti import outbox
from risiti.common.fields import View
from risiti.engine import Engine
from risiti.errors import BadGateway, Conflict
from risiti.features.access import backends, findings, following, recording, rules, store
from risiti.features.access.actual import Actual
from risiti.features.access.backend import Backend
from risiti.features.access.findings import Found
from risiti.features.access.health import Unreachable
from risiti.features.access.model import Entitlement, Written
from risiti.outbox import Job, Later

_GIVEN_UP = Entitlement(may_log_in=False)


class LoginAudit(View):
    """How many logins have each kind of finding."""

    logins: int = Field(description="How many were looked at.")
    paid_but_refused: int = 0
    no_password: int = 0
    unpaid_but_accepted: int = 0
    wrong_speed: int = 0
    other_password: int = 0
    not_billed: int = 0
    without_login: int = Field(0, description="Subscriptions that have no login, so that nothing was looked at.")
    blind_spot: str | None = Field(None, description="What Risiti could not see, so that these counts may be too low.")


@dataclass(frozen=True, slots=True)
class Compared:
    entitlement: Entitlement | None
    written: Written | None
    actual: Actual

    @property
    def found(self) -> Found | None:
        return findings.compare(self.entitlement, self.actual)


async def backend_of(engine: Engine, tenant_id: str) -> Backend:
    if not (backend := await backends.of_tenant(engine, tenant_id)):
        raise Conflict("This tenant has no RADIUS database or MikroTik router that is enabled.")
    return backend


async def compare_all(engine: Engine, backend: Backend, tenant_id: str) -> tuple[dict[str, Compared], str | None]:
    """Every login of ours and of the network's, and what could not be seen."""
    written = await store.read_all(engine.db, tenant_id)
    entitlements = dict.fromkeys(written, _GIVEN_UP) | await store.entitlements(engine.db, tenant_id)
    survey = await backend.survey(entitlements)
    compared = {
        login: Compared(entitlements.get(login), written.get(login), actual) for login, actual in survey.logins.items()
    }
    return compared, survey.blind_spot


async def run(engine: Engine, tenant_id: str) -> LoginAudit:
    engine.db.step_by_step()  # So that no login stays locked while the others are looked at.
    try:
        return await audit(engine, await backend_of(engine, tenant_id), tenant_id)
    except Unreachable as error:
        raise BadGateway(str(error), code="radius-unreachable") from None


async def on_timer(engine: Engine, job: Job) -> None:
    """`Later` forgives a failure, so that the timer never dies. An outage is reported by the part that has it."""
    if not job.failures and (backend := await backends.of_tenant(engine, job.tenant_id)):
        with suppress(Unreachable):
            await audit(engine, backend, job.tenant_id)
        await following.repeat_failed_checks(engine.db, job.tenant_id, engine.clock.now())
    raise Later(engine.clock.now() + following.AUDIT_EVERY)


async def audit(engine: Engine, backend: Backend, tenant_id: str) -> LoginAudit:
    before = await findings.stored(engine.db, tenant_id)
    compared, blind_spot = await compare_all(engine, backend, tenant_id)
    now = engine.clock.now()
    for login, each in compared.items():
        if each.entitlement and (each.found != before.get(login) or _refused_at(each, now) != _noted(each)):
            await _note(engine, tenant_id, login, each, now)
    unbilled = {login: each.found for login, each in compared.items() if not each.entitlement}
    news = {login: found for login, found in unbilled.items() if found != before.get(login)}
    # A subscription's login that is missing was hidden by the blind spot, and keeps its finding.
    gone = [login for login, found in before.items() if login not in compared and not found.subscription_id]
    async with engine.db.transaction() as tx:
        await following.hold_set_up(tx, tenant_id)
        if await following.kind_in_use(tx, tenant_id):
            await findings.save(tx, tenant_id, news | dict.fromkeys(gone), now)
            await findings.note_audit(tx, tenant_id, blind_spot, now)
        counts = await findings.counts(tx, tenant_id) | {
            "without_login": await store.count_without_login(tx, tenant_id)
        }
        return LoginAudit(logins=len(compared), blind_spot=blind_spot, **counts)


def _noted(each: Compared) -> datetime | None:
    return each.written.refused_at if each.written else None


def _refused_at(each: Compared, now: datetime) -> datetime | None:
    """A login that Risiti has yet to open is left to the job that will, which knows how long it has waited."""
    written = each.written
    if not (each.entitlement and written) or (not written.refused_at and rules.is_shut(written, now)):
        return None
    return rules.refused_since(written, each.entitlement, each.actual, now)


async def _note(engine: Engine, tenant_id: str, login: str, each: Compared, now: datetime) -> None:
    async with engine.db.transaction() as tx:
        written = await store.lock(tx, tenant_id, login)
        await following.hold_set_up(tx, tenant_id)
        is_current = (await store.entitlement_of(tx, tenant_id, login), written) == (each.entitlement, each.written)
        if not is_current or not await following.kind_in_use(tx, tenant_id):
            return  # It changed while the network was being read, and the job that writes it reports on it.
        await findings.save(tx, tenant_id, {login: each.found}, now)
        if not written or (refused_at := _refused_at(each, now)) == written.refused_at:
            return
        if refused_at:
            await store.save(tx, replace(written, refused_at=refused_at))
            await store.show_restoring(tx, tenant_id, [written.subscription_id], now)
        else:  # Someone has mended it. The write gives the lost time back.
            await outbox.enqueue(tx, [recording.login_job(tenant_id, written.subscription_id, now, now)])
