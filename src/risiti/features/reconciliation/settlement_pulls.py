"""Asking a provider for its settlements and top-ups. It ends each pull, so the payments that they cover come first."""

from datetime import datetime, timedelta
from functools import partial

from risiti.books.received import ReceivedNotice
from risiti.engine import Engine
from risiti.features.reconciliation.cursors import books_start
from risiti.infra.audit import Actor
from risiti.infra.db import Sql
from risiti.rails.calls import ProviderError
from risiti.rails.listing import Turn
from risiti.rails.notice import Notice
from risiti.rails.own_money import Settlement, TopUp
from risiti.rails.settling import Known, ListsSettlements
from risiti.tenants import evidence, registrations
from risiti.tenants.connection import Connection

SUBJECT_SUFFIX = ":settlements"
"""After a connection's id, it names the evidence of how this last went."""

_MARGIN = timedelta(days=31)  # Further back than any rail looks by itself.
_MOST_UNSETTLED = 10_000  # The next pull goes on from where the settlements of these end.


async def pull(
    engine: Engine,
    actor: Actor,
    connection: Connection,
    since: datetime,
    until: datetime | None,
    books_from: datetime | None,
    turn: Turn,
) -> str | None:
    """Returns why it failed, if it did. That must not stop the pulls that find payments.

    `until` is for a window in the past, whose later settlements wait for the pull that lists their payments.
    `books_from` stands in for the connection's own.
    """
    tenant_id, subject, rail = connection.tenant.id, connection.id + SUBJECT_SUFFIX, connection.rail
    received = partial(ReceivedNotice, actor=actor, route="listing", connection_id=connection.id, since=books_from)
    try:
        await registrations.extend(engine.db, connection, engine.clock.now())
        if isinstance(rail, ListsSettlements):
            since = await _start(engine.db, connection, since)
            known = await _known(engine.db, connection, since, books_from or books_start(connection))
            async for page in rail.settlements(since, known, turn):
                await engine.books.record([received(notice=rail.redacted(it)) for it in page if _is_by(it, until)])
    except ProviderError as error:
        # The run of failures is dated from the window's start, which is where the next try must begin.
        await evidence.failed(engine.db, tenant_id, subject, since, str(error), "check")
        return str(error)
    if until is None:
        await evidence.forget(engine.db, tenant_id, subject, "check")
    return None


async def _start(db: Sql, connection: Connection, since: datetime) -> datetime:
    """Earlier than the window if pulls have been failing, or if an older settlement has yet to be sent."""
    start: datetime = await db.fetchval(
        """SELECT least($3::timestamptz,
               (SELECT failing_since FROM evidence WHERE (tenant_id, subject_id, topic) = ($1, $2 || $4, 'check')),
               (SELECT min(occurred_at) FROM settlements
                WHERE (tenant_id, connection_id) = ($1, $2) AND standing IN ('pending', 'withheld')))""",
        *(connection.tenant.id, connection.id, since, SUBJECT_SUFFIX),
    )
    return start


async def _known(db: Sql, connection: Connection, since: datetime, start: datetime) -> Known:
    asked = connection.tenant.id, connection.id, since - _MARGIN
    settlements = await db.fetch(
        """SELECT key FROM settlements
           WHERE (tenant_id, connection_id) = ($1, $2) AND occurred_at > $3 AND listed IS NOT NULL""",
        *asked,
    )
    unsettled = await db.fetch(
        """SELECT number FROM dues JOIN receipts ON (receipts.tenant_id, receipts.id) = (dues.tenant_id, receipt_id)
           WHERE (dues.tenant_id, dues.connection_id) = ($1, $2) AND dues.settlement_id IS NULL AND NOT is_waived
             AND dues.occurred_at > $3 AND leg = 'in' AND number IS NOT NULL AND merged_into IS NULL
           ORDER BY dues.occurred_at, number LIMIT $4""",
        *(*asked, _MOST_UNSETTLED),
    )
    return Known(start, {row["key"] for row in settlements}, [row["number"] for row in unsettled])


def _is_by(notice: Notice, until: datetime | None) -> bool:
    return not (until and isinstance(notice.says, Settlement | TopUp) and notice.says.occurred_at > until)
