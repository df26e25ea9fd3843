"""What commands share: running, printing, and waiting to be stopped."""

import asyncio
import signal
from collections.abc import Awaitable, Callable, Coroutine, Mapping, Sequence
from typing import Annotated, Any, TypeVar

import typer
import uvloop
from pydantic_core import to_json, to_jsonable_python
from rich.console import Console
from rich.table import Table

from risiti.engine import Engine, open_engine
from risiti.errors import Invalid
from risiti.infra import logs
from risiti.infra.settings import Settings
from risiti.tenants import tenants
from risiti.tenants.keys import Caller, operator_of

T = TypeVar("T")

Json = Annotated[bool, typer.Option("--json", help="Print JSON.")]
TenantId = Annotated[str | None, typer.Option("--tenant", help="A tenant's id. Optional when there is only one.")]
Port = Annotated[int, typer.Option(min=0, max=65535, help="0 picks a free one.")]

# No markup, since users' text is printed.
console = Console(markup=False, highlight=False, emoji=False, soft_wrap=True)


def run(work: Coroutine[Any, Any, T], settings: Settings) -> T:
    logs.configure(settings.log_level)
    return uvloop.run(work)


def with_engine(work: Callable[[Engine], Awaitable[T]]) -> T:
    settings = Settings.load()

    async def opened() -> T:
        async with open_engine(settings) as engine:
            return await work(engine)

    return run(opened(), settings)


async def as_operator(engine: Engine, tenant_id: str | None) -> Caller:
    if tenant_id:
        return operator_of(await tenants.get(engine.db, tenant_id))
    every = await tenants.every(engine.db)
    if len(every) != 1:
        raise Invalid("--tenant", f"is needed, as there are {len(every)} tenants. See `risiti tenant list`.")
    return operator_of(every[0])


async def as_operator_of_connection(engine: Engine, connection_id: str) -> Caller:
    return operator_of((await engine.connections.by_id(connection_id)).tenant)


def show(result: Any, as_json: bool) -> None:
    """One record as lines, or a list of them as a table."""
    plain = to_jsonable_python(result, by_alias=True)
    if as_json:
        print(to_json(plain, indent=2).decode(), flush=True)
    elif isinstance(plain, Mapping):
        width = max(map(len, plain), default=0)
        for name, value in plain.items():
            console.print(f"{name:<{width}}  {_cell(value)}")
    elif plain:
        table = Table(*plain[0], box=None, pad_edge=False)
        for row in plain:
            table.add_row(*map(_cell, row.values()))
        Console(markup=False, highlight=False, emoji=False, width=10_000).print(table)


def _cell(value: Any) -> str:
    if isinstance(value, Sequence) and not isinstance(value, str):
        return ", ".join(map(_cell, value))
    return "".join(each if each.isprintable() else " " for each in ("-" if value is None else str(value)))


def stop_signal() -> asyncio.Event:
    """Set by Ctrl-C or SIGTERM. Ask for it before starting anything that needs an orderly end."""
    stop = asyncio.Event()
    for number in (signal.SIGINT, signal.SIGTERM):
        asyncio.get_running_loop().add_signal_handler(number, stop.set)
    return stop
