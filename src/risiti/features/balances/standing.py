"""How one connection stands now: the books beside the provider's figure."""

from dataclasses import dataclass
from datetime import datetime
from typing import Literal, get_args

from pydantic import Field

from risiti.common.fields import View
from risiti.features.balances import advice, counting, settled, store
from risiti.features.balances.comparing import Carried, Comparison, Status
from risiti.features.balances.counting import Counts
from risiti.infra.db import Sql, one
from risiti.rails.registry import RAILS

_TRIES = 3


@dataclass(frozen=True, slots=True)
class Standing:
    counts: Counts
    compared: dict[str, Comparison]
    """For each currency that has been read."""
    is_steady: bool
    """False if what awaits settlement kept changing while it was counted. Both figures may then be off by as much."""

    def books_minor(self, currency: str) -> int:
        """With the opening figure as it should be. The ledger's is corrected at the next reading."""
        comparison = self.compared.get(currency)
        return comparison.opening.minor if comparison else self.counts.moved_minor[currency]

    @property
    def currencies(self) -> list[str]:
        return sorted({*self.compared, *self.counts.moved_minor})


async def of(db: Sql, tenant_id: str, connection_id: str) -> Standing:
    return await from_kept(db, await store.read(db, tenant_id, connection_id))


async def from_kept(db: Sql, kept: Counts) -> Standing:
    before = after = await settled.read(db, kept)
    for _ in range(_TRIES):
        before, counts = after, await counting.count(db, kept)
        if (after := await settled.read(db, kept)) == before:
            break
    carried = {
        (each.currency, each.role): Carried(
            each,
            after.since_minor[each.id],
            after.unsettled_minor.get(each.currency, 0),
            after.unsettled_since_minor[each.id],
        )
        for each in counts.readings
    }
    compared = {name: Comparison(carried[name, "opening"], carried[name, "latest"]) for name, _ in carried}
    return Standing(counts, compared, after == before)


class OpeningView(View):
    amount_minor: int = Field(description="As it was read or typed.")
    part: Literal["all", "spendable"]
    at: datetime
    typed_by: str | None


class ReadingView(View):
    """`provider` is the sum of the first four amounts."""

    currency: str
    amount_minor: int = Field(description="As it was read or typed.")
    moved_since_minor: int = Field(description="What the books show to have moved in that part since.")
    unsettled_minor: int = Field(description="If only the spendable part is told: what the books show to be waiting.")
    in_flight_minor: int = Field(description="What money that was on its way at the time accounts for.")
    difference_minor: int = Field(description="`provider` less `books`.")
    part: Literal["all", "spendable"] = Field(description="How much of the provider's balance was told.")
    spendable_minor: int = Field(description="What payouts could be paid from, at the time.")
    source: Literal["provider", "person"]
    typed_by: str | None
    at: datetime
    status: Literal["agrees", "in_flight", "differs"]
    is_opening: bool = Field(description="The books start from this reading, so it cannot show a difference.")
    differs_since: datetime | None
    advice: str | None = Field(description="What may have caused the difference, and what to do.")
    opening: OpeningView


class BalanceView(View):
    connection: str
    status: Status = Field(description="The worst of any currency. `not_read`: nothing can be compared yet.")
    books: dict[str, int] = Field(description="All that the provider holds now by the books, by currency.")
    provider: dict[str, int] = Field(description="The same, from its latest reading. It lacks what was never read.")
    readings: list[ReadingView]
    problem: str | None = Field(description="Why the last try gave no reading.")


async def view(db: Sql, tenant_id: str, connection_id: str) -> BalanceView:
    rail = RAILS[(await one(db, "connection", "connections", tenant_id, connection_id))["provider"]]
    standing = await of(db, tenant_id, connection_id)
    books = {currency: standing.books_minor(currency) for currency in standing.currencies}
    readings = [
        _reading_view(each, advice.on(each, rail.statements_needed)) for _, each in sorted(standing.compared.items())
    ]
    statuses: list[Status] = [each.status for each in readings]
    if len(readings) < len(books) or not readings:
        statuses.append("not_read")
    return BalanceView(
        connection=connection_id,
        status=min(statuses, key=get_args(Status).index),
        books=books,
        provider={each.currency: books[each.currency] + each.difference_minor for each in readings},
        readings=readings,
        problem=await db.fetchval(
            "SELECT problem FROM balance_watches WHERE (tenant_id, connection_id) = ($1, $2)", tenant_id, connection_id
        ),
    )


def _reading_view(comparison: Comparison, to_do: str | None) -> ReadingView:
    first, last = comparison.opening.reading, comparison.latest.reading
    return ReadingView(
        currency=last.currency,
        amount_minor=last.told_minor,
        moved_since_minor=comparison.latest.since_minor,
        unsettled_minor=comparison.latest.untold_minor,
        in_flight_minor=comparison.difference_minor - comparison.apart_minor,
        difference_minor=comparison.difference_minor,
        part="all" if last.is_whole else "spendable",
        spendable_minor=last.spendable_minor,
        source="person" if last.typed_by else "provider",
        typed_by=last.typed_by,
        at=last.at,
        status=comparison.status,
        is_opening=comparison.is_first,
        differs_since=(last.differs_since or last.at) if comparison.difference_minor else None,
        advice=to_do,
        opening=OpeningView(
            amount_minor=first.told_minor,
            part="all" if first.is_whole else "spendable",
            at=first.at,
            typed_by=first.typed_by,
        ),
    )
