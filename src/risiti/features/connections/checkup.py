"""Saying in plain words what is wrong with a connection."""

from risiti.common.fields import View
from risiti.engine import Engine
from risiti.rails.rail import Finding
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
