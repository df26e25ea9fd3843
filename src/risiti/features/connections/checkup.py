"""Saying in plain words what is wrong with a connection."""

from risiti.common.fields import View
from risiti.engine import Engine
from risiti.features.connections import attention
from risiti.rails.rail import Finding
from risiti.tenants import evidence
from risiti.tenants.keys import Caller


class Checkup(View):
    ok: bool
    findings: list[Finding]

    @classmethod
    def of(cls, findings: list[Finding]) -> "Checkup":
        return cls(ok=all(finding.ok for finding in findings), findings=findings)


async def check(engine: Engine, caller: Caller, connection_id: str) -> Checkup:
    connection = await engine.connections.get(caller.tenant, connection_id)
    findings = await connection.rail.check()
    tenant_id, now = caller.tenant.id, engine.clock.now()
    await evidence.checked(engine.db, tenant_id, connection.id, now, [it.message for it in findings if not it.ok])
    async for item in attention.notices(engine.db, tenant_id, now):
        if (item.kind, item.subject) == ("connection.refusing_notices", connection.id):
            findings.append(Finding("notices", False, f"{item.summary} {item.advice}"))
    view = await engine.connections.view(caller.tenant, connection_id)
    # Some mistakes, such as a till under the wrong store, show only in the result of a real payment.
    if (failure := view.last_failure) and failure["class"] == "config":
        said, code = failure["detail"] or failure["message"], f" (code {failure['code']})" if failure["code"] else ""
        findings.append(Finding("last_payment", False, f"The last failure{code} was in the set-up. {said}"))
    if view.breaker == "open":
        findings.append(Finding("breaker", False, "Recent calls failed, so new payments are paused for now."))
    if not view.enabled:
        findings.append(Finding("enabled", False, "The connection is disabled, so it starts no payments."))
    return Checkup.of(findings)
