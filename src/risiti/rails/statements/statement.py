"""A statement that has been read, in the same form whatever the file's layout was."""

from dataclasses import dataclass, field
from datetime import datetime

from pydantic import Field, computed_field

from risiti.common.fields import View
from risiti.infra.spreadsheets import When
from risiti.rails.notice import Leg
from risiti.rails.statements.lines import Lines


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
    lines: Lines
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
