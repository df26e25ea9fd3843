"""Reading settlements and top-ups."""

from datetime import datetime

from risiti.books.model import Settlement, SettlementKind, Standing
from risiti.books.views import ReceiptView, SettlementView
from risiti.features.settlements.checking import IN_DOUBT
from risiti.infra.db import Page, Paging, Row, Sql, columns, one, page

ROWS = f"(SELECT {columns(Settlement)} FROM settlements) AS settlements"
OPEN = "standing IN ('withheld', 'in_transit', 'short')"
"""The condition of a partial index."""
UNEXPLAINED = f"{IN_DOUBT} AND NOT is_accepted AND (lacking > 0 OR unexplained_minor < 0)"
"""It paid for more than the books hold. That does not make it short, so it may have arrived."""


def view(row: Row) -> SettlementView:
    return SettlementView.model_validate(Settlement(**row))


async def get(db: Sql, tenant_id: str, id: str) -> SettlementView:
    return view(await one(db, "settlement", ROWS, tenant_id, id))


async def find(
    db: Sql, tenant_id: str, paging: Paging, status: Standing | None = None, kind: SettlementKind | None = None
) -> Page[SettlementView]:
    where = {"standing = ?": status, "kind = ?": kind}
    return await page(db, view, ROWS, tenant_id, paging, where, time="occurred_at")


async def unmatched(db: Sql, tenant_id: str, until: datetime) -> list[SettlementView]:
    """Those sent before that time that are still in transit, short or unexplained. The oldest first."""
    rows = await db.fetch(
        f"""SELECT * FROM {ROWS} WHERE tenant_id = $1 AND occurred_at < $2
            AND ({OPEN} AND status = 'sent' OR {UNEXPLAINED}) ORDER BY occurred_at""",
        *(tenant_id, until),
    )
    return [view(row) for row in rows]


async def receipts(db: Sql, tenant_id: str, id: str, paging: Paging) -> Page[ReceiptView]:
    """The payments that it covered, and the refunds and chargebacks that it netted."""
    await get(db, tenant_id, id)
    where = {"id IN (SELECT receipt_id FROM dues WHERE tenant_id = $1 AND settlement_id = ?)": id}
    return await page(db, ReceiptView.model_validate, "receipts", tenant_id, paging, where, time="occurred_at")


async def postings(db: Sql, tenant_id: str, settlement: SettlementView) -> list[ReceiptView]:
    rows = await db.fetch(
        "SELECT * FROM receipts WHERE tenant_id = $1 AND id = ANY ($2) ORDER BY id", tenant_id, settlement.postings
    )
    return [ReceiptView.model_validate(dict(row)) for row in rows]


async def covering(db: Sql, tenant_id: str, receipt_id: str) -> str | None:
    """The settlement that counted a receipt."""
    query = "SELECT settlement_id FROM dues WHERE tenant_id = $1 AND receipt_id = $2"
    id: str | None = await db.fetchval(query, tenant_id, receipt_id)
    return id


async def unsettled_payments(db: Sql, tenant_id: str, paging: Paging) -> Page[ReceiptView]:
    """Those that wait for a settlement."""
    table = """(SELECT receipts.* FROM dues, LATERAL (
            SELECT * FROM receipts WHERE (tenant_id, id) = ($1, dues.receipt_id) OFFSET 0) AS receipts
        WHERE dues.tenant_id = $1 AND dues.settlement_id IS NULL AND NOT is_waived AND NOT is_inherited
            AND leg = 'in' AND merged_into IS NULL) AS waiting"""
    return await page(db, ReceiptView.model_validate, table, tenant_id, paging, time="occurred_at")
