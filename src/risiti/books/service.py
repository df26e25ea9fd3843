"""The one way into the books. Every change locks and loads, decides in pure Python, and saves, in one transaction."""

from collections import defaultdict
from collections.abc import AsyncIterator, Callable, Sequence
from contextlib import asynccontextmanager
from dataclasses import replace
from datetime import datetime, tzinfo
from typing import Any, NamedTuple, TypeVar

from risiti.books.received import NoticeResult, ReceivedNotice
from risiti.books.rules import debts, decide, planning
from risiti.books.rules.load_plan import LoadPlan
from risiti.books.rules.unit_of_work import UnitOfWork
from risiti.books.store import rewinding
from risiti.books.store.load import load, lock_credit
from risiti.books.store.save import fold_tallies, save
from risiti.common.clock import Clock
from risiti.common.ids import new_id
from risiti.common.yielding import yielding
from risiti.errors import Refusal
from risiti.infra.audit import Actor
from risiti.infra.db import Database, DatabaseDown, Sql
from risiti.infra.logs import log
from risiti.outbox.leaps import Leap
from risiti.rails.networks import NETWORKS
from risiti.rails.notice import Movement, Unreadable

T = TypeVar("T")

# Each notice takes a few advisory locks, and PostgreSQL's lock table is shared and finite.
BATCH_SIZE = 128


class Step(NamedTuple):
    """The arguments of one `Books.change`."""

    actor: Actor
    plan: LoadPlan
    decision: Callable[[UnitOfWork], Any]


class Books:
    def __init__(self, db: Database, clock: Clock) -> None:
        self.db = db
        self.clock = clock

    # Notices

    async def record(self, notices: Sequence[ReceivedNotice]) -> list[NoticeResult]:
        """Books notices, of one tenant or of several. It returns only after the commit, and is safe to repeat."""
        results = []
        for start in range(0, len(notices), BATCH_SIZE):
            results += await self._record_batch(notices[start : start + BATCH_SIZE])
        return results

    async def _record_batch(self, batch: Sequence[ReceivedNotice]) -> list[NoticeResult]:
        try:
            return await self.db.atomically(lambda tx: self.record_in(tx, batch))
        except DatabaseDown:
            raise
        except Exception as error:
            if len(batch) > 1:
                return [result for received in batch for result in await self._record_batch([received])]
            return [await self.keep_unapplied(batch[0], error)]

    async def keep_unapplied(self, received: ReceivedNotice, error: Exception) -> NoticeResult:
        """A fault of ours must not lose an authentic notice, so it is kept, to be run again after a fix."""
        log.error("notice_not_applied", tenant=received.actor.tenant_id, exc_info=error)
        says = received.notice.says
        why = Unreadable(f"booking it raised {type(error).__name__}", says if isinstance(says, Movement) else None)
        kept = replace(received, notice=replace(received.notice, says=why))
        (result,) = await self.db.atomically(lambda tx: self.record_in(tx, [kept]))
        return result

    async def record_in(self, tx: Sql, batch: Sequence[ReceivedNotice]) -> list[NoticeResult]:
        """One batch, in a transaction that the caller commits or, for a dry run, rolls back."""
        now, by_tenant = self.clock.now(), dict[str, list[ReceivedNotice]]()
        for received in batch:
            by_tenant.setdefault(received.actor.tenant_id, []).append(received)
        units = {
            tenant_id: self.new_unit(theirs[0].actor, planning.for_notices(theirs, now), now)
            for tenant_id, theirs in by_tenant.items()
        }
        async with self.open_together(tx, list(units.values())):
            return [decide.apply(units[received.actor.tenant_id], received) async for received in yielding(batch)]

    # Any other change

    async def change(
        self, actor: Actor, plan: LoadPlan, decision: Callable[[UnitOfWork], T], now: datetime | None = None
    ) -> T:
        """`decision` is pure, and runs again if the transaction loses a race. Give `now` if the plan depends on it."""
        return await self.db.atomically(lambda tx: self.change_in(tx, actor, plan, decision, now))

    async def change_in(
        self, tx: Sql, actor: Actor, plan: LoadPlan, decision: Callable[[UnitOfWork], T], now: datetime | None = None
    ) -> T:
        async with self.open(tx, actor, plan, now) as unit:
            return decision(unit)

    async def change_together_in(self, tx: Sql, steps: Sequence[Step]) -> list[Any]:
        """Makes them in turn, and gives each one's result, or the refusal of one that had done nothing yet.

        A refusal that comes midway is raised, since only a rollback can undo what went before it.
        """
        now, actors, plans = self.clock.now(), dict[str, Actor](), defaultdict[str, LoadPlan](LoadPlan)
        for actor, plan, _ in steps:
            actors[actor.tenant_id] = actor
            plans[actor.tenant_id].include(plan)
        units = {tenant_id: self.new_unit(actors[tenant_id], plan, now) for tenant_id, plan in plans.items()}
        async with self.open_together(tx, list(units.values())):
            return [_take(units[step.actor.tenant_id], step) for step in steps]

    @asynccontextmanager
    async def open(
        self, tx: Sql, actor: Actor, plan: LoadPlan, now: datetime | None = None
    ) -> AsyncIterator[UnitOfWork]:
        """For a change that reads, or keeps tables of its own, under the books' locks. Leaving it saves the unit.

        Take no lock before it, and open one unit at a time, or two transactions can wait for each other.
        """
        unit = self.new_unit(actor, plan, now or self.clock.now())
        async with self.open_together(tx, [unit]):
            with unit.step_by(actor):
                yield unit

    async def fold_tallies(self, tenant_id: str, zone: tzinfo) -> None:
        await self.db.atomically(lambda tx: fold_tallies(tx, tenant_id, zone))

    async def rewind(self, tx: Sql, leap: Leap) -> None:
        await rewinding.rewind(tx, leap)

    @staticmethod
    def new_unit(actor: Actor, plan: LoadPlan, now: datetime) -> UnitOfWork:
        """Called alone, it gives an empty unit that is never saved, on which to try the rules for a forecast."""
        return UnitOfWork(actor, plan, now, new_id, NETWORKS)

    @asynccontextmanager
    async def open_together(self, tx: Sql, units: list[UnitOfWork]) -> AsyncIterator[None]:
        """As `open`, for one new unit of each of several tenants. Make each change inside its unit's `step_by`."""
        await load(tx, units)
        yield
        taken_back = [(unit, debts.taken_back(unit)) for unit in units]
        await save(tx, units)
        # A credit needs no lock on its customer, so a balance is known only now, once these entries are in it.
        for unit, debits in taken_back:
            if debits:
                with unit.step_by(unit.actor):
                    for debit in debits:
                        debts.review_if_owing(unit, debit, *await lock_credit(tx, unit.tenant_id, debit.customer_id))
                await save(tx, [unit])


def _take(unit: UnitOfWork, step: Step) -> Any:
    before = unit.extent()
    try:
        with unit.step_by(step.actor):
            return step.decision(unit)
    except Refusal as refusal:
        if unit.extent() != before:
            raise
        return refusal
