"""A worker whose jobs have been taken over must change nothing.

A frozen worker meets this only by chance, and its successor soon hides what it did. So for a moment a trigger plays a
successor that never ends: it takes over some of one tenant's jobs as soon as the worker has claimed them.
"""

from risiti.testing.drill.business import PLAN_DAYS, PLAN_MINOR, Business
from risiti.testing.drill.findings import Findings
from risiti.testing.drill.parts import Drill, Part
from risiti.testing.drill.site import LEASE_SECONDS, until
from risiti.testing.sandbox.server import open_sandbox
from risiti.testing.sandbox.sms.gateway import Gateway

_CLAIMED_WITHIN_SECONDS = 30
_SUCCESSORS_LEASE = "2100-01-01Z"
_SUCCESSOR = f"""
    CREATE FUNCTION drill_take_over() RETURNS trigger LANGUAGE plpgsql AS $$
    BEGIN
        UPDATE jobs SET attempt = 2, run_at = '{_SUCCESSORS_LEASE}' WHERE (tenant_id, id) = (NEW.tenant_id, NEW.id);
        RETURN NULL;
    END $$"""
_AT_EACH_CLAIM = """
    CREATE TRIGGER "drill {kind}" AFTER UPDATE ON jobs FOR EACH ROW
    WHEN (NEW.tenant_id = '{tenant_id}' AND NEW.kind = '{kind}' AND OLD.attempt = 0 AND NEW.attempt = 1)
    EXECUTE FUNCTION drill_take_over()"""
_TAKEN = f"""
    SELECT kind, status, run_at = '{_SUCCESSORS_LEASE}' AS has_its_lease FROM jobs
    WHERE tenant_id = $1 AND attempt = 2"""
_CASH = {"amount_minor": PLAN_MINOR, "currency": "KES"}


class Fence(Part):
    """A text commits before it is sent, a renewal commits with its job, and a webhook's job ends afterwards."""

    _business: Business
    _gateway: Gateway

    def __init__(self, drill: Drill) -> None:
        super().__init__(drill)
        self._unfenced: list[str] = []
        self._missed: list[str] = []

    async def before_opening(self) -> None:
        site = self.drill.site
        business = self._business = await self.drill.new_business("Fig")
        async with open_sandbox() as apart:
            self._gateway = next(iter(apart.sms.values()))
            await self._open()
            await site.rows(_SUCCESSOR)
            await self._take_over("message.send", {"customer": "TEXTED"})
            await self._take_over("subscription.settle", {"customer": "SUBSCRIBER"})
            business.merchant.answer_seconds = LEASE_SECONDS / 2  # Long enough for the worker to renew its lease.
            await self._take_over("webhook.deliver", {"order": "ORDER"})
            site.worker.terminate()  # It first runs each job to its end.
            await site.worker.wait()
            business.merchant.answer_seconds = 0

            for kind, status, has_its_lease in await site.rows(_TAKEN, business.tenant_id):
                if status != "running" or not has_its_lease:
                    self._unfenced.append(f"a stale worker {'renewed' if status == 'running' else 'ended'} {kind}")
            self._unfenced += [f"a stale worker {what}" for what, times in (await self._effects()).items() if times]

            await site.rows("DROP FUNCTION drill_take_over CASCADE")
            await site.rows("UPDATE jobs SET run_at = now() WHERE run_at = $1::text::timestamptz", _SUCCESSORS_LEASE)
            await site.start_worker()
            await self.drill.drain()
            effects = await self._effects()
            self._missed += [f"after a take-over, workers {what} {n} times" for what, n in effects.items() if n != 1]

    async def audit(self, findings: Findings) -> None:
        for what in self._unfenced:
            findings.unfenced.add(what)
        for what in self._missed:
            findings.unfulfilled.add(what)

    async def _open(self) -> None:
        business, call = self._business, self._business.merchant.call
        await call("POST", "/v1/channels", self._gateway.channel())
        await business.add_customer("TEXTED", phone="+254700000001")
        plan = await call("POST", "/v1/plans", _CASH | {"name": "Weekly", "period": f"P{PLAN_DAYS}D"})
        await call(
            "POST", "/v1/subscriptions", {"customer": await business.add_customer("SUBSCRIBER"), "plan": plan["id"]}
        )
        await call("POST", "/v1/orders", _CASH | {"reference": "ORDER"})

    async def _take_over(self, kind: str, owner: dict[str, str]) -> None:
        """Enters cash for that owner, and returns once the job of that kind which follows has been taken."""
        site, tenant_id = self.drill.site, self._business.tenant_id

        async def is_taken() -> bool:
            return any(row["kind"] == kind for row in await site.rows(_TAKEN, tenant_id))

        await site.rows(_AT_EACH_CLAIM.format(tenant_id=tenant_id, kind=kind))
        await self._business.merchant.call("POST", "/v1/receipts", _CASH | owner)
        if not await until(is_taken, _CLAIMED_WITHIN_SECONDS):
            self._missed.append(f"no worker claimed a {kind} job")

    async def _effects(self) -> dict[str, int]:
        periods = await self.drill.site.rows("SELECT FROM periods WHERE tenant_id = $1", self._business.tenant_id)
        return {"sent the text": len(self._gateway.sent), "renewed the subscriber": len(periods)}
