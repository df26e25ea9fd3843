"""Reading what the books have recorded: receipts, entries, notices and the audit trail."""

from typing import Literal

from risiti.books.views import ChangeView, EntryView, NoticeView, ReceiptView
from risiti.infra.db import Page, Paging, Row, Sql, one, page

# Each LIKE repeats the condition of a partial index, which lets the planner use it.
_OF_CUSTOMER = """(credit = 'customer:' || ? AND credit LIKE 'customer:%'
                   OR debit = 'customer:' || ? AND debit LIKE 'customer:%')"""


async def receipt(db: Sql, tenant_id: str, id: str) -> ReceiptView:
    return ReceiptView.model_validate(await one(db, "receipt", "receipts", tenant_id, id))


async def receipts(
    db: Sql,
    tenant_id: str,
    paging: Paging,
    *,
    number: str | None = None,
    payment: str | None = None,
    direction: Literal["in", "out"] | None = None,
) -> Page[ReceiptView]:
    """Void receipts are left out, and so is the bank's side of a settlement."""
    where = {
        "(merged_into IS NULL AND settlement_id IS NULL) = ?": True,
        "number = ANY (?)": number and [number.strip(), number.strip().upper()],
        "payment_id = ?": payment,
        "direction = ?": direction,
    }
    return await page(db, ReceiptView.model_validate, "receipts", tenant_id, paging, where, time="occurred_at")


async def entry(db: Sql, tenant_id: str, id: str) -> EntryView:
    return EntryView.model_validate(await one(db, "entry", "entries", tenant_id, id))


async def entries(db: Sql, tenant_id: str, paging: Paging, receipt: str | None) -> Page[EntryView]:
    where = {"receipt_id = ?": receipt}
    return await page(db, EntryView.model_validate, "entries", tenant_id, paging, where, customer=_OF_CUSTOMER)


def _notice_view(row: Row) -> NoticeView:
    return NoticeView.model_validate({**row, "body": row["body"].decode(errors="replace")})


async def notice(db: Sql, tenant_id: str, id: str) -> NoticeView:
    return _notice_view(await one(db, "notice", "notices", tenant_id, id))


async def notices(
    db: Sql, tenant_id: str, paging: Paging, receipt: str | None, subject: str | None
) -> Page[NoticeView]:
    where = {"receipt_id = ?": receipt, "subject_id = ?": subject}
    return await page(db, _notice_view, "notices", tenant_id, paging, where)


async def audit(db: Sql, tenant_id: str, paging: Paging, subject: str | None) -> Page[ChangeView]:
    return await page(db, ChangeView.model_validate, "audit", tenant_id, paging, {"subject_id = ?": subject})
