"""Setting a subscriber's password. It goes straight to the backend, and Risiti keeps a copy only for a take-over."""

from dataclasses import replace
from typing import Annotated

from pydantic import AfterValidator, Field, StringConstraints

from risiti import outbox
from risiti.common.fields import Form, Name, View
from risiti.engine import Engine
from risiti.errors import BadGateway, Conflict, Invalid
from risiti.features.access import backends, kept, recording
from risiti.features.access.health import Unreachable
from risiti.features.access.mikrotik.backend import Mikrotik
from risiti.infra import audit
from risiti.infra.db import one
from risiti.tenants.keys import Caller


def _literal(password: str) -> str:
    # FreeRADIUS reads a backslash as an escape, strips enclosing quotes, and runs what backquotes enclose.
    if "\\" in password or password[0] in "'\"`":
        raise ValueError("may not hold a backslash or start with a quotation mark, which FreeRADIUS would interpret")
    return password


class NewPassword(Form):
    password: Annotated[str, StringConstraints(pattern=r"^[ -~]+$", max_length=128), AfterValidator(_literal)]
    router: Name | None = Field(
        None, description="The id of the MikroTik router for a new secret, if you have several."
    )


class PasswordSet(View):
    login: str


async def set_password(engine: Engine, caller: Caller, subscription_id: str, form: NewPassword) -> PasswordSet:
    login = (await one(engine.db, "subscription", "subscriptions", caller.tenant.id, subscription_id))["login"]
    if not login:
        raise Conflict("That subscription has no login.")
    if not (backend := await backends.of_tenant(engine, caller.tenant.id)):
        raise Conflict("This tenant has no RADIUS database or MikroTik router that is enabled.")
    try:
        if isinstance(backend, Mikrotik):
            await backend.set_password(login, form.password, form.router)
        elif form.router:
            raise Invalid("router", "is only for MikroTik routers without RADIUS.")
        else:
            await backend.set_password(login, form.password)
    except Unreachable as error:
        raise BadGateway(str(error), code="radius-unreachable") from None
    await kept.change_password(engine, caller.tenant.id, login, form.password)
    async with engine.db.transaction() as tx:
        now = engine.clock.now()
        await audit.write(tx, caller.actor, now, subscription_id, "password_set")
        # The lack of a password may be all that kept the login shut.
        await outbox.enqueue(tx, [replace(recording.login_job(caller.tenant.id, subscription_id, now, now), lane="")])
    return PasswordSet(login=login)
