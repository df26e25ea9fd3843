"""Works out which payments a settlement covered, and what it deducted. It is safe to repeat, and books differences."""

from datetime import datetime, timedelta
from functools import partial
from typing import Any
from zoneinfo import ZoneInfo

from risiti.books.model import Receipt, Settlement
from risiti.books.rules import receipts, settlements
from risiti.books.rules.load_plan import LoadPlan
from risiti.books.rules.unit_of_work import UnitOfWork
from risiti.books.service import BATCH_SIZE
from risiti.engine import Engine
from risiti.features.settlements import arithmetic
from risiti.features.settlements.arithmetic import Due, Verdict
from risiti.infra.audit import Actor
from risiti.infra.db import Row, Sql
from risiti.outbox import Job, Later, NewJob, enqueue

PULL_JOB = "settlement.pull"
WATCH_JOB = "settlement.watch"
COVERS_BACK = timedelta(days=14)  # How long before a settlement its payments were made, at most, as a rule.
IN_DOUBT = "status = 'sent' AND (NOT is_checked OR lacking > 0 OR unexplained_minor <> 0 OR left_out_minor > 0)"

_HOUR = timedelta(hours=1)
_WAITS_BACK = timedelta(days=90)
_MOST_CHECKED = 200
_MOST_NAMED = 20

_DUE = """receipts.id AS receipt_id, receipts.fee_minor, receipts.leg = 'reversal' AS is_return,
    CASE direction WHEN 'in' THEN receipts.amount_minor ELSE -receipts.amount_minor END AS signed_minor"""
_LISTED = f"""
    SELECT DISTINCT ON (first_key) {_DUE}, net_minor, listed.amount_minor, receipts.connection_id,
        coalesce(receipts.number, listed.number, first_key) AS number,
        coalesce(receipts.occurred_at, listed.occurred_at) AS occurred_at,
        coalesce(left_out_of <> $2 OR (counted.occurred_at, counted.id) < ($3, $2), false) AS is_late,
        coalesce(counted.status = 'sent' AND (counted.occurred_at, counted.id) > ($3, $2), false) AS is_paid_later,
        coalesce(is_inherited OR is_waived, true) AS was_never_due
    FROM listed_payments AS listed
    LEFT JOIN LATERAL (
        SELECT receipts.* FROM receipt_keys AS keys JOIN receipts ON (receipts.tenant_id, id) = ($1, receipt_id)
        WHERE (keys.tenant_id, keys.key, keys.leg) = ($1, listed.key, 'in') AND currency = $4 OFFSET 0
    ) AS receipts ON true
    LEFT JOIN LATERAL (SELECT * FROM dues WHERE (tenant_id, receipt_id) = ($1, receipts.id) OFFSET 0) AS dues ON true
    LEFT JOIN settlements AS counted ON (counted.tenant_id, counted.id) = ($1, dues.settlement_id)
    WHERE listed.tenant_id = $1 AND listed.settlement_id = $2 ORDER BY first_key, receipts.id NULLS LAST"""
_WAITING = f"""
    SELECT {_DUE}, number, receipts.occurred_at, coalesce(left_out_of <> $2, false) AS is_late FROM (
        SELECT * FROM dues WHERE tenant_id = $1 AND connection_id = $3 AND occurred_at BETWEEN $4 AND $5
            AND settlement_id IS NULL AND NOT is_waived
        UNION ALL SELECT * FROM dues WHERE tenant_id = $1 AND settlement_id = $2) AS dues,
    LATERAL (SELECT * FROM receipts WHERE (tenant_id, id) = ($1, dues.receipt_id) OFFSET 0) AS receipts
    WHERE merged_into IS NULL AND currency = $6 ORDER BY receipts.occurred_at, receipts.id"""


async def check_connection(engine: Engine, job: Job) -> None:
    """New settlements come first, since one may pay for what an earlier one was short by."""
    db, tenant_id, now = engine.db, job.tenant_id, engine.clock.now()
    timer = NewJob(
        tenant_id=tenant_id, kind=WATCH_JOB, lane=job.lane, once=job.lane, run_at=now + _HOUR, created_at=now
    )
    await enqueue(db, [timer])
    await db.execute(
        """UPDATE dues SET settlement_id = nullif(settlement_id, $2), left_out_of = nullif(left_out_of, $2)
           WHERE tenant_id = $1 AND (settlement_id = $2 OR left_out_of = $2)
             AND EXISTS (SELECT FROM settlements WHERE (tenant_id, id) = ($1, $2) AND status <> 'sent')""",
        *(tenant_id, job.subject_id),
    )
    rows = await db.fetch(
        f"""SELECT id, is_checked, occurred_at FROM settlements WHERE tenant_id = $1 AND id = $4 UNION
            SELECT id, is_checked, occurred_at FROM settlements WHERE tenant_id = $1 AND connection_id = $2
                AND {IN_DOUBT} AND NOT (is_accepted AND occurred_at < $3)
            ORDER BY is_checked, occurred_at, id LIMIT {_MOST_CHECKED}""",
        *(tenant_id, job.lane, now - _WAITS_BACK, job.subject_id),
    )
    zone = ZoneInfo(await db.fetchval("SELECT time_zone FROM tenants WHERE id = $1", tenant_id))
    for row in rows:
        await _learn_fees(engine, tenant_id, row["id"])
        await db.atomically(partial(_check, engine, tenant_id, row["id"], zone))


async def watch(engine: Engine, job: Job) -> None:
    """A payment or a refund that is booked late can explain a settlement that did not add up."""
    if not job.failures:  # `Later` forgives a failure, so that the timer never dies.
        await check_connection(engine, job)
    raise Later(engine.clock.now() + _HOUR)


async def _learn_fees(engine: Engine, tenant_id: str, id: str) -> None:
    """A payment that has no fee yet gets it on its own receipt, where a later report of that fee adds nothing."""
    rows = await engine.db.fetch(
        """SELECT DISTINCT receipts.id, receipts.amount_minor - net_minor AS fee_minor FROM listed_payments AS listed,
           LATERAL (SELECT receipts.* FROM receipt_keys AS keys
                    JOIN receipts ON (receipts.tenant_id, id) = ($1, receipt_id)
                    WHERE (keys.tenant_id, keys.key, keys.leg) = ($1, listed.key, 'in') OFFSET 0) AS receipts
           WHERE listed.tenant_id = $1 AND listed.settlement_id = $2 AND fee_minor = 0
             AND receipts.amount_minor = listed.amount_minor AND net_minor BETWEEN 1 AND receipts.amount_minor - 1""",
        *(tenant_id, id),
    )

    def decision(fees: dict[str, int], unit: UnitOfWork) -> None:
        for receipt in (unit.get(Receipt, each) for each in fees):
            if not (receipt.fee_minor or receipt.merged_into):
                receipts.learn_fee(unit, receipt, fees[receipt.id])

    for start in range(0, len(rows), BATCH_SIZE):
        fees = {row["id"]: row["fee_minor"] for row in rows[start : start + BATCH_SIZE]}
        await engine.books.change(Actor.engine(tenant_id), LoadPlan(ids=set(fees)), partial(decision, fees))


async def _check(engine: Engine, tenant_id: str, id: str, zone: ZoneInfo, tx: Sql) -> None:
    async with engine.books.open(tx, Actor.engine(tenant_id), LoadPlan.of_settlements(id)) as unit:
        settlement = unit.get(Settlement, id)
        if settlement.status != "sent":
            return
        at, terms = settlement.occurred_at, unit.terms_of(settlement.connection_id)
        lines = await tx.fetch(_LISTED, tenant_id, id, at, settlement.currency)
        span = at - _WAITS_BACK, at + timedelta(days=1)  # A provider may date it at the start of its day.
        rows = await tx.fetch(_WAITING, tenant_id, id, settlement.connection_id, *span, settlement.currency)
        listed_ids = {line["receipt_id"] for line in lines}
        waiting = [_due(row) for row in rows if row["receipt_id"] not in listed_ids]
        found = [line for line in lines if line["receipt_id"] and not line["is_paid_later"]]
        absent = [line for line in lines if not line["receipt_id"]]

        start = terms.books_from or terms.created_at
        may_be_earlier = settlement.is_checked and at - COVERS_BACK < start  # Once a pull has been asked for.
        lacking = [it for it in absent if not _is_before(it, start, if_undated=may_be_earlier)]
        earlier_minor = sum(_due(line).net_minor for line in found if line["was_never_due"])
        if absent:  # Nothing can be said of its sums.
            verdict = Verdict([_due(line) for line in found])
            if not lacking:
                paid_minor = settlement.amount_minor + arithmetic.stated_returns(settlement)
                earlier_minor += max(paid_minor - sum(each.net_minor for each in verdict.covered), 0)
        elif lines:
            verdict = arithmetic.of_listed(settlement, [_due(line) for line in found], waiting, zone)
        else:
            verdict = arithmetic.of_total(settlement, waiting, zone)
            if verdict.unexplained_minor < 0 and not await _was_counting(tx, settlement):
                earlier_minor, verdict.unexplained_minor = -verdict.unexplained_minor, 0

        await _store(tx, settlement, verdict)
        if not settlement.is_checked and (lacking or verdict.unexplained_minor):
            since = min([at - COVERS_BACK, *(line["occurred_at"] for line in lacking if line["occurred_at"])])
            window = {"since": max(since, start).timestamp(), "until": span[1].timestamp()}
            unit.enqueue(PULL_JOB, settlement.connection_id, id, None, **window)
        _book(unit, settlement, verdict, lacking, earlier_minor)


async def _was_counting(tx: Sql, settlement: Settlement) -> bool:
    """Whether the books had been keeping this connection's dues for long enough to know all that it may cover."""
    return bool(
        await tx.fetchval(
            """SELECT true FROM dues WHERE tenant_id = $1 AND connection_id = $2 AND occurred_at < $3
               AND NOT is_inherited LIMIT 1""",
            *(settlement.tenant_id, settlement.connection_id, settlement.occurred_at - COVERS_BACK),
        )
    )


def _is_before(line: Row, start: datetime, *, if_undated: bool) -> bool:
    """A provider's time may be cut to the second."""
    return line["occurred_at"] + timedelta(seconds=1) <= start if line["occurred_at"] else if_undated


def _due(row: Row) -> Due:
    facts = row["receipt_id"], row["number"], row["occurred_at"], row["signed_minor"], row["fee_minor"]
    return Due(*facts, row.get("net_minor"), row["is_return"], row["is_late"])


async def _store(tx: Sql, settlement: Settlement, verdict: Verdict) -> None:
    ours = settlement.tenant_id, settlement.id
    counted = list({each.receipt_id for each in (*verdict.covered, *verdict.netted)})
    left_out = [each.receipt_id for each in verdict.left_out]
    await tx.execute(
        """UPDATE dues SET settlement_id = NULL WHERE tenant_id = $1 AND settlement_id = $2
           AND receipt_id IN (SELECT receipt_id FROM dues WHERE tenant_id = $1 AND settlement_id = $2
                              EXCEPT SELECT unnest($3::text[]))""",
        *(*ours, counted),
    )
    await tx.execute(
        """INSERT INTO dues (tenant_id, receipt_id, connection_id, occurred_at, settlement_id, is_inherited)
           SELECT $1, id, coalesce(connection_id, $4), occurred_at, $2, true FROM receipts
           WHERE tenant_id = $1 AND id = ANY ($3)
           ON CONFLICT (tenant_id, receipt_id) DO UPDATE SET settlement_id = $2
           WHERE dues.settlement_id IS DISTINCT FROM $2""",
        *(*ours, counted, settlement.connection_id),
    )
    await tx.execute(
        """UPDATE dues SET left_out_of = $2 WHERE tenant_id = $1 AND receipt_id = ANY ($3) AND left_out_of IS NULL""",
        *(*ours, left_out),
    )


def _book(unit: UnitOfWork, settlement: Settlement, verdict: Verdict, lacking: list[Row], earlier_minor: int) -> None:
    def named(dues: list[Due]) -> list[dict[str, Any]]:
        return [{"receipt": it.receipt_id, "number": it.number, "amount_minor": it.amount_minor} for it in dues]

    findings = {
        "payments": len(verdict.covered),
        "payments_minor": sum(each.amount_minor for each in verdict.covered),
        "fees_minor": sum(each.fee_minor for each in verdict.covered),
        "netted_minor": -sum(each.net_minor for each in verdict.netted),
        "left_out": len(verdict.left_out),
        "missing": named((verdict.suspects or verdict.left_out)[:_MOST_NAMED]),
        "is_one_of": bool(verdict.suspects),
        "unknown": [line["number"] for line in lacking[:_MOST_NAMED]],
    }
    settlements.set_cost(unit, settlement, "charged_minor", verdict.charged_minor)
    # What was written off, and has since been explained, must not be deducted twice.
    still_minor = min(settlement.written_off_minor, max(verdict.unexplained_minor, 0))
    settlements.set_cost(unit, settlement, "written_off_minor", still_minor)
    unit.change(
        settlement,
        is_checked=True,
        unexplained_minor=verdict.unexplained_minor,
        left_out_minor=max(sum(each.net_minor for each in verdict.left_out), 0),
        earlier_minor=max(earlier_minor, 0),
        lacking=len(lacking),
        findings=findings,
    )
    settlements.restate(unit, settlement)
