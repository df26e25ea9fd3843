"""Finding the zone of a listing's times. A provider writes all its rows one way, so a few rows speak for the rest."""

from collections.abc import AsyncIterator, Sequence
from dataclasses import replace

from risiti.books.rules.matching import SKEW
from risiti.features.reconciliation import cursors
from risiti.infra.db import Sql
from risiti.rails.calls import ProviderError
from risiti.rails.notice import Notice
from risiti.rails.zones import InEitherZone, Zone
from risiti.tenants.connection import Connection


async def resolved(db: Sql, connection: Connection, pages: AsyncIterator[list[Notice]]) -> AsyncIterator[list[Notice]]:
    """The same rows, with one time each if anything shows which.

    Receipts whose time we know are the best evidence. Next come rows of which only one reading lies in the window
    that was asked for, and last what an earlier pull found. Rows wait here until a receipt decides or the pages end.
    """
    waiting: list[InEitherZone] = []
    by_receipts: set[Zone] = set()
    by_window: set[Zone] = set()
    failure = None
    try:
        async for page in pages:
            unsure = [notice for notice in page if isinstance(notice, InEitherZone)]
            waiting += unsure
            by_receipts |= await _shown_by_receipts(db, connection, unsure)
            by_window |= {notice.zone for notice in unsure if notice.zone}
            yield [notice for notice in page if not isinstance(notice, InEitherZone)]
            if by_receipts:
                yield _read_in(by_receipts, waiting)
                waiting = []
    except ProviderError as error:
        failure = error  # What it did list is still booked.
    zones = by_receipts or by_window
    if zones or waiting:
        cursor = await cursors.read(db, connection)
        if zones:
            await cursors.write_zone(db, replace(cursor, zone=_only(zones)))
        yield _read_in(zones or ({cursor.zone} if cursor.zone else set()), waiting)
    if failure:
        raise failure


def _only(zones: set[Zone]) -> Zone | None:
    """Evidence for both zones decides nothing."""
    return next(iter(zones)) if len(zones) == 1 else None


def _read_in(zones: set[Zone], notices: Sequence[InEitherZone]) -> list[Notice]:
    zone = _only(zones)
    return [notice.read_in(zone) if zone else notice for notice in notices]


async def _shown_by_receipts(db: Sql, connection: Connection, notices: Sequence[InEitherZone]) -> set[Zone]:
    """Only a time that a provider gave to the second, and by another route, counts."""
    if not notices:
        return set()
    times = {notice.money.keys[0]: notice.times for notice in notices}
    known = await db.fetch(
        """SELECT key, occurred_at FROM receipt_keys
           JOIN receipts ON (receipts.tenant_id, receipts.id) = (receipt_keys.tenant_id, receipt_keys.receipt_id)
           WHERE receipt_keys.tenant_id = $1 AND key = ANY ($2) AND receipt_keys.leg = 'in'
             AND occurred_until - occurred_at <= interval '1 second'
             AND EXISTS (SELECT FROM notices WHERE tenant_id = $1 AND notices.receipt_id = receipts.id
                                               AND notices.route <> 'listing')""",
        *(connection.tenant.id, list(times)),
    )
    return {zone for row in known for zone, time in times[row["key"]].items() if abs(time - row["occurred_at"]) <= SKEW}
