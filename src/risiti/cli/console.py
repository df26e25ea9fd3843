"""`risiti console`."""

from typing import Annotated, Any

import typer

from risiti.cli.shared import Json, TenantId, as_operator, show, with_engine
from risiti.common.fields import parse
from risiti.engine import Engine
from risiti.errors import NotFound
from risiti.tenants import second_factors, staff

commands = typer.Typer()
console_commands = typer.Typer(no_args_is_help=True, help="The web console.")
commands.add_typer(console_commands, name="console")


@console_commands.command()
def link(
    email: Annotated[str, typer.Option(help="What the person signs in with. No mail is sent.")],
    role: Annotated[
        str | None, typer.Option(help="owner, clerk or viewer. The first member is an owner, and later ones clerks.")
    ] = None,
    tenant: TenantId = None,
    json: Json = False,
) -> None:
    """Print a one-time link that sets a password: for the first owner, an invitation or a recovery."""
    form = parse(staff.Invitation, {"email": email, "role": role})

    async def work(engine: Engine) -> dict[str, Any]:
        made = await staff.invite(engine.db, await as_operator(engine, tenant), form, engine.clock.now())
        return _printed(engine, made)

    show(with_engine(work), json)


@console_commands.command()
def reset_two_step(
    email: Annotated[str, typer.Option(help="Who has lost their phone and their recovery codes.")],
    tenant: TenantId = None,
    json: Json = False,
) -> None:
    """Remove someone's authenticator app and password, alert the owners, and print a link to set new ones."""

    async def work(engine: Engine) -> dict[str, Any]:
        caller = await as_operator(engine, tenant)
        for member in await staff.every(engine.db, caller.tenant.id):
            if member.email == email.strip().lower():
                return _printed(engine, await second_factors.reset(engine.db, caller, member, engine.clock.now()))
        raise NotFound("member of staff", email)

    show(with_engine(work), json)


def _printed(engine: Engine, link: staff.Link) -> dict[str, Any]:
    member, url = link.member, link.url(engine.settings.public_url)
    return {"email": member.email, "role": member.role, "expires_at": member.link_until, "url": url}
