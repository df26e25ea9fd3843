"""What the owner says about a take-over."""

from datetime import date
from typing import Annotated, Literal
from zoneinfo import available_timezones

from pydantic import AfterValidator, Field

from risiti.common.fields import CurrencyCode, Form, Name, line
from risiti.features.access.radius.connecting import Kind, Server


def _zone(name: str) -> str:
    if name not in available_timezones():
        raise ValueError("must be a time zone such as Africa/Nairobi.")
    return name


def _price(typed: str) -> str:
    if not all(part.strip() for part in typed.rpartition("=")):
        raise ValueError("must be a plan's name and its price, such as Home 10=1500.")
    return typed


class Choices(Form):
    prices: list[Annotated[str, line(300), AfterValidator(_price)]] = Field([], max_length=500)
    paid_until: Annotated[date, Field(gt=date(2000, 1, 1), lt=date(2200, 1, 1))] | None = None
    """The last day that is paid for, of subscribers who have no end date."""
    currency: CurrencyCode | None = None
    time_zone: Annotated[str, AfterValidator(_zone)] | None = None
    router: Name | None = None
    """The one that an export came from."""
    disabled_are_unpaid: bool = False


class SourceDatabase(Server):
    kind: Kind = "mysql"


class DatabaseTakeover(SourceDatabase, Choices):
    source: Literal["phpnuxbill", "daloradius"]

    def choices(self) -> Choices:
        """Without the password, so they may be stored."""
        return Choices(**self.model_dump(include=set(Choices.model_fields)))
