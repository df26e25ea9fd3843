"""`Books.record`: the one door for every notice, by every route."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import TypeVar

from risiti.books.received import NoticeResult, ReceivedNotice
from risiti.books.rules import decide
from risiti.books.rules.unit_of_work import UnitOfWork
from risiti.books.store.load import LoadPlan, load
from risiti.books.store.save import save
from risiti.common.clock import Clock
from risiti.infra.audit import Actor
from risiti.infra.db import Database, DatabaseDown, Sql
from risiti.infra.logs import log
from risiti.rails.notice import Movement, Unreadable

T = TypeVar("T")

# Each notice takes a few advisory locks, and PostgreSQL's lock table is shared and finite.
BATCH_SIZE = 128


class Books:
    def __init__(self, db: Database, clock: Clock) -> None:
        self.db = db
        self.clock = clock

    async def record(self, received_notices: Sequence[ReceivedNotice]) -> list[NoticeResult]:
        """Books one tenant's notices. It returns only after the commit, and is safe to repeat."""
        results = []
        for start in range(0, len(received_notices), BATCH_SIZE):
            results += await self._record_batch(received_notices[start : start + BATCH_SIZE])
        return results

    async def _record_batch(self, received_notices: Sequence[ReceivedNotice]) -> list[NoticeResult]:
        try:
            return await self.db.atomically(lambda tx: self.record_in(tx, received_notices))
        except DatabaseDown:
            raise
        except Exception as error:
            if len(received_notices) > 1:
                return [result for received in received_notices for result in await self._record_batch([received])]
            # A fault of ours must not lose an authentic notice: keep it, to be run again after a fix.
            log.exception("notice_not_applied", tenant=received_notices[0].actor.tenant_id)
            says = received_notices[0].notice.says
            reason = Unreadable(
                f"booking it raised {type(error).__name__}", says if isinstance(says, Movement) else None
            )
            kept = replace(received_notices[0], notice=replace(received_notices[0].notice, says=reason))
            return await self.db.atomically(lambda tx: self.record_in(tx, [kept]))

    async def record_in(self, tx: Sql, received_notices: Sequence[ReceivedNotice]) -> list[NoticeResult]:
        """One batch, in a transaction that the caller commits or, for a dry run, rolls back."""
        if len({received.actor.tenant_id for received in received_notices}) != 1:
            raise ValueError("a batch holds one tenant's notices")
        return await self.change_in(
            tx,
            received_notices[0].actor,
            decide.plan_for(received_notices, self.clock.now()),
            lambda unit: [decide.apply(unit, received) for received in received_notices],
        )

    async def change(self, actor: Actor, load_plan: LoadPlan, decision: Callable[[UnitOfWork], T]) -> T:
        """Any other change to the books. `decision` is pure, and may run again if the transaction loses a race."""
        return await self.db.atomically(lambda tx: self.change_in(tx, actor, load_plan, decision))

    async def change_in(self, tx: Sql, actor: Actor, load_plan: LoadPlan, decision: Callable[[UnitOfWork], T]) -> T:
        unit = UnitOfWork(actor, self.clock.now())
        await load(tx, unit, load_plan)
        with unit.step_by(actor):
            result = decision(unit)
        await save(tx, unit)
        return result
