"""Takes readings in, and keeps the ledger's opening figure true to the first."""

from collections.abc import AsyncIterator, Sequence
from contextlib import asynccontextmanager
from dataclasses import dataclass, replace
from datetime import datetime, timedelta

from risiti.books.rules import accounts
from risiti.books.rules.unit_of_work import UnitOfWork
from risiti.books.service import Books
from risiti.common.money import Money, exponent
from risiti.features.balances import counting, standing, store
from risiti.features.balances.comparing import Reading, Role
from risiti.features.balances.counting import Counts
from risiti.features.balances.standing import Standing
from risiti.features.settlements import owed
from risiti.infra import audit
from risiti.infra.audit import Actor
from risiti.infra.db import Sql
from risiti.rails.own_money import Balance

# An entry bears the time at which its transaction began, so a sum may be kept only once all of that time have ended.
_SETTLES_IN = timedelta(hours=1)
# A payout's fee is known only once it is paid. These allow for any tariff that we know of, with its tax and duty.
_FEE_PERCENT, _FEE_MAJOR = 2, 200


@dataclass(slots=True)
class Keeper:
    tx: Sql
    unit: UnitOfWork
    kept: Counts

    def reading(self, currency: str, role: Role) -> Reading | None:
        return next((each for each in self.kept.readings if (each.currency, each.role) == (currency, role)), None)

    def put(self, reading: Reading, role: Role) -> None:
        old = self.reading(reading.currency, role)
        self.kept.readings = [*(each for each in self.kept.readings if each is not old), replace(reading, role=role)]

    async def new_reading(self, balance: Balance, at: datetime, typed_by: str | None = None) -> Reading:
        key, currency = (self.kept.tenant_id, self.kept.connection_id), balance.currency
        (sending,) = await self.tx.fetch(
            """SELECT count(*), coalesce(sum(amount_minor), 0)::bigint AS minor FROM payouts
               WHERE tenant_id = $1 AND status = 'processing' AND (connection_id, currency) = ($2, $3)""",
            *(*key, currency),
        )
        fees_minor = sending["minor"] * _FEE_PERCENT // 100 + sending["count"] * _FEE_MAJOR * 10 ** exponent(currency)
        waiting = (await owed.unsettled(self.tx, *key)).get(currency) if balance.rest_minor is None else None
        return Reading(
            tenant_id=key[0],
            connection_id=key[1],
            currency=currency,
            role="latest",
            id=self.unit.new_id("bal"),
            at=at,
            typed_by=typed_by,
            spendable_minor=balance.spendable_minor,
            rest_minor=balance.rest_minor,
            for_phones_minor=balance.for_phones_minor,
            sending_minor=sending["minor"] + fees_minor,
            gone_back_minor=max(waiting.gone_back_minor, 0) if waiting else 0,
            counted_to=at,
        )

    async def take(self, readings: Sequence[Reading]) -> None:
        """The first of a currency is its opening too."""
        await self.judge()  # With all that is known by now, since a difference lasts only if the last one stands.
        for reading in readings:
            last = self.reading(reading.currency, "latest")
            if last is None:
                self.put(reading, "opening")
            if last is None or last.at <= reading.at:
                self.put(replace(reading, differs_since=last.differs_since if last else None), "latest")

    async def judge(self) -> Standing:
        now = await standing.from_kept(self.tx, self.kept)
        for latest in [each for each in self.kept.readings if each.role == "latest"]:
            differs = now.compared[latest.currency].difference_minor
            latest.differs_since = (latest.differs_since or latest.at) if differs else None
        return now


@asynccontextmanager
async def keeping(tx: Sql, books: Books, actor: Actor, connection_id: str) -> AsyncIterator[Keeper]:
    """Leaving it books whatever the opening figure must change by."""
    async with books.open(tx, actor, store.lock_of(connection_id)) as unit:
        kept = await store.read(tx, actor.tenant_id, connection_id)
        keeper = Keeper(tx, unit, await counting.count(tx, kept, unit.now - _SETTLES_IN))
        openings = {each.id for each in kept.readings if each.role == "opening"}
        yield keeper
        now = await keeper.judge()
        for currency, comparison in now.compared.items() if now.is_steady else ():
            booked_minor = now.counts.moved_minor[currency] + now.counts.opening_minor[currency]
            change = Money(comparison.opening.minor - booked_minor, currency)
            first = comparison.opening.reading
            post(unit, connection_id, accounts.OPENING, change, "opening", connection_id, first.at)
            if change.minor and first.id in openings:
                note = f"{change}, for money that the opening reading held already"
                await audit.write(tx, actor, unit.now, connection_id, "opening entry corrected", note)
        await store.write(tx, keeper.kept)


def post(
    unit: UnitOfWork, connection_id: str, other: accounts.Account, change: Money, memo: str, cause_id: str, at: datetime
) -> None:
    """A negative `change` lowers what the provider holds."""
    held = accounts.provider(connection_id)
    debit, credit = (held, other) if change.minor > 0 else (other, held)
    unit.post(debit, credit, Money(abs(change.minor), change.currency), memo, None, cause_id, moved_at=at)


async def bring_up_to_date(books: Books, tenant_id: str, connection_id: str) -> None:
    async def work(tx: Sql) -> None:
        async with keeping(tx, books, Actor.engine(tenant_id), connection_id):
            pass

    await books.db.atomically(work)


async def correct_opening(books: Books, tenant_id: str, connection_id: str) -> None:
    """After money from before the opening may have been booked, which the opening figure held already."""
    if (await store.read(books.db, tenant_id, connection_id)).readings:
        await bring_up_to_date(books, tenant_id, connection_id)
