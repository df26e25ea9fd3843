from typing import Annotated
from zoneinfo import ZoneInfo

from fastapi import Depends, Query
from fastapi.responses import StreamingResponse

from risiti.api.params import (
    Filter,
    Since,
    StepwiseEngine,
    TheCaller,
    TheEngine,
    ThePage,
    Until,
    file_answer,
    filtered_by,
    router_for,
)
from risiti.common.fields import parse
from risiti.features.reports.export import period
from risiti.features.subscribers import bulk, selecting
from risiti.features.subscribers.bulk import BulkAction, BulkLine, LineStatus, NewBulkAction
from risiti.features.subscribers.selecting import Counts, Filters, State, SubscriberView
from risiti.infra.db import Page, Paging
from risiti.infra.spreadsheets.writing import MEDIA_TYPES, Format

router = router_for("Subscribers")


async def _filters(
    state: Annotated[State | None, Query(description=Filters.model_fields["state"].description)] = None,
    plan: Filter = None,
    tag: Filter = None,
) -> Filters:
    return parse(Filters, {"state": state, "plan": plan, "tag": tag})


TheFilters = Annotated[Filters, Depends(_filters)]
ByCustomer = Annotated[Paging, filtered_by("customer")]


@router.get("/subscribers")
async def list_subscribers(
    engine: TheEngine, caller: TheCaller, paging: ByCustomer, filters: TheFilters
) -> Page[SubscriberView]:
    return await selecting.find(engine.db, caller.tenant.id, filters, paging, engine.clock.now())


@router.get("/subscribers/counts")
async def count_subscribers(engine: TheEngine, caller: TheCaller, filters: TheFilters) -> Counts:
    return await selecting.count(engine.db, caller.tenant.id, filters, engine.clock.now())


@router.get("/exports/subscribers", response_class=StreamingResponse, responses=file_answer(*MEDIA_TYPES.values()))
async def export_subscribers(
    engine: TheEngine,
    caller: TheCaller,
    filters: TheFilters,
    since: Since = None,
    until: Until = None,
    format: Format = "csv",
) -> StreamingResponse:
    """Subscribers as they stand now. `since` and `until` select by when the subscription was made."""
    tenant, (since, until) = caller.tenant, period(since, until, caller.tenant)
    output = await selecting.export(engine.db, tenant.id, filters, Paging(since=since, until=until), engine.clock.now())
    return StreamingResponse(output.write(format, ZoneInfo(tenant.time_zone)), headers=output.headers(format))


@router.post("/bulk_actions", status_code=201)
async def preview_bulk_action(engine: StepwiseEngine, caller: TheCaller, form: NewBulkAction) -> BulkAction:
    """Says whom the action would touch and what it would cost. Nothing happens until it is confirmed."""
    return await bulk.preview(engine, caller, form)


@router.post("/bulk_actions/{id}/confirm")
async def confirm_bulk_action(engine: TheEngine, caller: TheCaller, id: str) -> BulkAction:
    """Acts on exactly the previewed subscribers, in the background, and once however often it is called."""
    return await bulk.confirm(engine, caller.actor, id)


@router.get("/bulk_actions")
async def list_bulk_actions(
    engine: TheEngine, caller: TheCaller, paging: ThePage, confirmed: bool | None = None
) -> Page[BulkAction]:
    return await bulk.find(engine.db, caller.tenant.id, paging, engine.clock.now(), confirmed)


@router.get("/bulk_actions/{id}")
async def get_bulk_action(engine: TheEngine, caller: TheCaller, id: str) -> BulkAction:
    return await bulk.get(engine.db, caller.tenant.id, id, engine.clock.now())


@router.get("/bulk_actions/{id}/lines")
async def list_bulk_action_lines(
    engine: TheEngine, caller: TheCaller, id: str, paging: ByCustomer, status: LineStatus | None = None
) -> Page[BulkLine]:
    """One for each selected subscriber, by name."""
    return await bulk.lines_of(engine.db, caller.tenant.id, id, paging, status)
