"""What a change needs locked and loaded before it decides. Asking for anything else raises `NotLoaded`."""

from dataclasses import dataclass, field, fields
from datetime import datetime
from typing import Literal, NamedTuple, Self

Pool = Literal[
    "without code", "with code", "typed code", "at bank", "roughly timed", "reversed by clerk", "unexplained"
]
"""A group of receipts in which lookalikes are sought. Each has an index, and a receipt can be in several."""

SETTLEMENTS = "settlements"
"""The lock that guards all of a tenant's settlements and top-ups."""


class Search(NamedTuple):
    """Where to look in a pool. A busy paybill takes one price many times a second, so time says too little."""

    start: datetime
    end: datetime
    references: frozenset[str] = frozenset()
    """Unless it is empty, a receipt that has another reference is left out. Pass each through `reference_key`."""
    phone_keys: frozenset[str] = frozenset()
    """Likewise for a receipt whose `payer_key` is of another phone."""

    def joined(self, other: "Search") -> "Search":
        """Both must narrow by the same things."""
        start, end = min(self.start, other.start), max(self.end, other.end)
        return Search(start, end, self.references | other.references, self.phone_keys | other.phone_keys)

    def covers(self, other: "Search") -> bool:
        return (
            self.start <= other.start
            and other.end <= self.end
            and (not self.references or frozenset() < other.references <= self.references)
            and (not self.phone_keys or frozenset() < other.phone_keys <= self.phone_keys)
        )


@dataclass(slots=True)
class LoadPlan:
    """These are the starting points. Each row comes with the rows that it refers to, its keys and its reviews."""

    ids: set[str] = field(default_factory=set)
    """Rows of any kind. A payment comes with its receipts."""
    locks: set[str] = field(default_factory=set)
    """Names of things that may have no row yet. Each is locked, and reviews that have it as subject are loaded."""
    keys: set[str] = field(default_factory=set)
    """The receipts that hold one of these keys, or that reverse it."""
    unlocked_keys: set[str] = field(default_factory=set)
    """The receipts that hold one of these keys, which the change will not claim."""
    locked_amounts: set[int] = field(default_factory=set)
    """No other change may seek lookalikes of these amounts meanwhile."""
    numbers: set[str] = field(default_factory=set)
    """The receipts that have one of these numbers, whichever connection booked them."""
    references: set[str] = field(default_factory=set)
    """The customers, orders and prompts that these typed references name. Pass each through `reference_key`."""
    deposit_references: set[str] = field(default_factory=set)
    """The virtual accounts whose deposits bear these references, spelt exactly, and their customers."""
    provider_references: set[str] = field(default_factory=set)
    """The payments and payouts that providers know by these references."""
    payment_keys: set[str] = field(default_factory=set)
    """The payments that were started under these idempotency keys."""
    payment_references: set[str] = field(default_factory=set)
    """The payments to which the merchant gave these references."""
    codes: set[str] = field(default_factory=set)
    """The prompts that have these codes."""
    payer_keys: set[str] = field(default_factory=set)
    """The customers remembered for these payers, and the prompts to their phones that may yet be paid."""
    searches: dict[tuple[int, Pool], dict[tuple[bool, bool], Search]] = field(default_factory=dict)
    """For lookalikes, by amount and pool, and then by whether they narrow by reference and by phone. Use `around`."""
    sent_amounts: set[int] = field(default_factory=set)
    """The payouts in flight of these amounts."""
    whole_orders: set[str] = field(default_factory=set)
    """Orders, with all their receipts."""
    account_keys: set[str] = field(default_factory=set)
    """Account numbers that may be taken or changed. Their customers, if they exist, are locked."""
    locked_customers: set[str] = field(default_factory=set)
    """Customers whose details may change or whose credit may be spent. They come with the reviews of their debts."""
    settlement_keys: set[str] = field(default_factory=set)
    """The settlements that have these keys. They come with their postings at the bank, as do those in `ids`."""
    settlement_amounts: set[int] = field(default_factory=set)
    settlement_numbers: set[str] = field(default_factory=set)
    awaited_settlements: bool = False
    settlement_span: tuple[datetime, datetime] | None = None
    """The settlements of this time that have one of those amounts or numbers, were entered by hand or, if asked for,
    await a posting. Use `around_settlements`."""
    with_postings: bool = False
    """The settlements of those amounts come with their postings too."""
    lone_payments: set[str] = field(default_factory=set)
    """Payments without the rows around them, which is quicker for a change that touches nothing else."""

    @classmethod
    def of_settlements(cls, *ids: str) -> Self:
        return cls(ids=set(ids), locks={SETTLEMENTS})

    def include(self, other: "LoadPlan") -> None:
        """Widens this plan to all that the other asks for."""
        for name in _JOINED_BY_OR:
            if theirs := getattr(other, name):
                setattr(self, name, getattr(self, name) | theirs)
        for what, searches in other.searches.items():
            for search in searches.values():
                self.around(*what, search)
        if other.settlement_span:
            self._widen_settlement_span(*other.settlement_span)

    def _widen_settlement_span(self, start: datetime, end: datetime) -> None:
        earliest, latest = self.settlement_span or (start, end)
        self.settlement_span = min(start, earliest), max(end, latest)

    def around_settlements(self, amount_minor: int, start: datetime, end: datetime, *, awaited: bool) -> None:
        self.awaited_settlements |= awaited
        self._widen_settlement_span(start, end)
        self.settlement_amounts.add(amount_minor)
        self.locks.add(SETTLEMENTS)

    def around(self, amount_minor: int, pool: Pool, search: Search) -> None:
        """Asks for the pool's receipts of this amount."""
        planned, kind = (
            self.searches.setdefault((amount_minor, pool), {}),
            (bool(search.references), bool(search.phone_keys)),
        )
        planned[kind] = planned[kind].joined(search) if kind in planned else search

    def covers(self, amount_minor: int, pool: Pool, search: Search) -> bool:
        return any(each.covers(search) for each in self.searches.get((amount_minor, pool), {}).values())


_JOINED_BY_OR = [field.name for field in fields(LoadPlan) if field.name not in ("searches", "settlement_span")]
