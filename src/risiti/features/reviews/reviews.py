"""Reviews: what only a person can decide, and what their decisions do."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Literal

from pydantic import Field

from risiti.books.model import Payment, Payout, Receipt, Review, ReviewKind
from risiti.books.received import ALWAYS, ReceivedNotice
from risiti.books.rules import (
    allocation,
    amounts,
    assigning,
    decide,
    lookalikes,
    owners,
    payout_states,
    planning,
    receipts,
)
from risiti.books.rules.load_plan import LoadPlan
from risiti.books.rules.payout_states import CANCELLED, SEND_JOB
from risiti.books.rules.unit_of_work import UnitOfWork
from risiti.books.service import Books
from risiti.books.views import ReceiptView, ReviewView
from risiti.common.fields import Form, Id, Note, Reference
from risiti.errors import Conflict, Forbidden, Invalid, Overtaken
from risiti.features.payouts import lost_time
from risiti.features.receipts import manual
from risiti.features.receipts.codes import CodeForm
from risiti.infra.audit import Actor
from risiti.infra.db import Page, Paging, Row, Sql, one, page
from risiti.rails.notice import Notice

Action = Literal[
    "assign",
    "confirm",
    "same_money",
    "not_the_same",
    "paid",
    "not_paid",
    "send",
    "cancel",
    "use_other_amount",
    "dismiss",
]

_PARKED: tuple[Action, ...] = ("confirm", "dismiss")
_ACTIONS: dict[ReviewKind, tuple[Action, ...]] = {
    "unmatched": ("assign", "dismiss"),
    "payment_held": ("assign", "dismiss"),
    "owner_differs": ("assign", "dismiss"),
    "lookalike": ("same_money", "not_the_same"),
    "booked_twice": ("same_money", "not_the_same"),
    "payout_unknown": ("paid", "not_paid"),
    "payout_repeat": ("same_money", "send", "cancel"),
    "payout_unchecked": ("send", "cancel"),
    "unverified_sender": _PARKED,
    "foreign_account": _PARKED,
    "contradiction": _PARKED,
    "maybe_earlier": _PARKED,
}


class Assignment(Form):
    customer: Id | None = Field(None, description="An id, or an account number.")
    order: Reference | None = Field(None, description="An order's id or reference.")
    remember_payer: bool = Field(False, description="Give this payer's later unmatched money to the same customer.")
    reverse_order: bool = Field(False, description="Move all of it, though it has paid an order and has a surplus.")
    reason: Note | None = Field(None, validation_alias=manual.REASON_OR_NOTE)


class Resolution(Assignment, CodeForm):
    """A code goes with `paid`, for a payout to a wallet."""

    action: Action = "assign"


def actions(review: ReviewView) -> tuple[Action, ...]:
    if review.other_amount_minor:
        return "use_other_amount", "dismiss"
    usual = _ACTIONS.get(review.kind, ("dismiss",))
    return (*usual, "same_money") if review.lookalike and "same_money" not in usual else usual


async def resolve(books: Books, actor: Actor, id: str, form: Resolution, *, payouts: bool = False) -> ReviewView:
    """Repeating a decision changes nothing. Another decision on a resolved review is refused."""
    row = await one(books.db, "review", "reviews", actor.tenant_id, id)
    if form.action not in (allowed := actions(ReviewView.model_validate(row))):
        raise Invalid("action", f"must be {' or '.join(allowed)} for this review.")
    if row["payout_id"] and not payouts:  # To call a payout unpaid is to invite sending it again.
        raise Forbidden("Only someone who may send money can decide about a payout.")
    load_plan, received, resolution, now = LoadPlan(), None, str(form.action), books.clock.now()
    target: tuple[str | None, str | None] = None, None
    if form.action == "assign":
        target = await _target(books.db, actor.tenant_id, form)
        resolution = f"assigned to {target[1] or target[0]}"
    elif form.action == "use_other_amount":
        received = await _other_notice(books.db, actor, row)
        load_plan = planning.for_notices([received] if received else [], now)
    elif form.action not in ("dismiss", "send", "cancel") and not row["lookalike_id"]:
        received = await _clerks_notice(books.db, actor, row, form)
        load_plan = planning.for_notices([received], now)
    load_plan.locks.add(row["subject"])
    load_plan.ids.update(filter(None, (id, row["payment_id"], row["payout_id"], *target)))

    def decision(unit: UnitOfWork) -> Review:
        review = unit.get(Review, id)
        if review.status == "resolved":
            if review.resolution != resolution:
                raise Conflict(f"That review is already resolved: {review.resolution}.", code="already-resolved")
            return review
        if any(getattr(review, link) != row[link] for link in ("receipt_id", "payment_id", "payout_id")):
            raise Conflict("That review has just changed. Look at it again.")
        unit.record_answer(review, resolution, form.reason)
        receipt = unit.find(Receipt, review.receipt_id)
        if receipt and form.action == "use_other_amount":
            amounts.use_other(unit, review, receipt, form.reason)
            if received:
                decide.apply(unit, received)
        elif received:
            result = decide.apply(unit, received)
            payout = unit.find(Payout, review.payout_id)
            twin_id = payout.receipt_id if payout else review.receipt_id
            if form.action in ("same_money", "paid") and (twin_id is None or result.receipt_id != twin_id):
                raise Conflict("That has proved to be other money. Look at the review again.")
        elif form.action == "send":
            unit.enqueue(SEND_JOB, unit.get(Payout, review.subject).connection_id, review.subject)
        elif form.action == "cancel":
            payout_states.fail(unit, unit.get(Payout, review.subject), CANCELLED)
        elif receipt and form.action == "assign":
            claimant = None if receipt.payment_id else unit.find(Payment, review.payment_id)
            # This review asks whose the whole receipt is, so its answer may reverse an order.
            moving = form.model_copy(update={"reverse_order": True}) if review.kind == "owner_differs" else form
            _assign(unit, receipt, owners.chosen(unit, *target, claimant), moving, whole=False)
        elif receipt and form.action == "same_money":
            if review.lookalike_id != row["lookalike_id"]:
                raise Conflict("That has proved to be other money. Look at the review again.")
            merge = receipts.merge_copies if review.kind == "booked_twice" else receipts.merge_by_clerk
            merge(unit, receipt, unit.get(Receipt, row["lookalike_id"]))
        elif receipt and review.kind in ("unmatched", "payment_held"):
            allocation.set_aside(unit, receipt)
        # A new owner, or one question answered, can raise the next.
        if form.action != "use_other_amount":  # A job compares the receipt once it has its new amount.
            for each in filter(None, (receipt, unit.find(Receipt, row["lookalike_id"]))):
                lookalikes.review_pairs(unit, each)
        return review

    async def work(tx: Sql) -> Review:
        for receipt_id in filter(None, (row["receipt_id"], row["lookalike_id"])):
            seen = await manual.read_receipt(tx, actor.tenant_id, receipt_id)
            planning.add_lookalikes(load_plan, seen)
            if seen.order_id and form.action in ("use_other_amount", "same_money"):
                load_plan.whole_orders.add(seen.order_id)  # Its other receipts may make up for what it loses.
        return await books.change_in(tx, actor, load_plan, decision, now)

    return ReviewView.model_validate(await books.db.atomically(work))


async def _other_notice(db: Sql, actor: Actor, review: Row) -> ReceivedNotice | None:
    """The notice whose amount is chosen may name an owner or a fee too. Not every stored one has its reading."""
    notice = await one(db, "notice", "notices", actor.tenant_id, review["notice_id"])
    return replace(as_read(notice), actor=actor) if notice["reading"] else None


async def _clerks_notice(db: Sql, actor: Actor, review: Row, form: Resolution) -> ReceivedNotice:
    if review["kind"] == "payout_unknown":
        payout = await one(db, "payout", "payouts", actor.tenant_id, review["payout_id"])
        return await manual.payout_decision(db, actor, payout, form.action == "paid", form, form.reason)
    if review["kind"] == "payout_repeat":
        return await lost_time.paid_decision(db, actor, review)
    received = replace(await parked(db, review), actor=actor)
    if form.action == "same_money":
        return replace(received, same_as=review["receipt_id"], attempt_id=review["payout_id"] or received.attempt_id)
    return received


async def reassign(books: Books, actor: Actor, receipt_id: str, form: Assignment) -> ReceiptView:
    """Moves a receipt's money to another owner, with compensating entries."""
    target = await _target(books.db, actor.tenant_id, form)

    async def work(tx: Sql) -> Receipt:
        load_plan = LoadPlan(ids=set(filter(None, target)))
        planning.add_lookalikes(load_plan, await manual.read_receipt(tx, actor.tenant_id, receipt_id))
        async with books.open(tx, actor, load_plan) as unit:
            receipt = unit.get(Receipt, receipt_id)
            _assign(unit, receipt, owners.chosen(unit, *target), form, whole=True)
            lookalikes.review_pairs(unit, receipt)
        return receipt

    return ReceiptView.model_validate(await books.db.atomically(work))


def _assign(unit: UnitOfWork, receipt: Receipt, owner: owners.Owner, form: Assignment, *, whole: bool) -> None:
    assigning.assign(
        unit,
        receipt,
        owner,
        whole=whole,
        remember_payer=form.remember_payer,
        reverse_order=form.reverse_order,
        reason=form.reason,
    )


async def _target(db: Sql, tenant_id: str, form: Assignment) -> tuple[str | None, str | None]:
    if not form.customer and not form.order:
        raise Invalid("customer", "or an order is needed, to say whose money it is.")
    return await manual.owner_ids(db, tenant_id, form.customer, form.order)


async def parked(db: Sql, review: Row) -> ReceivedNotice:
    """The notice that waits behind a review, ready to be recorded again without the doubt that parked it."""
    received = as_read(await one(db, "notice", "notices", review["tenant_id"], review["notice_id"]))
    # The URL was the other half of a contradiction, so it proves nothing.
    return replace(
        received, since=ALWAYS, attempt_id=None if review["kind"] == "contradiction" else received.attempt_id
    )


def as_read(row: Row) -> ReceivedNotice:
    """A stored notice whose reading was kept."""
    money = decide.MOVEMENT.validate_python(row["reading"]["money"])
    return ReceivedNotice(
        notice=Notice(row["kind"], row["body"], money, row["reading"]["reference"]),
        actor=Actor.engine(row["tenant_id"]),
        route=row["route"],
        connection_id=row["connection_id"],
        topic=row["topic"],
        attempt_id=row["attempt_id"],
        rerun=True,
    )


async def recheck_lookalike(books: Books, tenant_id: str, id: str) -> None:
    """For a lookalike whose twin is better known now, or whose question has been answered."""
    review = await one(books.db, "review", "reviews", tenant_id, id)
    if (review["kind"], review["status"], review["lookalike_id"]) == ("lookalike", "open", None):
        await books.record([await parked(books.db, review)])
    else:
        for receipt_id in filter(None, (review["receipt_id"], review["lookalike_id"])):
            await compare(books, tenant_id, receipt_id)


async def compare(books: Books, tenant_id: str, receipt_id: str) -> None:
    """Asks about the lookalikes that a booked receipt has now."""

    async def work(tx: Sql) -> None:
        load_plan, seen = LoadPlan(), await manual.read_receipt(tx, tenant_id, receipt_id)
        planning.add_lookalikes(load_plan, seen, stays_as_is=True)
        async with books.open(tx, Actor.engine(tenant_id), load_plan) as unit:
            if (receipt := unit.get(Receipt, receipt_id)).version != seen.version:
                raise Overtaken  # What was loaded for it may no longer be all that looks like it.
            lookalikes.review_pairs(unit, receipt)

    await books.db.atomically(work)


async def get(db: Sql, tenant_id: str, id: str) -> ReviewView:
    return ReviewView.model_validate(await one(db, "review", "reviews", tenant_id, id))


async def reasons(db: Sql, tenant_id: str, decided: Sequence[ReviewView]) -> dict[str, str]:
    """Why each was decided so, if the person said."""
    rows = await db.fetch(
        "SELECT subject_id, note FROM audit WHERE tenant_id = $1 AND subject_id = ANY ($2) AND after = 'resolved'",
        *(tenant_id, [each.id for each in decided]),
    )
    notes = {row["subject_id"]: row["note"] for row in rows}
    return {each.id: note for each in decided if (note := notes.get(each.id)) and note != each.resolution}


async def find(
    db: Sql,
    tenant_id: str,
    paging: Paging,
    status: Literal["open", "resolved"] | None,
    kind: ReviewKind | None,
) -> Page[ReviewView]:
    where = {"status = ?": status, "kind = ?": kind}
    return await page(db, ReviewView.model_validate, "reviews", tenant_id, paging, where)
