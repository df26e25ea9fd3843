"""After a restore, a payout that looks new may be the retry of one that was paid after the backup.

Under its first key it has the same reference as before, and a provider that can be asked by reference finds it. Else a
person decides, if the books show money that left unexplained, or cannot show what left.
"""

from dataclasses import replace
from datetime import timedelta

from risiti.books.model import Payout
from risiti.books.received import answer
from risiti.books.rules import payout_states
from risiti.books.rules.matching import SKEW
from risiti.engine import Engine
from risiti.features.payouts import lost_time, payouts, unseen
from risiti.features.payouts.destinations import sender
from risiti.infra.audit import Actor
from risiti.infra.db import Sql
from risiti.rails.calls import ProviderError
from risiti.rails.sending import NeverReceived, Transfer
from risiti.tenants import initiators
from risiti.tenants.connection import Connection
from risiti.tenants.tenants import Tenant

_ANSWER_WITHIN = timedelta(seconds=30)  # A provider is given this long before a person is asked instead.


async def is_new(engine: Engine, connection: Connection, payout: Payout, transfer: Transfer) -> bool:
    """Whether it may have its first send. If not, it has been found at the provider, or it waits."""
    tenant, rail, now = connection.tenant, sender(connection), engine.clock.now()
    if not (tenant.lost_since and tenant.lost_until):
        return True
    receipt = await lost_time.unexplained_receipt(engine.db, tenant, payout, now)
    why = receipt and (
        f"Receipt {receipt.label} shows the same amount leaving while the books, since restored from a backup, were "
        "not keeping track, and no payout accounts for it."
    )
    why = why or await _why_it_cannot_be_known(engine, connection, transfer)
    if not rail.can_query_payout(transfer):
        if (
            not why
            and connection.created_at < tenant.lost_until
            and not await _all_is_booked(engine.db, payout, tenant)
        ):
            why = (
                f"The books were restored from a backup, and lack what {connection.name} sent after it was taken. "
                "Import a statement of that time and settle its reviews, or check it by eye."
            )
    elif why or not rail.deduplicates(transfer) or (tenant.is_newly_restored(now) and not rail.initiator_fields):
        # Even a provider that refuses a repeat may first refuse it for something else, such as the balance it spent.
        try:
            if await _find(engine, connection, payout, replace(transfer, created_at=tenant.lost_since)):
                return False
        except ProviderError as error:
            why = why or f"The books were restored from a backup, and {connection.name} cannot be asked: {error}"
        if why and now < payout.created_at + _ANSWER_WITHIN and (rail.initiator_fields or not receipt):
            return False
    if why:
        await lost_time.open_review(engine.books, Actor.engine(tenant.id), payout.id, receipt, why)
    return not why


async def _why_it_cannot_be_known(engine: Engine, connection: Connection, transfer: Transfer) -> str | None:
    """Under a new key it has a new reference, so the provider's "never received" does not show that it is new."""
    senders = await unseen.senders(engine, connection.tenant)
    if not (names := [each.name for each in senders if each.could_have_paid(connection.id, transfer)]):
        return None
    return (
        f"The books were restored from a backup, and nothing tells Risiti what {' or '.join(names)} paid out after it "
        "was taken. Look for this one in the provider's portal."
    )


async def _find(engine: Engine, connection: Connection, payout: Payout, transfer: Transfer) -> bool:
    """Whether the provider says on the spot that it has this reference. Some answer only later, by webhook."""
    await engine.breakers.wait_turn(connection)
    await initiators.wait_turn(engine.db, connection, engine.clock.now())
    try:
        notices = await sender(connection).query_payout(transfer)
    except NeverReceived:
        return False
    if notices:
        await payouts.step(
            engine.books, Actor.engine(payout.tenant_id), payout.id, payout_states.adopt, transfer.created_at
        )
        await engine.books.record([answer(connection, notice, payout.id) for notice in notices])
    return bool(notices)


async def _all_is_booked(db: Sql, payout: Payout, tenant: Tenant) -> bool:
    """A statement's row of this amount that waits in review has no receipt yet, and could be this payout."""
    return await statements_cover_lost_time(db, tenant, payout.connection_id) and not await db.fetchval(
        """SELECT true FROM reviews WHERE tenant_id = $1 AND status = 'open' AND created_at >= $2
               AND kind IN ('lookalike', 'concern', 'unreadable') AND amount_minor = $3 LIMIT 1""",
        *(tenant.id, tenant.lost_since, payout.amount_minor),
    )


async def statements_cover_lost_time(db: Sql, tenant: Tenant, connection_id: str) -> bool:
    """Whether those imported so far leave no gap between the backup and the restore."""
    return bool(
        await db.fetchval(
            """SELECT range_agg(tstzrange(since - $5::interval, until + $5::interval)) @> tstzrange($3, $4, '[]')
               FROM reports, LATERAL (SELECT (body ->> 'since')::timestamptz, (body ->> 'until')::timestamptz)
                   AS period(since, until)
               WHERE tenant_id = $1 AND connection_id = $2 AND source = 'file' AND created_at >= $3
                 AND since <= until AND body ->> 'money_in_only' IS DISTINCT FROM 'true'""",
            *(tenant.id, connection_id, tenant.lost_since, tenant.lost_until, SKEW),
        )
    )
