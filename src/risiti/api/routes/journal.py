from typing import Literal

from risiti.api.params import Filter, TheCaller, TheEngine, ThePage, router_for
from risiti.books import journal
from risiti.books.timeline import Step, timeline
from risiti.books.views import ChangeView, EntryView, NoticeView, ReceiptView
from risiti.collect import intake
from risiti.db import Page

router = router_for("Journal")


@router.get("/receipts")
async def list_receipts(
    engine: TheEngine,
    caller: TheCaller,
    paging: ThePage,
    number: Filter = None,
    customer: Filter = None,
    payment: Filter = None,
    direction: Literal["in", "out"] | None = None,
) -> Page[ReceiptView]:
    return await journal.receipts(
        engine.db,
        caller.tenant.id,
        paging,
        number=number,
        customer=customer,
        payment=payment,
        direction=direction,
    )


@router.get("/receipts/{id}")
async def get_receipt(engine: TheEngine, caller: TheCaller, id: str) -> ReceiptView:
    return await journal.receipt(engine.db, caller.tenant.id, id)


@router.get("/receipts/{id}/timeline")
async def get_receipt_timeline(engine: TheEngine, caller: TheCaller, id: str) -> Page[Step]:
    return Page(data=await timeline(engine.db, caller.tenant.id, id), next_cursor=None)


@router.get("/entries")
async def list_entries(
    engine: TheEngine, caller: TheCaller, paging: ThePage, receipt: Filter = None
) -> Page[EntryView]:
    return await journal.entries(engine.db, caller.tenant.id, paging, receipt)


@router.get("/entries/{id}")
async def get_entry(engine: TheEngine, caller: TheCaller, id: str) -> EntryView:
    return await journal.entry(engine.db, caller.tenant.id, id)


@router.get("/notices")
async def list_notices(
    engine: TheEngine, caller: TheCaller, paging: ThePage, receipt: Filter = None, subject: Filter = None
) -> Page[NoticeView]:
    return await journal.notices(engine.db, caller.tenant.id, paging, receipt, subject)


@router.get("/notices/{id}")
async def get_notice(engine: TheEngine, caller: TheCaller, id: str) -> NoticeView:
    return await journal.notice(engine.db, caller.tenant.id, id)


@router.post("/notices/{id}/rerun")
async def rerun_notice(engine: TheEngine, caller: TheCaller, id: str) -> NoticeView:
    """Reads and books an unreadable notice again. The answer is the new notice that this makes."""
    verdict = await intake.rerun(engine, caller.actor, id)
    return await journal.notice(engine.db, caller.tenant.id, verdict.notice_id)


@router.get("/audit")
async def list_audit(engine: TheEngine, caller: TheCaller, paging: ThePage, subject: Filter = None) -> Page[ChangeView]:
    return await journal.audit(engine.db, caller.tenant.id, paging, subject)
