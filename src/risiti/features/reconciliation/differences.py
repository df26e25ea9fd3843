"""Differences become reviews, once however often a run repeats, and close when a later run explains them."""

from collections.abc import Sequence
from functools import partial

from risiti.books.model import Receipt, Review, ReviewKind
from risiti.books.rules.load_plan import LoadPlan
from risiti.books.rules.unit_of_work import ONCE, UnitOfWork
from risiti.books.service import BATCH_SIZE
from risiti.common.money import Money
from risiti.engine import Engine
from risiti.features.reconciliation.report import Report, Tally
from risiti.features.reconciliation.sightings import Sightings
from risiti.infra.audit import Actor
from risiti.infra.db import Row
from risiti.tenants.connection import Connection


async def alert(
    engine: Engine,
    actor: Actor,
    kind: ReviewKind,
    subject: str,
    summary: str,
    amount: Money | None = None,
    key: str = ONCE,
) -> None:
    """One at a time for a subject, and never again under the same key."""
    await engine.books.change(
        actor, LoadPlan(locks={subject}), lambda unit: unit.open_review(kind, subject, summary, amount, key)
    )


async def ask_about_missing(engine: Engine, actor: Actor, connection: Connection, missing: Tally) -> None:
    """A review for each, unless they are so many that the fault is likelier in the list than in the receipts."""
    if missing.count > len(missing.first):
        await ask_about_omission(engine, actor, connection, missing, "Check that the list is whole and this account's.")
        return
    ids = [str(item.receipt) for item in missing.first]

    def decision(unit: UnitOfWork) -> None:
        for receipt in (unit.get(Receipt, id) for id in ids):
            summary = (
                f"Receipt {receipt.label} for {receipt.amount} is in the books, but not in "
                f"{connection.rail.title}'s own record of that time. Check that the money moved."
            )
            if not receipt.merged_into:
                unit.review_receipt(receipt, "missing_at_provider", summary, ONCE)

    if ids:
        await engine.books.change(actor, LoadPlan(ids=set(ids)), decision)


async def ask_about_omission(engine: Engine, actor: Actor, connection: Connection, missing: Tally, remedy: str) -> None:
    """One review for them all. It names the oldest, and closes when that one is listed."""
    subject, oldest = f"{connection.id}:omission", missing.first[0]
    summary = (
        f"{connection.rail.title}'s record for {connection.name} leaves out {missing.count:,} of the receipts that "
        f"the books hold for that time, starting with {oldest.number or oldest.receipt}. {remedy}"
    )

    def decision(unit: UnitOfWork) -> None:
        # The count changes as the window slides, and that is no reason to ask again.
        if all(review.receipt_id != oldest.receipt for review in unit.reviews_about(subject)):
            unit.open_review("missing_at_provider", subject, summary, None, receipt_id=oldest.receipt)

    await engine.books.change(actor, LoadPlan(locks={subject}, ids={str(oldest.receipt)}), decision)


async def close_found(engine: Engine, actor: Actor, sightings: Sightings) -> None:
    def decision(rows: Sequence[Row], unit: UnitOfWork) -> None:
        for review in (unit.get(Review, row["id"]) for row in rows):
            if review.status == "open":
                unit.resolve(review, "found")

    while rows := await sightings.answered_reviews(BATCH_SIZE):
        subjects = {row["subject"] for row in rows}
        await engine.books.change(actor, LoadPlan(locks=subjects, ids=subjects), partial(decision, rows))


async def ask_about_balances(engine: Engine, actor: Actor, connection: Connection, report: Report) -> None:
    for check in report.balances:
        if check.unexplained_minor:
            opening, moved, closing, unexplained = (
                Money(minor, check.currency)
                for minor in (check.opening_minor, check.moved_minor, check.closing_minor, abs(check.unexplained_minor))
            )
            summary = (
                f"A statement of {check.account or connection.name} opens at {opening} and its rows come to {moved}, "
                f"but it closes at {closing}. Rows may have been removed or changed: export it again."
            )
            subject = f"{connection.id}:balance:{check.opening_minor}:{check.moved_minor}:{check.closing_minor}"
            await alert(engine, actor, "statement_differs", subject, summary, unexplained)
