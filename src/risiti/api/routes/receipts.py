from typing import Annotated, Literal

from risiti.api.params import (
    Filter,
    TheCaller,
    TheEngine,
    TheTimeline,
    filtered_by,
    router_for,
)
from risiti.books.views import ReceiptView
from risiti.features.reports import journal
from risiti.features.reports.timeline import Step
from risiti.infra.db import Page, Paging

router = router_for("Receipts")


@router.get("/receipts")
async def list_receipts(
    engine: TheEngine,
    caller: TheCaller,
    paging: Annotated[Paging, filtered_by("connection", "customer", "order")],
    number: Filter = None,
    payment: Filter = None,
    direction: Literal["in", "out"] | None = None,
) -> Page[ReceiptView]:
    """`since` and `until` compare `occurred_at`, the time when the money moved."""
    return await journal.receipts(
        engine.db, caller.tenant.id, paging, number=number, payment=payment, direction=direction
    )


@router.get("/receipts/{id}")
async def get_receipt(engine: TheEngine, caller: TheCaller, id: str) -> ReceiptView:
    return await journal.receipt(engine.db, caller.tenant.id, id)


@router.get("/receipts/{id}/timeline")
async def get_receipt_timeline(steps: TheTimeline) -> Page[Step]:
    return steps
