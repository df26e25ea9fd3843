"""`risiti tenant` and `risiti key`."""

from collections.abc import Awaitable, Callable
from datetime import datetime
from ipaddress import ip_network
from pathlib import Path
from typing import Annotated, Any, TypeVar

import typer

from risiti.cli.shared import Json, TenantId, as_operator, show, with_engine
from risiti.common.fields import parse
from risiti.engine import Engine
from risiti.errors import Invalid
from risiti.features.operations import export, health
from risiti.features.payouts import limits
from risiti.infra.audit import Actor
from risiti.infra.db import Database, Paging
from risiti.tenants import keys, tenants
from risiti.tenants.keys import NewKey, Rotation
from risiti.tenants.tenants import NewTenant, RateLimit, Suspension

T = TypeVar("T")

commands = typer.Typer()
tenant_commands = typer.Typer(no_args_is_help=True, help="The businesses that this installation serves.")
key_commands = typer.Typer(no_args_is_help=True, help="A tenant's API keys.")
commands.add_typer(tenant_commands, name="tenant")
commands.add_typer(key_commands, name="key")

Payouts = Annotated[bool, typer.Option("--payouts", help="Let the key send money out.")]
Manage = Annotated[bool, typer.Option("--manage", help="Let the key change the set-up and the books.")]


@tenant_commands.command("create")
def create_tenant(
    name: str,
    live: Annotated[bool, typer.Option("--live", help="Real money. Without it, the tenant is for tests.")] = False,
    payouts: Payouts = False,
    time_zone: Annotated[str | None, typer.Option(help="Such as Africa/Lagos. Unset: the country's.")] = None,
    country: Annotated[
        str | None, typer.Option(help="For its currency and local phone numbers. Unset: the time zone's, or else KE.")
    ] = None,
    json: Json = False,
) -> None:
    """Create a tenant and its first API key, which is shown only now."""
    given = {"name": name, "mode": "live" if live else "test", "time_zone": time_zone, "country": country}
    form = parse(NewTenant, {field: value for field, value in given.items() if value is not None})

    async def work(engine: Engine) -> dict[str, Any]:
        for other in await tenants.every(engine.db):
            if other.name.casefold() == form.name.casefold():
                typer.echo(
                    f"Tenant {other.id} has this name too. To get back into it, see `risiti key create`.", err=True
                )
        tenant, key = await keys.create_tenant(engine.db, form, engine.clock.now(), payouts=payouts)
        return {"id": tenant.id, "name": tenant.name, "mode": tenant.mode, "api_key": key.api_key}

    show(with_engine(work), json)


@tenant_commands.command("list")
def list_tenants(json: Json = False) -> None:
    """List the tenants, and what needs attention at each."""
    show(with_engine(lambda engine: health.of_tenants(engine.db, engine.clock.now())), json)


def _change(
    tenant: str | None, change: Callable[[Database, Actor, T, datetime], Awaitable[tenants.Tenant]], to: T, json: bool
) -> None:
    async def work(engine: Engine) -> tenants.Tenant:
        caller = await as_operator(engine, tenant)
        return await change(engine.db, caller.actor, to, engine.clock.now())

    show(with_engine(work), json)


@tenant_commands.command()
def suspend(tenant: TenantId = None, reason: str | None = None, json: Json = False) -> None:
    """Stop a tenant's API, console and payouts. Its notices are still booked."""
    _change(tenant, tenants.set_suspended, parse(Suspension, {"suspended": True, "reason": reason}), json)


@tenant_commands.command()
def resume(tenant: TenantId = None, json: Json = False) -> None:
    """End a suspension."""
    _change(tenant, tenants.set_suspended, Suspension(suspended=False), json)


@tenant_commands.command("rate-limit")
def rate_limit(
    requests_per_minute: Annotated[int | None, typer.Argument(help="Left out, the limit is lifted.")] = None,
    tenant: TenantId = None,
    json: Json = False,
) -> None:
    """Limit a tenant's API calls. Providers' notices are never limited."""
    form = parse(RateLimit, {"requests_per_minute": requests_per_minute})
    _change(tenant, tenants.limit_rate, form, json)


@tenant_commands.command("export")
def export_tenant(file: Path, tenant: TenantId = None, json: Json = False) -> None:
    """Write all of a tenant's data, and none of its secrets, to a zip of JSON lines."""

    async def work(engine: Engine) -> dict[str, int]:
        return await export.export(engine, (await as_operator(engine, tenant)).actor, file)

    show(with_engine(work), json)


@tenant_commands.command("allow")
def allow(
    networks: Annotated[list[str] | None, typer.Argument(help="CIDRs, which replace the earlier ones.")] = None,
    tenant: TenantId = None,
    json: Json = False,
) -> None:
    """Let one tenant reach non-public addresses."""
    try:
        ranges = [ip_network(each) for each in networks or []]
    except ValueError as error:
        raise Invalid("networks", str(error)) from None
    _change(tenant, tenants.allow, ranges, json)


@tenant_commands.command("limit")
def limit(
    currency: str,
    per_payout_minor: int | None = None,
    daily_minor: int | None = None,
    tenant: TenantId = None,
    json: Json = False,
) -> None:
    """Set how much a tenant may send out. A limit that is left out is lifted."""
    form = parse(limits.Limit, {"currency": currency, "per_payout_minor": per_payout_minor, "daily_minor": daily_minor})

    async def work(engine: Engine) -> limits.Limit:
        return await limits.put(engine.db, await as_operator(engine, tenant), form, engine.clock.now())

    show(with_engine(work), json)


@key_commands.command("create")
def create_key(
    name: str = "API key", payouts: Payouts = False, manage: Manage = False, tenant: TenantId = None, json: Json = False
) -> None:
    """Create a key, which is shown only now."""
    form = parse(NewKey, {"name": name, "payouts": payouts, "manage": manage})

    async def work(engine: Engine) -> keys.IssuedKey:
        caller = await as_operator(engine, tenant)
        return await keys.issue(engine.db, caller, form, engine.clock.now())

    show(with_engine(work), json)


@key_commands.command("list")
def list_keys(tenant: TenantId = None, json: Json = False) -> None:
    """List the newest 500 keys."""

    async def work(engine: Engine) -> list[keys.KeyView]:
        return (await keys.find(engine.db, (await as_operator(engine, tenant)).tenant.id, Paging(500))).data

    show(with_engine(work), json)


@key_commands.command("rotate")
def rotate_key(id: str, grace_seconds: int = 0, tenant: TenantId = None, json: Json = False) -> None:
    """Replace a key. The old one works for the grace period."""
    form = parse(Rotation, {"grace_seconds": grace_seconds})

    async def work(engine: Engine) -> keys.IssuedKey:
        caller = await as_operator(engine, tenant)
        return await keys.rotate(engine.db, caller, id, form, engine.clock.now())

    show(with_engine(work), json)


@key_commands.command("trust")
def trust_key(id: str, tenant: TenantId = None, json: Json = False) -> None:
    """After a restore, give a key its permissions back. Ask the owner first whether it had been revoked."""

    async def work(engine: Engine) -> keys.KeyView:
        caller = await as_operator(engine, tenant)
        return await keys.trust(engine.db, caller.actor, id, engine.clock.now())

    show(with_engine(work), json)


@key_commands.command("revoke")
def revoke_key(id: str, tenant: TenantId = None, json: Json = False) -> None:
    """Stop a key at once."""

    async def work(engine: Engine) -> keys.KeyView:
        caller = await as_operator(engine, tenant)
        return await keys.revoke(engine.db, caller, id, engine.clock.now())

    show(with_engine(work), json)
