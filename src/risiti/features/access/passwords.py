"""Setting a subscriber's password. It goes straight to the backend, and Risiti keeps a copy only for a take-over."""

from typing import Annotated

from pydantic import AfterValidator, StringConstraints

from risiti.common.fields import Form, View
from risiti.engine import Engine
from risiti.errors import BadGateway, Conflict
from risiti.features.access import backends, kept
from risiti.features.access.health import Unreachable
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


class PasswordSet(View):
    login: str


async def set_password(engine: Engine, caller: Caller, subscription_id: str, form: NewPassword) -> PasswordSet:
    login = (await one(engine.db, "subscription", "subscriptions", caller.tenant.id, subscription_id))["login"]
    if not login:
        raise Conflict("That subscription has no login.")
    if not (backend := await backends.of_tenant(engine, caller.tenant.id)):
        raise Conflict("This tenant has no RADIUS database, or it is disabled.")
    try:
        await backend.set_password(login, form.password)
    except Unreachable as error:
        raise BadGateway(str(error), code="radius-unreachable") from None
    await kept.change_password(engine, caller.tenant.id, login, form.password)
    await audit.write(engine.db, caller.actor, engine.clock.now(), subscription_id, "password_set")
    return PasswordSet(login=login)
