"""A network's code that a clerk types: which network it is on, and which connection the money reached."""

from contextlib import suppress
from dataclasses import dataclass
from typing import Annotated

from pydantic import AfterValidator, Field

from risiti.common import phones
from risiti.common.fields import Form, line
from risiti.engine import Engine
from risiti.errors import Invalid, SecretLost
from risiti.infra.db import Row, Sql, one
from risiti.rails import networks
from risiti.rails.networks import MPESA, NETWORKS, Network
from risiti.rails.registry import RAILS
from risiti.tenants.tenants import Tenant


class CodeForm(Form):
    code: Annotated[str, line(60)] | None = Field(None, description="The network's code, as on the payer's SMS.")
    network: Annotated[str, line(40)] | None = Field(
        None, description="Such as `mtn`, or `mtn-cm`. Needed only if the code could be on several."
    )
    mpesa_code: Annotated[str, AfterValidator(MPESA.read_code)] | None = Field(
        None, description="Short for a `code` on Kenya's M-Pesa."
    )


@dataclass(frozen=True, slots=True)
class Code:
    network: Network
    text: str

    @property
    def key(self) -> str:
        return self.network.key(self.text)


def _read(form: CodeForm, currency: str, likely: list[Network]) -> Code | None:
    """`likely` are the networks that the money can have ridden on. With none, any of the currency's will do."""
    if form.mpesa_code:
        if form.code or form.network:
            raise Invalid("mpesa_code", "cannot be given with code or network.")
        if currency != MPESA.currency:
            raise Invalid("currency", f"must be {MPESA.currency} for an M-Pesa payment.")
        return Code(MPESA, form.mpesa_code)
    if not form.code:
        if form.network:
            raise Invalid("code", "is needed with a network.")
        return None
    possible = [each for each in NETWORKS.values() if each.currency == currency]
    if not possible:
        raise Invalid("code", f"cannot be checked, since Risiti knows no network that carries {currency}.")
    if form.network and not (possible := networks.named(form.network, possible)):
        raise Invalid("network", f"is not one that carries {currency}.")
    try:
        return Code(*networks.read_code(form.code, [each for each in possible if each in likely] or possible))
    except networks.Ambiguous as error:
        raise Invalid("network", f"is needed, since that code {error}.") from None
    except ValueError as error:
        raise Invalid("code", f"{error}.") from None


async def networks_by_connection(engine: Engine, tenant: Tenant) -> dict[str, list[Network]]:
    found = {}
    for row in await engine.db.fetch("SELECT id, provider FROM connections WHERE tenant_id = $1", tenant.id):
        ridden, country = RAILS[row["provider"]].networks, None
        if len(ridden) > 1:
            with suppress(SecretLost):
                country = (await engine.connections.get(tenant, row["id"])).rail.country
        found[row["id"]] = [each for each in ridden if country in (None, each.country)]
    return found


async def of_payment(
    engine: Engine, tenant: Tenant, form: CodeForm, currency: str, connection_id: str | None
) -> tuple[Code | None, str | None]:
    """The code, if one was given, and the connection that the money landed at, if any."""
    places = await networks_by_connection(engine, tenant)
    if connection_id:
        rail = RAILS[(await one(engine.db, "connection", "connections", tenant.id, connection_id))["provider"]]
        if not (form.code or form.mpesa_code or rail.is_bank):
            raise Invalid("code", "is needed unless the connection is a bank, or a pull would book it again.")
        places = {connection_id: places[connection_id]}
    code = _read(form, currency, [network for each in places.values() for network in each])
    if code is None:
        return None, connection_id
    takers = [id for id, each in places.items() if code.network in each]
    if connection_id and not takers:
        raise Invalid("connection", f"takes no {code.network.title} payments in {currency}.")
    if len(takers) > 1:
        raise Invalid("connection", f"is needed, as more than one takes {code.network.title} payments.")
    return code, next(iter(takers), None)


async def of_payout(db: Sql, payout: Row, form: CodeForm) -> tuple[Code | None, Network | None]:
    """The code, if one was given, and the network that the payout went over, if that is known."""
    tenant_id, to = payout["tenant_id"], payout["destination"]
    if to is None:
        original = await one(db, "receipt", "receipts", tenant_id, payout["refund_of"])
        code = _read(form, payout["currency"], [NETWORKS[original["network"]]] if original["network"] else [])
        return code, code.network if code else None
    if "bank_code" in to:
        if form.code:
            raise Invalid("code", "is only for a payout to a wallet. Put a bank's reference in the reason.")
        code = _read(form, payout["currency"], [])
        return code, code.network if code else None
    rail = RAILS[(await one(db, "connection", "connections", tenant_id, payout["connection_id"]))["provider"]]
    likely = [each for each in rail.networks or NETWORKS.values() if each.currency == payout["currency"]]
    if "phone" in to:
        likely = [each for each in likely if each.country == phones.country_of_mobile(to["phone"])]
    if "network" in to:
        likely = networks.named(to["network"], likely)
    if code := _read(form, payout["currency"], likely):
        return code, code.network
    return None, likely[0] if len(likely) == 1 and rail.networks else None
