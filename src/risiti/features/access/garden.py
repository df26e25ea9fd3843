"""The walled garden: an expired subscriber is let in, slowly, on an address list that reaches only the pay page."""

from pydantic import Field
from yarl import URL

from risiti import outbox
from risiti.common.fields import Form, View
from risiti.engine import Engine
from risiti.features.access import following
from risiti.features.access.model import GARDEN_LIST
from risiti.infra import audit
from risiti.infra.db import Sql
from risiti.tenants.keys import Caller

_PAY_LIST = "risiti-pay"


class WalledGardenChange(Form):
    enabled: bool = Field(description="Add the router's rules first. Without them, the unpaid reach the internet.")


class WalledGarden(View):
    enabled: bool = Field(description="If not, an expired subscriber's login is refused.")
    address_list: str = GARDEN_LIST
    untried_router_rules: list[str] = Field(description="For RouterOS. They have not been tried on a real router.")


async def is_enabled(db: Sql, tenant_id: str) -> bool:
    return bool(await db.fetchval("SELECT true FROM walled_gardens WHERE tenant_id = $1", tenant_id))


async def get(engine: Engine, tenant_id: str) -> WalledGarden:
    rules = router_rules(URL(engine.settings.public_url or "").raw_host or "PAY_HOST")
    return WalledGarden(enabled=await is_enabled(engine.db, tenant_id), untried_router_rules=rules)


async def change(engine: Engine, caller: Caller, form: WalledGardenChange) -> WalledGarden:
    tenant_id, now = caller.tenant.id, engine.clock.now()
    opening = "INSERT INTO walled_gardens VALUES ($1) ON CONFLICT DO NOTHING RETURNING true"
    closing = "DELETE FROM walled_gardens WHERE tenant_id = $1 RETURNING true"
    async with engine.db.transaction() as tx:
        if await tx.fetchval(opening if form.enabled else closing, tenant_id):
            detail = f"walled garden {'on' if form.enabled else 'off'}"
            await audit.write(tx, caller.actor, now, tenant_id, "changed", detail)
            await outbox.enqueue(tx, [following.sweep_job(tenant_id, tenant_id, now, only_shut=True)])
            await following.repeat_failed_checks(tx, tenant_id, now)
    return await get(engine, tenant_id)


def router_rules(pay_host: str) -> list[str]:
    """They reject, and do not drop, so that a browser fails at once."""
    outward = f"src-address-list={GARDEN_LIST} dst-address-list=!{_PAY_LIST}"
    return [
        f"/ip firewall address-list add list={_PAY_LIST} address={pay_host}",
        "/ip firewall filter add chain=risiti-garden protocol=udp dst-port=53 dst-address=RESOLVER action=accept",
        "/ip firewall filter add chain=risiti-garden action=reject reject-with=icmp-admin-prohibited",
        f"/ip firewall filter add chain=forward {outward} action=jump jump-target=risiti-garden place-before=0",
    ]
