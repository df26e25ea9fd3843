from typing import Annotated, Literal

from risiti.api.params import (
    Filter,
    TheCaller,
    TheEngine,
    ThePage,
    TheTimeline,
    filtered_by,
    router_for,
)
from risiti.books.views import ChangeView, EntryView, NoticeView, ReceiptView
from risiti.features.intake import intake
from risiti.features.reports import journal
from risiti.features.reports.timeline import Step
from risiti.infra.db import Page, Paging

router = router_for("Journal")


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


@router.get("/entries")
async def list_entries(
    engine: TheEngine, caller: TheCaller, paging: Annotated[Paging, filtered_by("customer")], receipt: Filter = None
) -> Page[EntryView]:
    return await journal.entries(engine.db, caller.tenant.id, paging, receipt)


@router.get("/entries/{id}")
async def get_entry(engine: TheEngine, caller: TheCaller, id: str) -> EntryView:
    return await journal.entry(engine.db, caller.tenant.id, id)


@router.get("/notices")
async def list_notices(
    engine: TheEngine,
    caller: TheCaller,
    paging: Annotated[Paging, filtered_by("connection")],
    receipt: Filter = None,
    subject: Filter = None,
) -> Page[NoticeView]:
    return await journal.notices(engine.db, caller.tenant.id, paging, receipt, subject)


@router.get("/notices/{id}")
async def get_notice(engine: TheEngine, caller: TheCaller, id: str) -> NoticeView:
    return await journal.notice(engine.db, caller.tenant.id, id)


@router.post("/notices/{id}/rerun")
async def rerun_notice(engine: TheEngine, caller: TheCaller, id: str) -> NoticeView:
    """Reads and books an unreadable notice again. The answer is the new notice that this makes."""
    result = await intake.rerun(engine, caller.actor, id)
    return await journal.notice(engine.db, caller.tenant.id, result.notice_id)


@router.get("/audit")
async def list_audit(engine: TheEngine, caller: TheCaller, paging: ThePage, subject: Filter = None) -> Page[ChangeView]:
    return await journal.audit(engine.db, caller.tenant.id, paging, subject)
