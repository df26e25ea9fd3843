"""Connections whose payouts no pull or statement books. After a restore, Risiti cannot know what they paid."""

from dataclasses import dataclass

from risiti.engine import Engine
from risiti.errors import Invalid, SecretLost
from risiti.rails.listing import Lists
from risiti.rails.registry import RAILS
from risiti.rails.sending import Sends, Transfer
from risiti.tenants.tenants import Tenant

PROVIDERS = [name for name, rail in RAILS.items() if issubclass(rail, Sends) and not issubclass(rail, Lists)]


@dataclass(frozen=True, slots=True)
class Sender:
    id: str
    name: str
    rail: Sends | None
    """None if its credentials were lost with the secret key."""

    def could_have_paid(self, connection_id: str, transfer: Transfer) -> bool:
        """A payout that is entered again need not go through the same connection. A refund must."""
        if connection_id == self.id or not transfer.destination:
            return connection_id == self.id
        try:
            if self.rail:
                self.rail.vet_payout(transfer.amount, transfer.destination)
        except Invalid:
            return False
        return True


async def senders(engine: Engine, tenant: Tenant) -> list[Sender]:
    """Those that nobody has vouched for. One that is disabled now may have been enabled then."""
    rows = await engine.db.fetch(
        """SELECT id, name FROM connections WHERE tenant_id = $1 AND provider = ANY ($2) AND created_at < $3
             AND id NOT IN (SELECT unnest(vouched_payouts) FROM tenants WHERE id = $1) ORDER BY id""",
        *(tenant.id, PROVIDERS, tenant.lost_until),
    )
    found = []
    for id, name in rows:
        try:
            rail = (await engine.connections.get(tenant, id)).rail
        except SecretLost:
            found.append(Sender(id, name, None))
        else:
            if isinstance(rail, Sends) and rail.sends_unlisted:
                found.append(Sender(id, name, rail))
    return found
