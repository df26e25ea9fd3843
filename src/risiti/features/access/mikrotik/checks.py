"""Saying in plain words what is wrong with a MikroTik router."""

from risiti.engine import Engine
from risiti.features.access import garden
from risiti.features.access.health import Unreachable
from risiti.features.access.mikrotik import ppp, routers
from risiti.features.access.mikrotik.api import Connection, Trap
from risiti.features.access.model import GARDEN_LIST
from risiti.features.subscriptions import plans
from risiti.outbox import Job
from risiti.rails.rail import Finding
from risiti.tenants import evidence


async def check(engine: Engine, tenant_id: str, id: str) -> list[Finding]:
    row = await routers.row_of(engine.db, tenant_id, id)
    try:
        async with routers.opened(engine, row) as router:
            findings = await _look(engine, tenant_id, router)
    except Unreachable as error:
        return [Finding("router", False, str(error))]
    except Trap as trap:
        findings = [Finding("router", False, f"The router refused a command: {trap}.")]
    await evidence.checked(engine.db, tenant_id, id, engine.clock.now(), [it.message for it in findings if not it.ok])
    if not row["enabled"]:
        findings.append(Finding("enabled", False, "The router is disabled, so its logins do not follow payments."))
    return findings


async def repeat(engine: Engine, job: Job) -> str:
    findings = await check(engine, job.tenant_id, str(job.subject_id))
    return " ".join(each.message for each in findings if not each.ok) or "Nothing is wrong now."


async def _look(engine: Engine, tenant_id: str, router: Connection) -> list[Finding]:
    await ppp.try_out(router)
    findings = [
        Finding("router", True, f"Risiti can change the PPP secrets of RouterOS {await ppp.version(router)}."),
        Finding("sessions", True, f"Open PPP sessions: {await ppp.count_sessions(router)}."),
    ]
    there = await ppp.profiles(router)
    findings += [
        Finding("profiles", False, f"The router has no PPP profile {plan.ppp_profile}, which {plan.name} names.")
        for plan in await plans.every_on_offer(engine.db, tenant_id)
        if plan.ppp_profile and plan.ppp_profile not in there
    ]
    if await garden.is_enabled(engine.db, tenant_id) and not await ppp.walls_the_garden(router):
        problem = f"No firewall rule names the list {GARDEN_LIST}, so the walled garden lets the unpaid out."
        findings.append(Finding("walled_garden", False, problem))
    return findings
