"""The parameters that routes share, as annotations that FastAPI fills in."""

from contextlib import suppress
from dataclasses import dataclass
from typing import Annotated, Any, Literal

from fastapi import APIRouter, Depends, Header, Query, Request
from fastapi.security import HTTPBearer
from starlette.requests import HTTPConnection

from risiti.api import dry_runs
from risiti.api.strict import StrictRoute, refuse_unread
from risiti.common.fields import LocalMoment
from risiti.common.ids import new_id
from risiti.engine import Engine
from risiti.errors import NotFound
from risiti.features.customers import customers
from risiti.features.orders import orders
from risiti.features.reports.export import period
from risiti.features.reports.timeline import Step, timeline
from risiti.idempotency import Keyed, fingerprint, parse_key
from risiti.infra.db import Page, Paging
from risiti.infra.db.pages import V
from risiti.tenants.keys import Caller

_BYTES = {"schema": {"type": "string", "format": "binary"}}
FILE_BODY = {"requestBody": {"required": True, "content": {"application/octet-stream": _BYTES}}}


class _BearerKey(HTTPBearer):
    """`Admission` has checked the key. This puts it in the OpenAPI document."""

    async def __call__(self, request: HTTPConnection) -> Any:
        return request.state.caller


async def _engine(request: Request) -> Any:
    return request.state.engine


async def _stepwise_engine(request: Request) -> Any:
    request.state.engine.db.step_by_step()
    return request.state.engine


async def _keyed(
    request: Request,
    _: Annotated[str | None, Header(alias="Idempotency-Key")] = None,
) -> Keyed:
    """The header is declared as optional, so that `parse_key` and not FastAPI refuses a request without it."""
    key = new_id("dry") if dry_runs.is_asked(request) else parse_key(request.headers.getlist("idempotency-key"))
    return Keyed(key, fingerprint(await request.body()))


TheEngine = Annotated[Engine, Depends(_engine)]
StepwiseEngine = Annotated[Engine, Depends(_stepwise_engine)]
"""For a POST that cannot be one transaction. See `Database.step_by_step`."""
TheCaller = Annotated[Caller, Depends(_BearerKey(scheme_name="ApiKey"))]
TheKey = Annotated[Keyed, Depends(_keyed)]
Filter = Annotated[str | None, Query(min_length=1, max_length=200)]
_LOCAL = "A date or a time. With no offset, it is in the tenant's time zone."
Since = Annotated[LocalMoment | None, Query(description=f"From this moment on. {_LOCAL}")]
Until = Annotated[LocalMoment | None, Query(description=f"Up to, but not including, this moment. {_LOCAL}")]


def filtered_by(*names: Literal["connection", "customer", "order"]) -> Any:
    """The query of a list: its page, its period, and those of the shared filters that its rows have."""

    def offered(name: str, description: str) -> Any:
        # A parameter that the schema leaves out is refused before this is read.
        return Query(max_length=200, description=description, include_in_schema=name in names)

    async def paging(
        engine: TheEngine,
        caller: TheCaller,
        limit: Annotated[int, Query(ge=1, le=500)] = 100,
        cursor: Annotated[str | None, Query(max_length=100, pattern=r"^[a-z]+_\w+$")] = None,
        since: Since = None,
        until: Until = None,
        connection: Annotated[str | None, offered("connection", "A connection's id.")] = None,
        customer: Annotated[str | None, offered("customer", "A customer's id or account number.")] = None,
        order: Annotated[str | None, offered("order", "An order's reference or id.")] = None,
    ) -> Paging:
        db, tenant = engine.db, caller.tenant
        # A name that fits nothing stays as it was typed, and so matches no row.
        if customer:
            with suppress(NotFound):
                customer = (await customers.identify(db, tenant.id, customer)).id
        if order:
            order = await orders.id_of(db, tenant.id, order.strip()) or order
        return Paging(limit, cursor, *period(since, until, tenant), connection, customer, order)

    return Depends(paging)


@dataclass(frozen=True, slots=True)
class Slice:
    """Pages a short list that is read whole. Its cursor is the number of rows already given."""

    limit: int | None
    start: int

    def of(self, rows: list[V]) -> Page[V]:
        end = self.start + (self.limit or len(rows))
        return Page(data=rows[self.start : end], next_cursor=str(end) if end < len(rows) else None)


async def _slice(
    limit: Annotated[int | None, Query(ge=1, le=500)] = None,
    cursor: Annotated[str, Query(pattern=r"^[0-9]{1,9}$")] = "0",
) -> Slice:
    return Slice(limit, int(cursor))


ThePage = Annotated[Paging, filtered_by()]
TheSlice = Annotated[Slice, Depends(_slice)]


async def _timeline(
    engine: TheEngine, caller: TheCaller, id: str, part: TheSlice, since: Since = None, until: Until = None
) -> Page[Step]:
    since, until = period(since, until, caller.tenant)
    steps = await timeline(engine.db, caller.tenant.id, id)
    return part.of([step for step in steps if (not since or step.at >= since) and (not until or step.at < until)])


TheTimeline = Annotated[Page[Step], Depends(_timeline)]


def file_answer(*media_types: str) -> dict[int | str, dict[str, Any]]:
    """A client generator takes the first type that it knows, and would decode a workbook as text if that were CSV."""
    return {200: {"content": dict.fromkeys(("application/octet-stream", *media_types), _BYTES)}}


def router_for(tag: str) -> APIRouter:
    return APIRouter(
        prefix="/v1",
        tags=[tag],
        responses={"4XX": {}, "5XX": {}},  # In place of FastAPI's own 422. `api/openapi` describes them.
        route_class=StrictRoute,
        dependencies=[Depends(refuse_unread)],
    )
