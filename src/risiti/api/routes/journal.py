from typing import Annotated

from risiti.api.params import (
    Filter,
    TheCaller,
    TheEngine,
    ThePage,
    filtered_by,
    router_for,
)
from risiti.books.views import ChangeView, EntryView, NoticeView
from risiti.features.intake import intake
from risiti.features.reports import journal
from risiti.infra.db import Page, Paging

router = router_for("Journal")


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
