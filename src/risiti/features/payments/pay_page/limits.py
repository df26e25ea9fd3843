"""How often the pay page may be tried. Only a phone's holder can answer its prompt, so an answer earns more tries."""

from datetime import datetime, timedelta

from risiti.features.payments.start import NewPayment
from risiti.infra.db import Sql
from risiti.rails.networks import NETWORKS
from risiti.tenants import throttle

# Generous, since a hotspot or a mobile network puts many payers behind one address.
BY_ADDRESS = throttle.Rule("pay address", 60, timedelta(minutes=10))
BY_ACCOUNT = throttle.Rule("pay account", 6, timedelta(minutes=10))
# Counted afresh after each prompt that the phone answers. Cancelling is no answer: it is what a stranger would do.
BY_PHONE = throttle.Rule("pay phone", 3, timedelta(minutes=5))
# Counts answered prompts too, since a pestered stranger may type any PIN to be rid of one.
BY_PHONE_DAILY = throttle.Rule("pay phone daily", 12, timedelta(days=1))

_ANSWERED = [code for network in NETWORKS.values() for code in network.answered_declines]


async def allowances(db: Sql, tenant_id: str, form: NewPayment, now: datetime) -> list[throttle.Counter]:
    """The counters that this payment uses up."""
    answered = await db.fetchrow(
        """SELECT id, status = 'failed' AND created_at > $4 AND NOT EXISTS (
                   SELECT FROM payments AS later WHERE (tenant_id, phone) = ($1, $2) AND later.id > payments.id
               ) AS is_being_retried
           FROM payments WHERE (tenant_id, phone) = ($1, $2) AND code IS NOT NULL
             AND (status IN ('completed', 'held') OR (status = 'failed' AND failure ->> 'code' = ANY ($3)))
           ORDER BY id DESC LIMIT 1""",
        *(tenant_id, form.phone, _ANSWERED, now - BY_ACCOUNT.per),
    )
    payer = form.phone or str(form.email).lower()
    counters = [BY_PHONE.of(tenant_id, payer, answered["id"] if answered else ""), BY_PHONE_DAILY.of(tenant_id, payer)]
    if not (answered and answered["is_being_retried"]):
        counters.append(BY_ACCOUNT.of(tenant_id, str(form.customer), str(form.order)))
    return counters
