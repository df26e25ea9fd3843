"""Whether a provider seems to hold enough for a payout."""

from dataclasses import dataclass
from datetime import datetime

from risiti.books.model import Payout
from risiti.common.money import Money
from risiti.features.balances import standing
from risiti.features.balances.comparing import Carried
from risiti.infra.db import Sql


@dataclass(frozen=True, slots=True)
class Shortage:
    available: Money
    read_at: datetime


async def shortage(db: Sql, payout: Payout) -> Shortage | None:
    """None also if the balance has never been read."""
    comparison = (await standing.of(db, payout.tenant_id, payout.connection_id)).compared.get(payout.currency)
    if comparison is None:
        return None
    read_at = comparison.latest.reading.at
    # One that was sent before the reading is taken to be off that figure already.
    promised_minor = await db.fetchval(
        """SELECT coalesce(sum(amount_minor), 0)::bigint FROM payouts
           WHERE tenant_id = $1 AND status IN ('pending', 'processing') AND (connection_id, currency) = ($2, $3)
             AND id <> $4 AND coalesce(first_sent_at >= $5, true)""",
        *(payout.tenant_id, payout.connection_id, payout.currency, payout.id, read_at),
    )
    minor = _pot_minor(comparison.latest, payout) - promised_minor
    return Shortage(Money(max(minor, 0), payout.currency), read_at) if minor < payout.amount_minor else None


def _pot_minor(latest: Carried, payout: Payout) -> int:
    """The part of the balance that this payout would be paid from."""
    reading, is_refund = latest.reading, payout.destination is None
    if reading.for_phones_minor is not None:
        if is_refund or (payout.destination or {}).get("phone"):
            return reading.for_phones_minor + reading.after_minor
        return reading.spendable_minor - reading.for_phones_minor + latest.spendable_since_minor
    # A refund can be netted from what awaits settlement, and a typed total does not say how much of it can be spent.
    if is_refund or (reading.typed_by and reading.is_whole):
        return latest.minor
    return reading.spendable_minor + latest.spendable_since_minor
