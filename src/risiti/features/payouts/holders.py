"""Asking whose an account is, before money is sent to it. No payout waits for the answer or depends on it."""

import asyncio
from decimal import Decimal
from functools import partial
from typing import Literal

from pydantic import Field

from risiti.common.fields import CurrencyCode, Form, Id, View
from risiti.common.money import Money
from risiti.engine import Engine
from risiti.errors import Conflict
from risiti.features.payouts.banks import PATIENCE_SECONDS
from risiti.features.payouts.destinations import Where, located, sender, vetted
from risiti.rails.banks import KnowsBanks, KnowsWallets, name_fits
from risiti.rails.calls import ProviderError, Refused, Throttled
from risiti.tenants.keys import Caller

_PROVES_NOTHING = "That does not show whether the account is right or wrong."


class Enquiry(Form):
    connection: Id
    currency: CurrencyCode
    destination: Where = Field(description="As in a payout. Only the fields that name the account are needed.")


class Holder(View):
    status: Literal["found", "failed", "unsupported"] = Field(description="Only `found` says anything of the account.")
    name: str | None = None
    matches: bool | None = Field(None, description="Whether it has every word of the destination's name, if given.")
    message: str
    detail: str | None = Field(None, description="What the provider said, if the look-up failed.")


async def look_up(engine: Engine, caller: Caller, form: Enquiry) -> Holder:
    caller.require_payouts()
    connection = await engine.connections.get(caller.tenant, form.connection)
    rail, title = sender(connection), connection.rail.title
    if not connection.enabled:
        raise Conflict(f"Connection {connection.id} is disabled.", code="connection-disabled")
    if isinstance(rail, KnowsBanks):
        corridor, to = located(connection, form.currency, form.destination)
        if not corridor.tells_names or to.kind not in ("phone", "bank"):
            return Holder(status="unsupported", message=f"{title} does not tell the name on {corridor.in_words}.")
        ask = partial(rail.holder, corridor, to)
    elif isinstance(rail, KnowsWallets):
        # An enquiry has no amount, so the destination is checked with the least whole one.
        to = vetted(connection, Money.from_major(Decimal(1), form.currency), form.destination)
        ask = partial(rail.wallet_holder, str(to.phone))
    else:
        return Holder(status="unsupported", message=f"Risiti cannot ask {title} whose an account is.")
    try:
        if await engine.breakers.take_turn(connection):
            raise Throttled(None, "This connection is at its limit of queries. Try again in a moment.")
        async with asyncio.timeout(PATIENCE_SECONDS):
            name = await ask()
    except (ProviderError, TimeoutError) as error:
        answered = isinstance(error, Refused) or (isinstance(error, ProviderError) and error.failure.kind == "decline")
        said = "gave no name for this account" if answered else "could not be asked whose account this is"
        return Holder(status="failed", message=f"{title} {said}. {_PROVES_NOTHING}", detail=str(error) or None)
    if to.full_name and not name_fits(to.full_name, name):
        message = f"The name on this account is {name}, and not {to.full_name}."
        return Holder(status="found", name=name, matches=False, message=message)
    matches = True if to.full_name else None
    return Holder(status="found", name=name, matches=matches, message=f"The name on this account is {name}.")
