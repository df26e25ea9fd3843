"""Gathers what a trial has led to so far: its payments and payouts in the books, and what was recorded."""

from dataclasses import dataclass, replace
from datetime import datetime

from risiti.books.model import Payment, Payout, PayoutKind
from risiti.common.money import Money
from risiti.engine import Engine
from risiti.features.connections import registration
from risiti.features.payments import payments
from risiti.features.payouts import payouts
from risiti.features.trials.model import MONEY_OUT, PAYMENTS, Trial
from risiti.infra.db import Sql
from risiti.rails.destination import Destination
from risiti.rails.exchanges import Exchange, StepName
from risiti.rails.facts import Seen, Tried
from risiti.tenants import recording, registrations
from risiti.tenants.connection import Connection


@dataclass(frozen=True, slots=True)
class Booked:
    """The money of one payment or payout."""

    receipt_id: str
    number: str | None
    amount: Money
    """What really moved, less any fee that the payer added."""
    reviews: list[str]
    """The ids of those that are open."""


@dataclass(frozen=True, slots=True, kw_only=True)
class Observed:
    trial: Trial
    connection: Connection
    now: datetime
    payments: dict[StepName, Payment]
    payouts: dict[StepName, Payout]
    """These two have the attempt by which each step is judged."""
    attempts: list[tuple[StepName, Payment | Payout]]
    """All of them, in order."""
    booked: dict[str, Booked]
    """By the id of the payment or payout."""
    registration: str
    was_heard_at_own_url: bool
    """Since the trial began, at the URL to which the provider reports money that nobody asked for."""
    marks: list[str]
    seen: Seen
    earlier_exchanges: list[Exchange]
    """Of the other attempts. They go into the file, and nothing is judged by them."""

    @property
    def receipt_id(self) -> str | None:
        """Of the payment."""
        booked = self.booked.get(self.payments["payment"].id) if "payment" in self.payments else None
        return booked.receipt_id if booked else None


async def observe(engine: Engine, trial: Trial, connection: Connection) -> Observed:
    db, tenant_id = engine.db, trial.tenant_id
    attempts = [
        (step, number, row)
        for step in trial.plan.steps
        if step in trial.progress
        for number in range(1, trial.progress_of(step).attempt + 1)
        if (row := await _started_by(db, trial, step, number))
    ]
    rows = [(step, row) for step, _, row in attempts]
    judged = {step: row for step, number, row in attempts if number == trial.progress_of(step).attempt}
    if trial.plan.way == "deposit" and isinstance(last := judged.get("payment"), Payment):
        judged["payment"] = _deposit_that_counts(last, [row for _, row in rows if isinstance(row, Payment)])
    booked = await _booked(db, tenant_id, [row for _, row in rows])
    tried = {step: _tried(row, booked.get(row.id)) for step, row in judged.items()}
    marks = [mark for each in tried.values() for mark in each.marks]
    earlier_marks = [
        mark for step, row in rows if row is not judged.get(step) for mark in _tried(row, booked.get(row.id)).marks
    ]
    # The steps that come before a payout, such as naming its recipient, bear only where it goes.
    if (
        "payout" in trial.progress
        and (to := trial.plan.payout)
        and (place := to.phone or to.till or to.paybill or to.account)
    ):
        marks.append(place[-9:])
    exchanges: list[Exchange] = []
    earlier: list[Exchange] = []
    for attempt, each in await recording.read(db, tenant_id, trial.id, marks + earlier_marks):
        is_earlier = attempt < trial.progress_of(each.step).attempt
        if each.kind == "callback":  # It can come during any later step or attempt.
            is_earlier = each.mentions(earlier_marks) or (is_earlier and not each.mentions(marks))
        (earlier if is_earlier else exchanges).append(each)
    heard_at = await registrations.last_report(db, connection)
    return Observed(
        trial=trial,
        connection=connection,
        now=engine.clock.now(),
        payments={step: row for step, row in judged.items() if isinstance(row, Payment)},
        payouts={step: row for step, row in judged.items() if isinstance(row, Payout)},
        attempts=rows,
        booked=booked,
        registration=(await registration.get(engine, connection.tenant, connection.id)).status,
        was_heard_at_own_url=heard_at is not None and heard_at >= trial.created_at,
        marks=marks + earlier_marks,
        seen=Seen(credentials=connection.rail.credentials, live=connection.tenant.live, exchanges=exchanges, **tried),
        earlier_exchanges=earlier,
    )


async def _started_by(db: Sql, trial: Trial, step: StepName, attempt: int) -> Payment | Payout | None:
    if step in PAYMENTS:
        return await payments.under_key(db, trial.tenant_id, trial.keyed(step, attempt))
    if step in MONEY_OUT:
        kind: PayoutKind = "refund" if step == "refund" else "payout"
        if found := await payouts.earlier(db, trial.tenant_id, kind, trial.keyed(step, attempt), None):
            return found[0]
    return None


def _deposit_that_counts(last: Payment, every: list[Payment]) -> Payment:
    """Each attempt has a reference of its own, and a person may well pay under the one that they had before."""
    paid_since = (each for each in every if each.completed_at and each.completed_at > last.created_at)
    return last if last.has_money else next(paid_since, last)


async def _booked(db: Sql, tenant_id: str, rows: list[Payment | Payout]) -> dict[str, Booked]:
    found = await db.fetch(
        """SELECT coalesce(payout_id, payment_id) AS subject, id, number, currency,
                  amount_minor - surcharge_minor AS minor,
                  array(SELECT id FROM reviews WHERE (tenant_id, receipt_id, status) = ($1, receipts.id, 'open')
                        ORDER BY id) AS reviews
           FROM receipts
           WHERE tenant_id = $1 AND merged_into IS NULL AND (id = ANY ($3) OR (payment_id = ANY ($2) AND leg = 'in'))
           ORDER BY id""",
        *(tenant_id, [each.id for each in rows], [it.receipt_id for it in rows if isinstance(it, Payout)]),
    )
    booked: dict[str, Booked] = {}
    for row in found:
        this = Booked(row["id"], row["number"], Money(row["minor"], row["currency"]), row["reviews"])
        if first := booked.get(row["subject"]):  # It was paid more than once.
            total = Money(first.amount.minor + this.amount.minor, first.amount.currency)
            this = replace(first, amount=total, reviews=first.reviews + this.reviews)
        booked[row["subject"]] = this
    return booked


def _tried(row: Payment | Payout, booked: Booked | None) -> Tried:
    return Tried(
        id=row.id,
        amount=row.amount,
        started_at=row.created_at,
        status=row.status,
        reference=row.provider_reference,
        number=booked.number if booked else None,
        code=row.code if isinstance(row, Payment) else None,
        phone=row.phone if isinstance(row, Payment) else None,
        provider_id=row.provider_id if isinstance(row, Payout) else None,
        destination=Destination(**row.destination) if isinstance(row, Payout) and row.destination else None,
    )
