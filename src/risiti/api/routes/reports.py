from typing import Annotated
from zoneinfo import ZoneInfo

from fastapi import Path, Query
from fastapi.responses import StreamingResponse

from risiti.api.params import Since, StepwiseEngine, TheCaller, TheEngine, Until, file_answer, router_for
from risiti.features.customers import customers
from risiti.features.reports import months
from risiti.features.reports.export import Sheet, export
from risiti.features.reports.months import Closing, Month
from risiti.infra.spreadsheets.writing import MEDIA_TYPES, Format

router = router_for("Reports")

_TheMonth = Annotated[str, Path(description="Such as 2026-01, in the tenant's time zone.", examples=["2026-01"])]


@router.get("/exports/{sheet}", response_class=StreamingResponse, responses=file_answer(*MEDIA_TYPES.values()))
async def export_sheet(
    engine: TheEngine,
    caller: TheCaller,
    sheet: Sheet,
    *,
    since: Since = None,
    until: Until = None,
    format: Format = "csv",
    customer: Annotated[str | None, Query(max_length=200, description="For `statement`: an id or account.")] = None,
) -> StreamingResponse:
    """From `since` up to but not including `until`. All but `receipts` and `journal` are for whole days."""
    tenant = caller.tenant
    customer_id = (await customers.identify(engine.db, tenant.id, customer)).id if customer else None
    output = await export(engine, tenant, sheet, since, until, customer_id=customer_id)
    return StreamingResponse(output.write(format, ZoneInfo(tenant.time_zone)), headers=output.headers(format))


@router.get("/months/{month}")
async def get_month(engine: TheEngine, caller: TheCaller, month: _TheMonth) -> Month:
    """Whether it is closed, and what blocks that."""
    now = engine.clock.now()
    return await months.get(engine.db, caller.tenant, months.parse(month, caller.tenant, now), now)


@router.post("/months/{month}/close")
async def close_month(
    engine: StepwiseEngine, caller: TheCaller, month: _TheMonth, form: Closing | None = None
) -> Month:
    """It closes every earlier month too, and cannot be undone. 409 if it is blocked, or has not ended."""
    now = engine.clock.now()
    return await months.close(engine.db, caller, months.parse(month, caller.tenant, now), form or Closing(), now)
