"""`risiti takeover`. Each command only shows what it would do, until it is given --apply."""

import os
from collections.abc import Awaitable, Callable
from pathlib import Path
from typing import Annotated, Any

import typer

from risiti.cli.shared import Json, TenantId, as_operator, console, show, with_engine
from risiti.common.fields import parse
from risiti.common.money import Money
from risiti.engine import Engine
from risiti.features.takeover import ending, sources, store, takeovers
from risiti.features.takeover.forms import Choices, SourceDatabase
from risiti.features.takeover.model import NAMES, OldSystem, Source
from risiti.features.takeover.readers import ppp
from risiti.features.takeover.report import Report, by_text
from risiti.infra.spreadsheets import check_size
from risiti.tenants.keys import Caller

commands = typer.Typer()
takeover = typer.Typer(no_args_is_help=True, help="Move an ISP in from PHPNuxBill, daloRADIUS or a router's secrets.")
commands.add_typer(takeover, name="takeover")

Apply = Annotated[bool, typer.Option("--apply", help="Do it. Without this, nothing changes.")]
Prices = Annotated[list[str] | None, typer.Option("--price", help='A plan\'s price, as "Home 10=1500". Repeatable.')]
PaidUntil = Annotated[str | None, typer.Option(help="The last paid day of those who have no end date, as 2027-01-31.")]
Currency = Annotated[str | None, typer.Option(help="Of prices and balances. Unset: the country's.")]
Unpaid = Annotated[bool, typer.Option("--disabled-are-unpaid", help="Disabled subscribers get back in by paying.")]


def _add_database_command(source: Source) -> None:
    @takeover.command(
        source, help=f"Read {NAMES[source]}'s database. Its password is asked for, or read from RISITI_SOURCE_PASSWORD."
    )
    def command(
        *,
        host: Annotated[str, typer.Option()],
        database: Annotated[str, typer.Option()],
        user: Annotated[str, typer.Option(help="It needs only SELECT.")],
        port: int = 3306,
        tls: Annotated[str, typer.Option(help="verify, require or off.")] = "verify",
        price: Prices = None,
        paid_until: PaidUntil = None,
        currency: Currency = None,
        time_zone: Annotated[str | None, typer.Option(help="Of its end dates, as Africa/Nairobi.")] = None,
        disabled_are_unpaid: Unpaid = False,
        apply: Apply = False,
        tenant: TenantId = None,
        json: Json = False,
    ) -> None:
        choices = _choices(price, paid_until, currency, disabled_are_unpaid, time_zone=time_zone)
        password = os.environ.get("RISITI_SOURCE_PASSWORD") or typer.prompt("Password", hide_input=True, err=True)
        where = {"host": host, "port": port, "database": database, "tls": tls}
        server = parse(SourceDatabase, where | {"user": user, "password": password})
        _run(
            lambda engine, who: sources.read(engine, who.tenant, source, server, choices), choices, apply, tenant, json
        )


_add_database_command("phpnuxbill")
_add_database_command("daloradius")


@takeover.command("ppp")
def from_export(
    file: Annotated[Path, typer.Argument(exists=True, dir_okay=False, help="From /ppp export show-sensitive.")],
    *,
    router: Annotated[str | None, typer.Option(help="The name of the router that it came from.")] = None,
    price: Prices = None,
    paid_until: PaidUntil = None,
    currency: Currency = None,
    disabled_are_unpaid: Unpaid = False,
    apply: Apply = False,
    tenant: TenantId = None,
    json: Json = False,
) -> None:
    """Read a router's export of its PPP secrets and profiles."""
    choices = _choices(price, paid_until, currency, disabled_are_unpaid, router=router)
    check_size(file.stat().st_size)
    old = ppp.read(file.read_bytes(), choices.router)

    async def read(engine: Engine, caller: Caller) -> OldSystem:
        return old

    _run(read, choices, apply, tenant, json)


def _choices(prices: list[str] | None, until: str | None, currency: str | None, unpaid: bool, **more: Any) -> Choices:
    values = {"prices": prices or [], "paid_until": until, "currency": currency, "disabled_are_unpaid": unpaid}
    return parse(Choices, values | more)


def _run(
    read: Callable[[Engine, Caller], Awaitable[OldSystem]],
    choices: Choices,
    apply: bool,
    tenant: str | None,
    json: bool,
) -> None:
    async def work(engine: Engine) -> Report:
        caller = await as_operator(engine, tenant)
        proposal = takeovers.Proposal(old=await read(engine, caller), choices=choices)
        return await (takeovers.apply if apply else takeovers.preview)(engine, caller, proposal)

    report = with_engine(work)
    if json:
        show(report, json)
        return
    _describe(report)
    if not apply:
        console.print("\nA preview: nothing has changed. Stop the earlier system's timers, then add --apply.")
    elif report.changes_nothing:
        console.print("\nThere was nothing new to take over.")
    else:
        console.print("\nDone. Nobody is texted or cut off until you run: risiti takeover switch")


def _describe(report: Report) -> None:
    show(dict(report.figures()), False)
    if report.plans:
        console.print()
        show(
            [
                {"plan": each.name, "price": str(Money(each.amount_minor, each.currency))}
                | each.model_dump(include={"period", "speed", "subscribers"})
                | {"new": "yes" if each.is_new else "no"}
                for each in report.plans
            ],
            False,
        )
    if report.routers:
        _say("\nNew routers:", *report.routers)
    for title, remarks in (("Cannot be taken over", report.left_out), ("Notes", report.notes)):
        if remarks:
            _say(f"\n{title}:", *(f"{', '.join(subjects)}: {text}" for text, subjects in by_text(remarks).items()))


def _say(title: str, *lines: str) -> None:
    """The earlier system's text may hold a terminal's control codes."""
    console.print(title)
    for line in lines:
        console.print("  " + "".join(each if each.isprintable() else " " for each in line))


@takeover.command()
def status(tenant: TenantId = None, json: Json = False) -> None:
    """List the take-overs, and how far each has come."""

    async def work(engine: Engine) -> list[store.Takeover]:
        return await store.every(engine.db, (await as_operator(engine, tenant)).tenant.id)

    found = with_engine(work)
    if json:
        show(found, json)
    elif found:
        show([each.model_dump(exclude={"report"}) | {"subscribers": each.report.subscribers} for each in found], json)
    else:
        console.print("There has been no take-over.")


@takeover.command()
def switch(
    at_most: Annotated[int | None, typer.Option(min=0, help="Refuse if more than this would be cut off.")] = None,
    apply: Apply = False,
    tenant: TenantId = None,
) -> None:
    """Switch over to Risiti: texts start, and unpaid subscribers are cut off."""

    async def work(engine: Engine) -> ending.Switch:
        caller = await as_operator(engine, tenant)
        if apply:
            return await ending.switch(engine, caller, at_most)
        return await ending.foresee_switch(engine, caller.tenant.id)

    _say("Switched over." if apply else "A preview. With --apply:", *with_engine(work).consequences())


@takeover.command()
def undo(apply: Apply = False, tenant: TenantId = None) -> None:
    """Put every login back as it was, and have Risiti let go of it."""

    async def work(engine: Engine) -> ending.Undo:
        caller = await as_operator(engine, tenant)
        return await (ending.undo(engine, caller) if apply else ending.foresee_undo(engine, caller.tenant.id))

    _say("Undone." if apply else "A preview. With --apply:", *with_engine(work).consequences())
