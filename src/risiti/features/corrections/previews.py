"""A preview is the real correction in a transaction that is rolled back, so the two cannot work differently.

Nothing escapes it: a correction calls no provider, and its events, jobs and NOTIFY all wait for a commit.
"""

from collections.abc import Awaitable, Callable
from dataclasses import replace

from risiti.engine import Engine
from risiti.errors import Conflict
from risiti.features.corrections.effects import Effect
from risiti.features.corrections.watching import WatchedBooks
from risiti.features.subscriptions import following, store
from risiti.infra import audit
from risiti.infra.audit import Actor
from risiti.infra.db import Enclosed, Sql, lock_id

Correct = Callable[[Engine], Awaitable[object]]
"""Makes one correction, using only the engine that it is given."""


class EffectChanged(Conflict):
    code = "effect-changed"

    def __init__(self) -> None:
        super().__init__("The effect has changed since you saw it, so nothing was done. Please look at it again.")


class _RolledBack(Exception):
    def __init__(self, effect: Effect) -> None:
        self.effect = effect


async def preview(engine: Engine, tenant_id: str, correct: Correct) -> Effect:
    """Raises whatever refusal the correction would."""

    async def work(tx: Sql) -> Effect:
        await _take_turn(tx, tenant_id)
        raise _RolledBack(await _run(engine, tx, tenant_id, correct))

    try:
        return await engine.db.atomically(work)
    except _RolledBack as rolled_back:
        return rolled_back.effect


async def confirm(engine: Engine, actor: Actor, id: str, correct: Correct, shown: Effect) -> bool:
    """Commits the correction if its effect is the one that was shown. False if `id` was confirmed before."""

    async def work(tx: Sql) -> bool:
        await _take_turn(tx, actor.tenant_id)
        if await was_confirmed(tx, actor.tenant_id, id):
            return False
        if not (await _run(engine, tx, actor.tenant_id, correct)).is_as_shown(shown):
            raise EffectChanged
        await audit.write(tx, actor, engine.clock.now(), id, "confirmed")
        return True

    return await engine.db.atomically(work)


async def was_confirmed(db: Sql, tenant_id: str, id: str) -> bool:
    return bool(await db.fetchval("SELECT true FROM audit WHERE tenant_id = $1 AND subject_id = $2", tenant_id, id))


async def _take_turn(tx: Sql, tenant_id: str) -> None:
    """One at a time for each tenant. Each opens the books more than once, so two could lock rows in opposite orders."""
    await tx.execute("SELECT pg_advisory_xact_lock($1)", lock_id("corrections", tenant_id))


async def _run(engine: Engine, tx: Sql, tenant_id: str, correct: Correct) -> Effect:
    db = Enclosed(engine.db, tx)
    books = WatchedBooks(db, engine.clock, tenant_id)
    await correct(replace(engine.on(db), books=books))
    # Subscriptions follow the books by jobs, whose work is done here at once. After a commit they find nothing to do.
    while books.events:
        event = books.events.pop(0)
        if await store.follows(tx, tenant_id, event.id):
            await following.follow_event(tx, books, tenant_id, event.id)
    return await books.effect()
