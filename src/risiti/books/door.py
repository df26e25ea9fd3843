"""`Books.record`: the one door for every notice, by every route."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import TypeVar

from risiti.audit import Actor
from risiti.books import decide
from risiti.books.arrival import Arrival, Verdict
from risiti.books.folio import Folio
from risiti.books.load import Wanted, load
from risiti.books.save import save
from risiti.clock import Clock
from risiti.db import Database, DatabaseDown, Sql
from risiti.logs import log
from risiti.rails.notice import Movement, Unreadable

T = TypeVar("T")

# Each notice takes a few advisory locks, and PostgreSQL's lock table is shared and finite.
BATCH_SIZE = 128


class Books:
    def __init__(self, db: Database, clock: Clock) -> None:
        self.db = db
        self.clock = clock

    async def record(self, arrivals: Sequence[Arrival]) -> list[Verdict]:
        """Books one tenant's notices. It returns only after the commit, and is safe to repeat."""
        verdicts = []
        for start in range(0, len(arrivals), BATCH_SIZE):
            verdicts += await self._record_batch(arrivals[start : start + BATCH_SIZE])
        return verdicts

    async def _record_batch(self, arrivals: Sequence[Arrival]) -> list[Verdict]:
        try:
            return await self.db.atomically(lambda tx: self.record_in(tx, arrivals))
        except DatabaseDown:
            raise
        except Exception as error:
            if len(arrivals) > 1:
                return [verdict for arrival in arrivals for verdict in await self._record_batch([arrival])]
            # A fault of ours must not lose an authentic notice: keep it, to be run again after a fix.
            log.exception("notice_not_applied", tenant=arrivals[0].actor.tenant_id)
            says = arrivals[0].notice.says
            reason = Unreadable(
                f"booking it raised {type(error).__name__}", says if isinstance(says, Movement) else None
            )
            kept = replace(arrivals[0], notice=replace(arrivals[0].notice, says=reason))
            return await self.db.atomically(lambda tx: self.record_in(tx, [kept]))

    async def record_in(self, tx: Sql, arrivals: Sequence[Arrival]) -> list[Verdict]:
        """One batch, in a transaction that the caller commits or, for a dry run, rolls back."""
        if len({arrival.actor.tenant_id for arrival in arrivals}) != 1:
            raise ValueError("a batch holds one tenant's notices")
        return await self.amend_in(
            tx,
            arrivals[0].actor,
            decide.concerns(arrivals, self.clock.now()),
            lambda folio: [decide.hear(folio, arrival) for arrival in arrivals],
        )

    async def amend(self, actor: Actor, wanted: Wanted, decision: Callable[[Folio], T]) -> T:
        """Any other change to the books. `decision` is pure, and may run again if the transaction loses a race."""
        return await self.db.atomically(lambda tx: self.amend_in(tx, actor, wanted, decision))

    async def amend_in(self, tx: Sql, actor: Actor, wanted: Wanted, decision: Callable[[Folio], T]) -> T:
        folio = Folio(actor, self.clock.now())
        await load(tx, folio, wanted)
        with folio.acting_as(actor):
            result = decision(folio)
        await save(tx, folio)
        return result
