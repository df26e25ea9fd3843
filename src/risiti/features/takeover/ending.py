"""The two ways in which a take-over ends: the owner switches over to Risiti, or undoes it."""

from dataclasses import dataclass
from zoneinfo import ZoneInfo

from risiti import outbox
from risiti.common.money import Money
from risiti.engine import Engine
from risiti.errors import BadGateway, Conflict
from risiti.features.access import handover
from risiti.features.access.health import Unreachable
from risiti.features.subscriptions import cutoffs, quiet, subscriptions, withdrawing
from risiti.features.subscriptions.subscriptions import SubscriptionChange
from risiti.features.takeover import network, parked, store
from risiti.features.takeover.planning import MOVED
from risiti.infra import audit
from risiti.infra.db import Sql
from risiti.tenants import tenants
from risiti.tenants.keys import Caller

UNDO_JOB = "takeover.undo"
_STANDING: tuple[store.State, ...] = ("running", "stopped", "applied", "switched", "undoing")
_ASSIGN_FIRST = "Give each to its customer first, under Reviews, or they are missing from the list below."
_ENTER = " Enter their payments in the earlier system, until it gives each of them this much:"


@dataclass(frozen=True, slots=True)
class Switch:
    cut_off: list[str]
    """Logins that are unpaid and still work."""
    suspended: list[str]
    """Logins that still work, of customers whom the earlier system had disabled."""
    texted: int
    can_take_money: bool

    def consequences(self) -> list[str]:
        said = [
            f"Unpaid logins that are cut off at once: {_listed(self.cut_off)}.",
            f"Disabled customers who are suspended at once: {_listed(self.suspended)}.",
            f"Customers whose receipts and reminders start: {self.texted:,}. No text that they missed is sent.",
            "From then on, each subscriber is cut off when their time runs out.",
        ]
        warning = "No connection is enabled and registered yet, so nobody can pay to get back in."
        return said if self.can_take_money else [*said, warning]


def _listed(logins: list[str], most: int = 50) -> str:
    more = f" and {len(logins) - most:,} more" if len(logins) > most else ""
    return f"{len(logins):,} ({', '.join(logins[:most])}{more})" if logins else "none"


async def foresee_switch(engine: Engine, tenant_id: str) -> Switch:
    db, now = engine.db, engine.clock.now()
    if await store.every(db, tenant_id, "running", "stopped", "undoing"):
        raise Conflict("A take-over is unfinished. Run it again, or undo it.")
    if not await store.every(db, tenant_id, "applied"):
        raise Conflict("No take-over is waiting for you to switch over.")
    return Switch(
        cut_off=await cutoffs.waiting_logins(db, tenant_id, now),
        suspended=[each.login for each in await store.waiting(db, tenant_id, "disabled")],
        texted=(await quiet.get(db, tenant_id, now)).customers,
        can_take_money=await quiet.can_take_money(db, tenant_id, now),
    )


async def switch(engine: Engine, caller: Caller, at_most: int | None = None) -> Switch:
    """`at_most` is how many cut-offs the owner has agreed to."""
    db, tenant_id, actor = engine.db, caller.tenant.id, caller.actor
    async with store.alone(db, tenant_id):
        done = await foresee_switch(engine, tenant_id)
        await cutoffs.confirm(db, actor, cutoffs.Confirmation(at_most=at_most), engine.clock.now())
        for id in await store.subscriptions_of(db, tenant_id, done.suspended):
            change = SubscriptionChange(suspended=True, reason="The earlier system had disabled them.")
            await subscriptions.change(engine, actor, id, change)
        async with db.transaction() as tx:
            ids, now = [each.id for each in await store.every(tx, tenant_id, "applied")], engine.clock.now()
            await store.stop_waiting(tx, tenant_id, done.suspended)
            await quiet.end(tx, actor, now)
            await store.set_state(tx, tenant_id, ids, "switched")
            await audit.write(tx, actor, now, ids[0], "switched")
    return done


@dataclass(frozen=True, slots=True)
class Undo:
    logins: int
    payers: dict[str, str]
    """What each subscriber who has ever paid Risiti has there, by account number."""
    unowned: int
    """Receipts that are nobody's yet."""
    moved: bool
    """Whether any came to RADIUS from a router's secrets."""

    def consequences(self) -> list[str]:
        warning = "If you have disabled secrets on a router, enable them first, or those logins will work nowhere."
        return [
            *([warning] if self.moved else []),
            f"Logins that go back to what they were before the take-over: {self.logins:,}.",
            "Their subscriptions are cancelled, and Risiti neither writes those logins nor texts those customers.",
            "Customers, their credit, plans and routers stay in Risiti.",
            *([f"Payments that are nobody's yet: {self.unowned:,}. {_ASSIGN_FIRST}"] if self.unowned else []),
            f"Subscribers who have paid Risiti: {len(self.payers):,}.{_ENTER if self.payers else ''}",
            *(f"{account}: {has}" for account, has in self.payers.items()),
        ]


async def foresee_undo(engine: Engine, tenant_id: str) -> Undo:
    if not (standing := await store.every(engine.db, tenant_id, *_STANDING)):
        raise Conflict("There is no take-over to undo.")
    ids, moved = [each.id for each in standing], any(it.text == MOVED for each in standing for it in each.report.notes)
    logins = [each.login for each in await store.logins_of(engine.db, tenant_id, ids)]
    unowned = await engine.db.fetchval(
        """SELECT count(*) FROM receipts WHERE tenant_id = $1 AND leg = 'in' AND merged_into IS NULL
           AND customer_id IS NULL AND order_id IS NULL AND EXISTS (
               SELECT FROM reviews WHERE tenant_id = $1 AND receipt_id = receipts.id AND status = 'open')""",
        tenant_id,
    )
    return Undo(len(logins), await _payers(engine.db, tenant_id, logins), unowned, moved)


async def _payers(db: Sql, tenant_id: str, logins: list[str]) -> dict[str, str]:
    """Whenever they paid, since the earlier system may have missed a payment from before an earlier undo too."""
    zone, payers = ZoneInfo((await tenants.get(db, tenant_id)).time_zone), {}
    for row in await db.fetch(
        """SELECT account_number, paid_until, plans.currency, coalesce((SELECT balance_minor
                  FROM credit_of($1, customers.id) AS credit WHERE credit.currency = plans.currency), 0) AS credit_minor
           FROM subscriptions AS line
           JOIN customers ON (customers.tenant_id, customers.id) = ($1, customer_id)
           JOIN plans ON (plans.tenant_id, plans.id) = ($1, plan_id)
           WHERE line.tenant_id = $1 AND (login = ANY ($2) OR (withdrawn_at IS NOT NULL AND NOT line.enabled))
             AND EXISTS (SELECT FROM receipts WHERE tenant_id = $1 AND customer_id = customers.id AND leg = 'in'
                 AND merged_into IS NULL AND reversed_minor < amount_minor)
           ORDER BY account_number""",
        *(tenant_id, logins),
    ):
        end = f"paid up to {row['paid_until'].astimezone(zone):%Y-%m-%d %H:%M}" if row["paid_until"] else "no paid time"
        payers[row["account_number"]] = f"{end}, and a balance of {Money(row['credit_minor'], row['currency'])}."
    return payers


async def undo(engine: Engine, caller: Caller) -> Undo:
    """Undoes every take-over of the tenant. If it is cut short, doing it again finishes it."""
    db, tenant_id = engine.db, caller.tenant.id
    async with store.alone(db, tenant_id):
        done, theirs = await foresee_undo(engine, tenant_id), await network.of_tenant(engine, caller.tenant)
        ids = [each.id for each in await store.every(db, tenant_id, *_STANDING)]
        await store.set_state(db, tenant_id, ids, "undoing")
        logins = [each.login for each in await store.logins_of(db, tenant_id, ids)]
        first = {login: was for id in ids for login, was in (await store.snapshot_of(engine, tenant_id, id)).items()}

        async def let_go(tx: Sql) -> None:
            zone, why = ZoneInfo(caller.tenant.time_zone), "the take-over was undone"
            withdrawn = await withdrawing.withdraw(tx, engine.books, caller.actor, zone, logins, why)
            await handover.forget(tx, tenant_id, logins)
            await store.stop_waiting(tx, tenant_id, logins)
            await quiet.begin(tx, tenant_id, withdrawn, engine.clock.now(), waits_for_owner=True)

        await db.atomically(let_go)  # First, so that no job writes a login after it has been put back.
        try:
            await theirs.put_back({login: first[login] for login in logins})
        except Unreachable as error:
            await store.set_state(db, tenant_id, ids, "undoing", str(error))
            raise BadGateway(f"{error} Undo again once it answers.", code="radius-unreachable") from None
        async with db.transaction() as tx:
            await store.mark_undone(tx, tenant_id, ids)
            await parked.stop_watching(tx, tenant_id)
            await audit.write(tx, caller.actor, engine.clock.now(), ids[0], "undone", f"{len(logins)} logins")
    return done


async def start_undo(engine: Engine, caller: Caller) -> None:
    """Leaves the work to a job, so that it does not depend on the request."""
    tenant_id, now = caller.tenant.id, engine.clock.now()
    await foresee_undo(engine, tenant_id)
    await network.of_tenant(engine, caller.tenant)
    async with store.alone(engine.db, tenant_id), engine.db.transaction() as tx:
        ids, payload = [each.id for each in await store.every(tx, tenant_id, *_STANDING)], {"actor": caller.actor.name}
        await store.set_state(tx, tenant_id, ids, "undoing")
        job = outbox.NewJob(
            tenant_id=tenant_id, kind=UNDO_JOB, subject_id=ids[0], payload=payload, run_at=now, created_at=now
        )
        await outbox.enqueue(tx, [job])
