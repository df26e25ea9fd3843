"""Saying in plain words what is wrong with a RADIUS database or a router. Neither check changes anything there."""

import secrets

from risiti.engine import Engine
from risiti.features.access import attention, audits, databases, routers
from risiti.features.access.health import Unreachable
from risiti.features.access.radius import coa, stock
from risiti.features.access.radius.packets import Attribute, Request, attribute
from risiti.rails.rail import Finding
from risiti.tenants import evidence


async def check_database(engine: Engine, tenant_id: str, id: str) -> list[Finding]:
    engine.db.step_by_step()
    database = await databases.row_of(engine.db, tenant_id, id)
    try:
        async with databases.opened(engine, database) as radius:
            await stock.try_out(radius)
            online = await stock.sessions_by_nas(radius)
        if database["enabled"]:
            await audits.audit(engine, await audits.backend_of(engine, tenant_id), tenant_id)
    except Unreachable as error:
        return [Finding("database", False, str(error))]
    known = await routers.by_nas_address(engine.db, tenant_id)
    findings = [
        Finding("database", True, "Risiti can write radcheck and radreply, and read radacct."),
        Finding("sessions", True, f"Open sessions in radacct: {sum(online.values())}."),
    ]
    findings += [
        Finding("routers", False, f"No router has NAS address {nas}, so its open sessions ({count}) cannot be cut off.")
        for nas, count in online.items()
        if nas not in known
    ]
    await evidence.checked(engine.db, tenant_id, id, engine.clock.now(), [it.message for it in findings if not it.ok])
    findings += [
        Finding("logins", item.traits.tone == "neutral", f"{item.summary} {item.advice}")
        async for item in attention.logins(engine.db, tenant_id, engine.clock.now())
    ]
    if not database["enabled"]:
        findings.append(Finding("enabled", False, "The database is disabled, so logins do not follow payments."))
    return findings


async def check_router(engine: Engine, tenant_id: str, id: str) -> list[Finding]:
    router, nobody = await routers.row_of(engine.db, tenant_id, id), f"risiti-check-{secrets.token_hex(8)}"
    try:
        # Any signed answer proves address, port and secret, and no session can match.
        selectors = [attribute(Attribute.USER_NAME, nobody), attribute(Attribute.ACCT_SESSION_ID, nobody)]
        await coa.ask(engine, router, Request.DISCONNECT, selectors)
        findings = [Finding("router", True, "The router answers, and has the same secret.")]
    except Unreachable as error:
        findings = [Finding("router", False, str(error))]
    if not router["enabled"]:
        findings.append(Finding("enabled", False, "The router is disabled, so its sessions are left alone."))
    if not await databases.in_use(engine.db, tenant_id):
        findings.append(Finding("database", False, "No RADIUS database is enabled, so no session can be found."))
    return findings
