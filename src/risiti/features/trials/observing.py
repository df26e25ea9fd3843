"""Gathers what a trial has led to so far: its payments and payouts in the books, and what was recorded."""

from dataclasses import dataclass
from datetime import datetime

from risiti.books.model import Payment, Payout, PayoutKind
from risiti.engine import Engine
from risiti.features.payments import payments
from risiti.features.payouts import payouts
from risiti.features.trials.model import MONEY_OUT, PAYMENTS, Trial
from risiti.infra.db import Sql
from risiti.rails.destination import Destination
from risiti.rails.exchanges import StepName
from risiti.rails.facts import Seen, Tried
from risiti.tenants import recording
from risiti.tenants.connection import Connection


@dataclass(frozen=True, slots=True, kw_only=True)
class Observed:
    trial: Trial
    connection: Connection
    now: datetime
    payments: dict[StepName, Payment]
    payouts: dict[StepName, Payout]
    receipt_id: str | None
    """Of the payment."""
    marks: list[str]
    seen: Seen


async def observe(engine: Engine, trial: Trial, connection: Connection) -> Observed:
    db, tenant_id = engine.db, trial.tenant_id
    asked: dict[StepName, Payment] = {}
    sent: dict[StepName, Payout] = {}
    for step in trial.progress:
        if step in PAYMENTS and (payment := await payments.under_key(db, tenant_id, trial.keyed(step))):
            asked[step] = payment
        elif step in MONEY_OUT:
            kind: PayoutKind = "refund" if step == "refund" else "payout"
            if found := await payouts.earlier(db, tenant_id, kind, trial.keyed(step), None):
                sent[step] = found[0]
    receipts = await _receipts(db, tenant_id, list(asked.values()), list(sent.values()))
    tried = {step: _tried(row, receipts.get(row.id, (None, None))[1]) for step, row in (asked | sent).items()}
    marks = [mark for each in tried.values() for mark in each.marks]
    # The steps that come before a payout, such as naming its recipient, bear only where it goes.
    if (
        "payout" in trial.progress
        and (to := trial.plan.payout)
        and (place := to.phone or to.till or to.paybill or to.account)
    ):
        marks.append(place[-9:])
    exchanges = await recording.read(db, tenant_id, trial.id, marks)
    return Observed(
        trial=trial,
        connection=connection,
        now=engine.clock.now(),
        payments=asked,
        payouts=sent,
        receipt_id=receipts.get(asked["payment"].id, (None, None))[0] if "payment" in asked else None,
        marks=marks,
        seen=Seen(credentials=connection.rail.credentials, live=connection.tenant.live, exchanges=exchanges, **tried),
    )


async def _receipts(
    db: Sql, tenant_id: str, asked: list[Payment], sent: list[Payout]
) -> dict[str, tuple[str, str | None]]:
    """Each one's id and number, by the id of its payment or payout."""
    rows = await db.fetch(
        """SELECT coalesce(payout_id, payment_id) AS subject, id, number FROM receipts
           WHERE tenant_id = $1 AND merged_into IS NULL AND (id = ANY ($3) OR (payment_id = ANY ($2) AND leg = 'in'))
           ORDER BY id DESC""",
        *(tenant_id, [each.id for each in asked], [each.receipt_id for each in sent if each.receipt_id]),
    )
    return {row["subject"]: (row["id"], row["number"]) for row in rows}


def _tried(row: Payment | Payout, number: str | None) -> Tried:
    return Tried(
        id=row.id,
        amount=row.amount,
        started_at=row.created_at,
        status=row.status,
        reference=row.provider_reference,
        number=number,
        code=row.code if isinstance(row, Payment) else None,
        phone=row.phone if isinstance(row, Payment) else None,
        provider_id=row.provider_id if isinstance(row, Payout) else None,
        destination=Destination(**row.destination) if isinstance(row, Payout) and row.destination else None,
    )
