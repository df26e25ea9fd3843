"""Joining Bill Manager, on an M-Pesa connection."""

from collections.abc import Iterator
from contextlib import contextmanager

from pydantic import Field

from risiti.common import phones
from risiti.common.fields import Email, Form, Phone, View
from risiti.engine import Engine
from risiti.errors import BadGateway, Conflict, Invalid
from risiti.infra import audit
from risiti.rails.calls import ProviderError
from risiti.rails.mpesa import Mpesa
from risiti.rails.mpesa.bill_manager import BillManager, vet_phone
from risiti.tenants.connection import Connection
from risiti.tenants.connections import ConnectionChange
from risiti.tenants.keys import Caller


class OptIn(Form):
    email: Email
    phone: Phone = Field(description="Shown on invoices, for payers to call.")
    reminders: bool = Field(True, description="By SMS: seven days and three days before a bill is due, and on the day.")


class OptedIn(View):
    message: str


def manager_of(connection: Connection) -> BillManager:
    if not isinstance(connection.rail, Mpesa) or connection.rail.credentials.is_till:
        raise Invalid("connection", "must be an M-Pesa paybill.")
    return connection.rail.bill_manager


def kenyan_phone(typed: str) -> str:
    phone = phones.e164(typed, "KE")
    vet_phone(phone)
    return phone


@contextmanager
def as_refusal() -> Iterator[None]:
    try:
        yield
    except ProviderError as error:
        if error.failure.kind == "config":
            raise Conflict(str(error), code="bill-manager-refused") from None
        raise BadGateway(f"Bill Manager did not confirm it: {error}") from None


async def opt_in(engine: Engine, caller: Caller, connection_id: str, form: OptIn) -> OptedIn:
    engine.db.step_by_step()  # Bill Manager gives its key only once, so that is committed at once.
    manager = manager_of(await engine.connections.get(caller.tenant, connection_id))
    with as_refusal():
        key = await manager.opt_in(form.email, kenyan_phone(form.phone), form.reminders)
    if not manager.opted_in:
        await engine.connections.change(caller, connection_id, ConnectionChange(credentials={"bill_manager_key": key}))
    engine.db.last_step()
    await audit.write(engine.db, caller.actor, engine.clock.now(), connection_id, "opted in", "Bill Manager")
    return OptedIn(message="Bills can be sent on this connection, and their payments will be reported here.")
