"""Setting a connection up with its provider, and saying in plain words what is wrong with it."""

from risiti.common.fields import View
from risiti.engine import Engine
from risiti.errors import BadGateway, Conflict
from risiti.infra import audit
from risiti.rails.calls import ProviderError
from risiti.rails.rail import Finding
from risiti.tenants.keys import Caller


class Checkup(View):
    ok: bool
    findings: list[Finding]

    @classmethod
    def of(cls, findings: list[Finding]) -> "Checkup":
        return cls(ok=all(finding.ok for finding in findings), findings=findings)


class Registration(View):
    message: str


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


async def register(engine: Engine, caller: Caller, connection_id: str) -> Registration:
    connection = await engine.connections.get(caller.tenant, connection_id)
    try:
        message = await connection.rail.register()
    except ProviderError as error:
        if error.failure.kind == "config":
            raise Conflict(str(error), code="registration-refused") from None
        raise BadGateway(f"{connection.rail.title} did not confirm it: {error}") from None
    await audit.write(engine.db, caller.actor, engine.clock.now(), connection.id, "registered")
    return Registration(message=message)
