"""A statement that has been read, in the same form whatever the file's layout was."""

from dataclasses import dataclass, field
from datetime import datetime
from typing import Literal

from pydantic import Field, computed_field

from risiti.common.clock import iso
from risiti.common.fields import View
from risiti.common.money import Money
from risiti.infra.spreadsheets import When
from risiti.rails.networks import Network
from risiti.rails.notice import Leg

LineKind = Leg | Literal["settlement", "top_up", "aside", "unclear"]


@dataclass(frozen=True, slots=True, kw_only=True)
class Line:
    """One row. A whole statement is held as these, which are far smaller than notices."""

    kind: LineKind
    """`aside` is counted and not booked. `unclear` goes to a person."""
    number: str
    when: When
    signed_minor: int
    """Negative for money out."""
    currency: str
    details: str
    keys: tuple[str, ...] = ()
    reverses: tuple[str, ...] = ()
    network: Network | None = None
    channel: str | None = None
    moved: bool = True
    """False for a row that failed."""
    why: str | None = None
    """For a row that is not booked."""
    may_be_own: bool = False
    """For a bank's row that is set aside: it may be one side of a settlement or a top-up."""
    may_be: Leg | None = None
    """The leg that an unclear row would be on, if not that of its direction."""
    balance_minor: int | None = None
    fee_minor: int = 0
    surcharge_minor: int = 0
    provider_reference: str | None = None
    references: tuple[str, ...] = ()
    """What the account reference may be, the likeliest first."""
    payer_name: str | None = None
    msisdn: str | None = None
    payee_number: str | None = None
    payee_account: str | None = None

    @property
    def amount(self) -> Money:
        return Money(abs(self.signed_minor), self.currency)

    @property
    def account_reference(self) -> str | None:
        return next(iter(self.references), None)

    @property
    def minute(self) -> str:
        """Its time without the seconds, which a spreadsheet may drop when it saves the file."""
        return iso(self.when.start.replace(second=0))

    @property
    def direction(self) -> Literal["in", "out"]:
        return "in" if self.signed_minor > 0 else "out"


class BalanceCheck(View):
    """A statement's own arithmetic, for one of its accounts."""

    account: str | None = None
    currency: str
    opening_minor: int
    moved_minor: int = Field(description="Money in less money out, over all its rows.")
    closing_minor: int

    @computed_field  # type: ignore[prop-decorator]
    @property
    def unexplained_minor(self) -> int:
        return self.closing_minor - self.opening_minor - self.moved_minor


@dataclass(slots=True, kw_only=True)
class Statement:
    lines: list[Line]
    shortcode: str | None = None
    at_bank: bool = False
    since: datetime | None = None
    until: datetime | None = None
    last: When | None = None
    """The end of its period, if it does not say when it was exported. That may have been before the period was over."""
    money_in_only: bool = False
    complete: tuple[Leg, ...] = ()
    """The legs on which it lists all that moved from `since` to `until`."""
    balances: list[BalanceCheck] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)
    unread_columns: list[str] = field(default_factory=list)
