"""Finds the bank's side of a settlement among what the books already hold."""

from dataclasses import replace
from datetime import datetime, timedelta

from pydantic import Field

from risiti.books.model import Order, Receipt, Settlement
from risiti.books.received import ReceivedNotice
from risiti.books.rules import bank_matching, decide, matching, owners, planning, settlements
from risiti.books.rules.bank_matching import REACH, Posting
from risiti.books.rules.load_plan import LoadPlan
from risiti.books.rules.owners import Owner
from risiti.books.rules.unit_of_work import UnitOfWork
from risiti.books.service import Books
from risiti.common.fields import View
from risiti.errors import NotFound
from risiti.infra.audit import Actor
from risiti.infra.db import Row, Sql, one
from risiti.outbox import Job
from risiti.rails.notice import Movement, Notice

_MOST = 100  # Each takes a few advisory locks.
_NEAR = timedelta(days=12)

# The postings that name no owner. Some are receipts. The others have only a notice: the rows that a statement set
# aside, and the credits of the books' first day, which may be the earlier system's unless they are our own.
_UNOWNED = """(
    SELECT id, connection_id, settlement_id, direction, amount_minor, currency, occurred_at, number,
           concat_ws(' ', narration, nullif(payer_name, narration), nullif(account_reference, narration)) AS narration,
           payer_key IS NOT NULL OR payer_phone IS NOT NULL AS is_from_phone
    FROM receipts WHERE tenant_id = $1 AND occurred_at BETWEEN $2 AND $3 AND merged_into IS NULL AND reversed_minor = 0
        AND at_bank AND customer_id IS NULL AND order_id IS NULL AND payment_id IS NULL
    UNION ALL (
    SELECT DISTINCT ON (key) id, connection_id, NULL, money ->> 'leg', (money #>> '{amount,minor}')::bigint,
           money #>> '{amount,currency}', (money ->> 'occurred_at')::timestamptz, money ->> 'number',
           money ->> 'narration', false
    FROM (
        SELECT id, connection_id, reading FROM notices
        WHERE tenant_id = $1 AND route = 'file' AND reading IS NOT NULL AND created_at >= $2
            AND reading #>> '{money,set_aside}' IS NOT NULL
        UNION ALL
        SELECT notices.id, notices.connection_id, reading
        FROM reviews JOIN notices ON (notices.tenant_id, notices.id) = ($1, notice_id)
        WHERE reviews.tenant_id = $1 AND reviews.kind = 'maybe_earlier' AND reviews.created_at >= $2
            AND (status = 'open' OR resolution = 'dismiss') AND reading #>> '{money,at_bank}' = 'true'
            AND reading #>> '{money,leg}' = 'in'
            AND coalesce(reading #>> '{money,payer_key}', reading #>> '{money,payer_phone}') IS NULL) AS notices,
    LATERAL (SELECT reading -> 'money' AS money, reading #>> '{money,keys,0}' AS key) AS read
    WHERE (money ->> 'occurred_at')::timestamptz BETWEEN $2 AND $3
        AND NOT EXISTS (SELECT FROM receipt_keys AS held
                        WHERE (held.tenant_id, held.key, held.leg) = ($1, read.key, money ->> 'leg'))
    ORDER BY key, id)) AS unowned"""


class Candidate(View):
    id: str = Field(description="To give as `posting`.")
    connection: str = Field(validation_alias="connection_id")
    number: str | None
    amount_minor: int
    currency: str
    narration: str | None
    occurred_at: datetime


async def candidates(db: Sql, tenant_id: str, id: str) -> list[Candidate]:
    """What a person may match it with, the nearest in amount first."""
    row = await one(db, "settlement", "settlements", tenant_id, id)
    awaited_minor = row["amount_minor"] - sum(match["minor"] for match in row["postings"].values())
    if (row["status"], row["destination"]) != ("sent", "bank"):
        return []
    rows = await db.fetch(
        f"""SELECT * FROM {_UNOWNED}
            WHERE settlement_id IS NULL AND (direction, currency) = ($4, $5) AND amount_minor <= $6
            ORDER BY amount_minor DESC, is_from_phone, abs(extract(epoch FROM occurred_at - $7)) LIMIT 20""",
        *(tenant_id, row["occurred_at"] - _NEAR, row["occurred_at"] + REACH),
        *("out" if row["kind"] == "top_up" else "in", row["currency"], awaited_minor, row["occurred_at"]),
    )
    return [Candidate.model_validate(dict(each)) for each in rows]


def as_received(actor: Actor, notice: Row) -> tuple[ReceivedNotice, Movement]:
    """A row that was not booked, ready to be recorded again."""
    money = decide.MOVEMENT.validate_python(notice["reading"]["money"])
    received = ReceivedNotice(
        notice=Notice(notice["kind"], notice["body"], money),
        actor=actor,
        route=notice["route"],
        connection_id=notice["connection_id"],
    )
    return received, money


async def unbooked_row(db: Sql, tenant_id: str, id: str) -> Row:
    """The notice of a posting that has no receipt, or had none."""
    notice = await db.fetchrow(
        """SELECT * FROM notices WHERE tenant_id = $1 AND id = $2 AND (reading #>> '{money,set_aside}' IS NOT NULL
               OR EXISTS (SELECT FROM reviews WHERE (tenant_id, notice_id, kind) = ($1, $2, 'maybe_earlier')))""",
        *(tenant_id, id),
    )
    if notice is None:
        raise NotFound("posting", id)
    return notice


def is_nobodys(unit: UnitOfWork, received: ReceivedNotice, money: Movement) -> bool:
    owner = Owner() if money.set_aside else owners.owner_of(unit, received, money, None)
    return bank_matching.is_nobodys(money, owner)


async def match(books: Books, job: Job) -> None:
    """Pairs all that fit around one settlement's time, since a rival on either side changes the answer."""
    db, tenant_id, actor, now = books.db, job.tenant_id, Actor.engine(job.tenant_id), books.clock.now()
    own = await one(db, "settlement", "settlements", tenant_id, str(job.subject_id))
    at, number = own["occurred_at"], own["number"]
    amounts = [own["amount_minor"], own["in_transit_minor"], *own["parts"].get("minor", ())]
    rows = await db.fetch(
        f"""SELECT id, settlement_id FROM {_UNOWNED} WHERE currency = $4 AND NOT is_from_phone
              AND (amount_minor = ANY ($5) OR strpos(upper(concat_ws(' ', narration, number)), upper($6)) > 0)
            ORDER BY abs(extract(epoch FROM occurred_at - $7)) LIMIT {_MOST}""",
        *(tenant_id, at - REACH, at + REACH, own["currency"], amounts, number, at),
    )
    if not rows:
        return
    ids = [row["id"] for row in rows]
    notices = await db.fetch("SELECT * FROM notices WHERE tenant_id = $1 AND id = ANY ($2)", tenant_id, ids)
    rows_read = [as_received(actor, notice) for notice in notices]
    receipt_ids = [id for id in ids if id.startswith("rct_")]
    plan = planning.for_notices([received for received, _ in rows_read], now)
    plan.around_settlements(own["amount_minor"], at - 2 * REACH, at + 2 * REACH, awaited=True)
    plan.ids.update([own["id"], *receipt_ids])
    plan.with_postings = True

    def decision(unit: UnitOfWork) -> None:
        def postings(*, matched_too: bool) -> list[Posting]:
            booked: list[Movement | Receipt] = [
                receipt
                for receipt in (unit.get(Receipt, id) for id in receipt_ids)
                if (matched_too and receipt.settlement_id)
                or (bank_matching.may_be_own(receipt) and bank_matching.is_unowned(unit, receipt))
            ]
            unbooked: list[Movement | Receipt] = [
                money
                for received, money in rows_read
                if not matching.by_key(unit, money) and is_nobodys(unit, received, money)
            ]
            return [bank_matching.posting_of(unit, each) for each in booked + unbooked]

        bank_matching.undo_guesses(unit, postings(matched_too=True))
        for settlement, posting, level in bank_matching.pairs(unit, postings(matched_too=False)):
            if isinstance(posting.money, Receipt):
                bank_matching.take(unit, settlement, posting.money, level)
            else:
                received = next(received for received, money in rows_read if money is posting.money)
                decide.apply(unit, replace(received, settlement_id=settlement.id))
        for posting in postings(matched_too=False):
            bank_matching.ask_if_unsure(unit, posting)
        for settlement in unit.settlements():
            settlements.restate(unit, settlement)

    await books.change(actor, plan, decision, now)


async def release(books: Books, job: Job) -> None:
    id, payload = str(job.subject_id), job.payload
    plan = LoadPlan.of_settlements(id, *filter(None, payload.values()))

    def decision(unit: UnitOfWork) -> None:
        owner = Owner(payload["customer"], unit.find(Order, payload["order"]))
        bank_matching.release_payment(unit, unit.get(Settlement, id), unit.get(Receipt, payload["receipt"]), owner)

    await books.change(Actor.engine(job.tenant_id), plan, decision)
