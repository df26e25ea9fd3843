"""Nobody is told that they are paid up while the network would refuse their login."""

from datetime import timedelta

from risiti.features.messages.recipient import Recipient
from risiti.outbox import Later, events

_WRITES = ["radius.login", "mikrotik.secret"]  # The jobs of network access that learn whether a login works.
_USUAL, _AT_MOST = timedelta(seconds=2), timedelta(minutes=1)


async def wait_for_write(to: Recipient, subscription_id: str) -> None:
    """Puts the job off until the first try to write the login has ended. An outage does not hold a receipt back."""
    types = ["subscription.access_changed"]
    untried = await events.unhandled(to.tx, to.tenant_id, [subscription_id], types, _WRITES, retries=False)
    if untried and abs(waited := to.now - untried[-1].timestamp) < _AT_MOST:
        raise Later(to.now if waited < _USUAL else to.now + _USUAL)


async def is_refused(to: Recipient, subscription_id: str) -> bool:
    """By something of the network's own, or because a renewal could not be written. Either wait is made up for."""
    return bool(
        await to.tx.fetchval(
            """SELECT true FROM subscriptions JOIN radius_logins USING (tenant_id, login)
               WHERE tenant_id = $1 AND id = $2 AND restoring_since IS NOT NULL
                 AND (refused_at IS NOT NULL OR shut_at <= late_since OR (shut_at IS NULL AND expiration < $3))""",
            *(to.tenant_id, subscription_id, to.now),
        )
    )
