"""Telling a provider where to send notices, and whether that has been done."""

from datetime import datetime
from typing import Literal
from zoneinfo import ZoneInfo

from pydantic import Field

from risiti.common.fields import View
from risiti.engine import Engine
from risiti.errors import BadGateway, Conflict
from risiti.infra import audit
from risiti.infra.db import Sql
from risiti.rails.calls import ProviderError
from risiti.rails.rail import URLS_TAKEN
from risiti.tenants import registrations
from risiti.tenants.connection import Connection
from risiti.tenants.keys import Caller
from risiti.tenants.tenants import Tenant


class RegistrationView(View):
    status: Literal["registered", "reporting", "outdated", "unregistered", "not_needed"] = Field(
        description="`reporting`: it was not registered from here, but notices have arrived. "
        "`outdated`: the server's address or the account has changed since it was registered."
    )
    at: datetime | None = Field(None, description="When it was registered or, if `reporting`, of the last notice.")


class Registration(View):
    message: str


async def get(engine: Engine, tenant: Tenant, connection_id: str) -> RegistrationView:
    return await _view(engine.db, await engine.connections.get(tenant, connection_id))


async def register(engine: Engine, caller: Caller, connection_id: str) -> Registration:
    connection = await engine.connections.get(caller.tenant, connection_id)
    # Neither waits on the other: listing matters most where another system holds the URLs.
    done, failed = [], []
    for step in (_register_urls(engine, connection), connection.rail.register_listing()):
        try:
            done.append(await step)
        except ProviderError as error:
            failed.append(error)
    message = " ".join(dict.fromkeys(str(each) for each in (*done, *failed) if each))  # An outage fails both alike.
    if any(done):
        await audit.write(engine.db, caller.actor, engine.clock.now(), connection.id, "registered")
        failed = [each for each in failed if each.failure.code != URLS_TAKEN]
    if any(each.failure.kind != "config" for each in failed):
        raise BadGateway(f"{connection.rail.title} did not confirm it: {message}")
    if failed:
        raise Conflict(message, code="registration-refused")
    return Registration(message=message)


async def _register_urls(engine: Engine, connection: Connection) -> str:
    try:
        message = await connection.rail.register()
    except ProviderError as error:
        known = await _view(engine.db, connection)
        if error.failure.code != URLS_TAKEN or known.at is None or known.status == "outdated":
            raise
        day = f"{known.at.astimezone(ZoneInfo(connection.tenant.time_zone)):%-d %b %Y}"
        proof = "accepted them" if known.status == "registered" else "last reported a payment to them"
        return f"Its URLs are already registered, so nothing needs to change. {connection.rail.title} {proof} on {day}."
    await registrations.record(engine.db, connection, engine.clock.now())
    return message


async def _view(db: Sql, connection: Connection) -> RegistrationView:
    if connection.rail.registration == "not_needed":
        return RegistrationView(status="not_needed", at=None)
    at, is_current = await registrations.last(db, connection)
    if at:
        return RegistrationView(status="registered" if is_current else "outdated", at=at)
    at = await registrations.last_report(db, connection)
    return RegistrationView(status="reporting" if at else "unregistered", at=at)
