"""The router passwords in a file. They go straight to the network, and Risiti keeps no copy."""

from collections.abc import Sequence

from risiti.engine import Engine
from risiti.errors import BadGateway, Invalid
from risiti.features.access import backends, passwords
from risiti.features.access.health import Unreachable
from risiti.features.access.passwords import NewPassword
from risiti.features.imports.lines import Line, Reading
from risiti.tenants.keys import Caller


async def to_set(engine: Engine, tenant_id: str, reading: Reading, lines: Sequence[Line], update: bool) -> list[Line]:
    """A file's password may be a portal's, or old. So one that works stays, unless the user asks to `update` it.

    One that was ever set through Risiti stays even then.
    """
    given = {line.login: line for line in lines if line.login and line.password}
    if not given:
        return []
    if not (backend := await backends.of_tenant(engine, tenant_id)):
        reading.notes.insert(0, "No password is set, as no network is connected. Connect it, and send the file again.")
        return []
    for (login,) in await engine.db.fetch(
        """SELECT login FROM subscriptions WHERE tenant_id = $1 AND login = ANY ($2) AND enabled AND EXISTS (
               SELECT FROM audit WHERE (tenant_id, subject_id, after) = ($1, subscriptions.id, 'password_set'))""",
        *(tenant_id, list(given)),
    ):
        del given[login]
    if update or not given:
        return list(given.values())
    try:
        found = (await backend.survey(given.keys())).logins
    except Unreachable as error:
        raise BadGateway(f"Nothing was imported. {error}", code="radius-unreachable") from None
    lacking = [line for login, line in given.items() if found[login].obstacle in ("no_password", "scrambled")]
    if kept := len(given) - len(lacking):
        reading.notes.insert(0, f"Logins that keep the password that they have: {kept:,}. Updating replaces those too.")
    return lacking


async def set_all(engine: Engine, caller: Caller, lines: Sequence[Line]) -> list[str]:
    """Gives the logins that got none, since they have no secret yet on any of several routers."""
    query = "SELECT login, id FROM subscriptions WHERE tenant_id = $1 AND login = ANY ($2)"
    rows = await engine.db.fetch(query, caller.tenant.id, [line.login for line in lines])
    ids = {row["login"]: row["id"] for row in rows}
    homeless = []
    for done, line in enumerate(lines):
        try:
            await passwords.set_password(engine, caller, ids[line.login], NewPassword(password=line.password or ""))
        except Invalid:
            homeless.append(str(line.login))
        except BadGateway as error:
            left = f"The customers are imported, but {len(lines) - done:,} passwords are not set. Send the file again."
            raise BadGateway(f"{left} {error.detail}", code=error.code) from None
    return homeless
