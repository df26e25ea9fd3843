"""Reading where a payout should go, and refusing a place that its connection cannot pay."""

from dataclasses import replace
from typing import Annotated, Self

from pydantic import Field, StringConstraints, model_validator

from risiti.common import phones
from risiti.common.fields import UNSPACED, Brand, CountryCode, Email, Form, Name, Phone, View, line
from risiti.common.money import Money
from risiti.errors import Invalid
from risiti.rails import corridors
from risiti.rails.destination import NAMING, Destination, Kind
from risiti.rails.sending import Sends
from risiti.tenants.connection import Connection

Shortcode = Annotated[str, StringConstraints(pattern=r"^[0-9]{4,8}$"), UNSPACED]
Code = Annotated[str, StringConstraints(pattern=r"^[A-Za-z0-9-]{1,20}$")]

NAMING_FIELDS = sorted({name for names in NAMING.values() for name in names})


class Where(Form):
    phone: Phone | None = None
    paybill: Shortcode | None = None
    till: Shortcode | None = None
    bank_code: Code | None = None
    account: Annotated[str, line(40)] | None = None
    name: Name | None = None
    network: Brand | None = Field(
        None, description="A wallet's network, such as `mtn`, where the provider pays several."
    )
    country: CountryCode | None = Field(None, description="Two letters, where several countries use the currency.")
    branch_code: Code | None = None
    first_name: Name | None = None
    last_name: Name | None = None
    email: Email | None = None
    contact_phone: Phone | None = None
    address: Name | None = None

    @model_validator(mode="after")
    def _has_one_kind(self) -> Self:
        if {name for name in NAMING_FIELDS if getattr(self, name)} not in map(set, NAMING.values()):
            raise ValueError("must be a phone, a till, a paybill and account, or a bank_code and account")
        return self


class CorridorView(View):
    kind: Kind
    country: str
    currency: str
    needs: list[str] = Field(description="The fields that its destinations must have.")
    networks: list[str]
    whole_units: bool = Field(description="Whether an amount with a fraction is refused.")


def sender(connection: Connection) -> Sends:
    if not isinstance(connection.rail, Sends):
        raise Invalid("connection", f"{connection.rail.title} cannot send money through Risiti.")
    return connection.rail


def corridors_of(connection: Connection) -> list[CorridorView]:
    listed = sender(connection).corridors
    views = []
    for each in listed:
        needs = [*NAMING[each.kind], *each.needs]
        if len(each.networks) > 1:
            needs.append("network")
        if each.kind != "phone" and sum((it.kind, it.currency) == (each.kind, each.currency) for it in listed) > 1:
            needs.append("country")
        place = {"kind": each.kind, "country": each.country, "currency": each.currency}
        views.append(CorridorView(**place, needs=needs, networks=list(each.networks), whole_units=each.whole_units))
    return views


def located(connection: Connection, currency: str, where: Where) -> tuple[corridors.Corridor, Destination]:
    """For a rail that lists its corridors."""
    to, title = Destination(**where.model_dump()), connection.rail.title
    return corridors.locate(sender(connection).corridors, title, currency, to, connection.tenant.country)


def vetted(connection: Connection, amount: Money, where: Where) -> Destination:
    """Where the money would go, as it is stored. Raises Invalid if this connection cannot send it there."""
    rail = sender(connection)
    if rail.corridors:
        corridor, to = located(connection, amount.currency, where)
        corridor.vet(amount, to)
    else:
        to = _wallet(connection, amount, Destination(**where.model_dump()))
    rail.vet_payout(amount, to)
    if to.network and not rail.corridors:  # Last, since the rail knows better which networks fit this phone and sum.
        connection.rail.require_brand(to.network, "destination.network")
    return to


def _wallet(connection: Connection, amount: Money, to: Destination) -> Destination:
    if problems := corridors.unused(to, ["network"], f"through {connection.rail.title}"):
        raise Invalid(*problems[0], *problems[1:])
    if to.phone is None:
        return to
    try:
        phone = phones.of_wallet(to.phone, amount.currency, connection.country, "destination.phone")
    except Invalid:
        # The rail may have a better reason: it does not send this currency, or does not pay phones at all.
        sender(connection).vet_payout(amount, to)
        raise
    return replace(to, phone=phone)
