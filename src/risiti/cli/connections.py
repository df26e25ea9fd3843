"""`risiti connection`."""

import typer

from risiti.cli.shared import Json, TenantId, as_operator, as_operator_of_connection, console, show, with_engine
from risiti.cli.trial import trial
from risiti.engine import Engine
from risiti.features.connections import checkup, registration
from risiti.infra.db import Paging
from risiti.tenants.connections import TrialStatus

commands = typer.Typer()
connection_commands = typer.Typer(no_args_is_help=True, help="A tenant's accounts at providers.")
commands.add_typer(connection_commands, name="connection")
connection_commands.command()(trial)

_TRIED: dict[TrialStatus, str] = {
    "not_yet_tried": "not yet tried",
    "simulated": "not yet tried, but for a simulator",
    "passed": "passed",
    "failed": "failed",
}


@connection_commands.command("list")
def every(tenant: TenantId = None, json: Json = False) -> None:
    """List a tenant's connections, and whether each has passed a trial."""

    async def work(engine: Engine) -> list[dict[str, object]]:
        found = await engine.connections.find((await as_operator(engine, tenant)).tenant, Paging(limit=10_000))
        return [
            each.model_dump(include={"id", "provider", "name", "enabled"})
            | ({"trial_status": each.trial_status} if json else {"trial": _TRIED[each.trial_status]})
            for each in found.data
        ]

    show(with_engine(work), json)


@connection_commands.command()
def check(id: str, json: Json = False) -> None:
    """Say what is wrong with a connection. Exits with 1 if anything is."""

    async def work(engine: Engine) -> tuple[checkup.Checkup, TrialStatus]:
        caller = await as_operator_of_connection(engine, id)
        return await checkup.check(engine, caller, id), (await engine.connections.view(caller.tenant, id)).trial_status

    result, tried = with_engine(work)
    if json:
        show(result.model_dump() | {"trial_status": tried}, json)
    else:
        for finding in result.findings:
            console.print(f"{'ok' if finding.ok else 'WRONG':<7}{finding.message}", style=None if finding.ok else "red")
        console.print(f"{'trial':<7}{_TRIED[tried]}")
    raise typer.Exit(0 if result.ok else 1)


@connection_commands.command()
def register(id: str, json: Json = False) -> None:
    """Tell the provider where to send notices. Set RISITI_PUBLIC_URL as for `serve`."""

    async def work(engine: Engine) -> registration.Registration:
        return await registration.register(engine, await as_operator_of_connection(engine, id), id)

    show(with_engine(work), json)
