"""How each outside part did when it was last used or checked. A part with no evidence has not been tried."""

from collections.abc import Collection, Iterable
from dataclasses import dataclass
from datetime import datetime, timedelta
from typing import Literal

from risiti.common.text import storable
from risiti.infra.db import Insert, Sql, by, insert_together, look_up
from risiti.outbox.leaps import Leap
from risiti.outbox.rewinding import move_dates

Topic = Literal["use", "check"]

MOST_FAILURES = 1000  # The count stops here, so that a flood of refusals stops costing writes.
_REASON_LENGTH = 400
# A busy part works hundreds of times a second. Each process writes that down once in this long.
_NEWS_AFTER = timedelta(seconds=1)
_last_written: dict[str, datetime] = {}


def take_turn(subject_id: str, now: datetime) -> bool:
    """Whether the caller should write that the part works in use. If so, nobody else is told to for a while."""
    if (last := _last_written.get(subject_id)) and abs(now - last) < _NEWS_AFTER:
        return False
    _last_written[subject_id] = now
    return True


async def failing_since(db: Sql, parts: Collection[tuple[str, str]]) -> dict[str, datetime]:
    """Of these tenants' parts, those that are failing in use, by id."""
    failing = "topic = 'use' AND failing_since IS NOT NULL"
    (rows,) = await look_up(db, by("evidence", "subject_id", parts, "subject_id, failing_since", failing))
    return {subject_id: since for _, subject_id, since in rows}


@dataclass(frozen=True, slots=True, order=True)
class Success:
    tenant_id: str
    subject_id: str
    worked_at: datetime
    topic: Topic = "use"


def noted(successes: Iterable[Success]) -> Insert:
    """The latest for each part. The rows are in order, so two writers cannot deadlock."""
    latest = {(each.subject_id, each.topic): each for each in sorted(successes)}
    return Insert(
        "evidence",
        list(latest.values()),
        """ON CONFLICT (tenant_id, subject_id, topic) DO UPDATE
           SET worked_at = excluded.worked_at, failing_since = NULL, failures = 0, reason = NULL""",
    )


async def worked(db: Sql, tenant_id: str, subject_id: str, now: datetime, topic: Topic = "use") -> None:
    if topic != "use" or take_turn(subject_id, now):
        await insert_together(db, noted([Success(tenant_id, subject_id, now, topic)]))


async def answered(db: Sql, tenant_id: str, connection_id: str, now: datetime) -> None:
    """It worked when we asked. Notices that are being refused go on counting."""
    await db.execute(
        """INSERT INTO evidence (tenant_id, subject_id, topic, worked_at) VALUES ($1, $2, 'use', $3)
           ON CONFLICT (tenant_id, subject_id, topic) DO UPDATE SET worked_at = $3""",
        *(tenant_id, connection_id, now),
    )


async def failed(db: Sql, tenant_id: str, subject_id: str, now: datetime, reason: str, topic: Topic = "use") -> None:
    await db.execute(
        """INSERT INTO evidence AS old (tenant_id, subject_id, topic, failing_since, failures, reason)
           VALUES ($1, $2, $3, $4, 1, $5)
           ON CONFLICT (tenant_id, subject_id, topic) DO UPDATE
           SET failing_since = coalesce(old.failing_since, $4), failures = least(old.failures + 1, $6), reason = $5
           WHERE old.failures < $6 OR old.reason <> $5""",
        *(tenant_id, subject_id, topic, now, storable(reason, _REASON_LENGTH), MOST_FAILURES),
    )
    _last_written.pop(subject_id, None)


async def checked(db: Sql, tenant_id: str, subject_id: str, now: datetime, problems: list[str]) -> None:
    if problems:
        await failed(db, tenant_id, subject_id, now, " ".join(problems), "check")
    else:
        await worked(db, tenant_id, subject_id, now, "check")


async def forget(tx: Sql, tenant_id: str, subject_id: str, topic: Topic = "use") -> None:
    """For a part whose address or credentials have changed, so that the evidence is about something else."""
    await tx.execute(
        "DELETE FROM evidence WHERE (tenant_id, subject_id, topic) = ($1, $2, $3)", tenant_id, subject_id, topic
    )
    _last_written.pop(subject_id, None)


async def rewind(tx: Sql, leap: Leap) -> None:
    await move_dates(tx, "evidence", leap, "worked_at", "failing_since")
    await move_dates(tx, "breakers", leap, "failing_since", "failed_at")


async def proven(db: Sql, tenant_id: str) -> set[str]:
    """The parts that have worked in real use."""
    query = "SELECT subject_id FROM evidence WHERE tenant_id = $1 AND topic = 'use' AND worked_at IS NOT NULL"
    return {row["subject_id"] for row in await db.fetch(query, tenant_id)}
