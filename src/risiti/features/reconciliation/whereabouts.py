"""Where a receipt's money rests now, in words for whoever asked about it."""

from collections import defaultdict
from collections.abc import Collection
from dataclasses import dataclass, field

from risiti.books.rules import accounts
from risiti.common.money import Money
from risiti.infra.db import Row, Sql

_BALANCES = """
    SELECT receipts.id, receipts.leg, receipts.currency, receipts.order_reference, account, sum(minor)::bigint AS minor,
        settlement_id IS NOT NULL AND merged_into IS NULL AS is_own_money,
        (SELECT name || ' (' || account_number || ')' FROM customers
         WHERE tenant_id = $1 AND id = split_part(account, ':', 2)) AS customer,
        (SELECT min(id) FROM reviews WHERE tenant_id = $1 AND receipt_id = receipts.id AND status = 'open') AS review
    FROM receipts JOIN entries ON (entries.tenant_id, entries.receipt_id) = (receipts.tenant_id, receipts.id),
        LATERAL (VALUES (credit, entries.amount_minor), (debit, -entries.amount_minor)) AS side (account, minor)
    WHERE receipts.tenant_id = $1 AND receipts.id = ANY ($2)
    GROUP BY receipts.tenant_id, receipts.id, account ORDER BY account"""
_FATES = {
    accounts.SUSPENSE: "is not credited to anyone, and waits in review",
    accounts.OTHERS: "is filed as another system's money, and is not credited to anyone here",
    accounts.SALES: "paid a payment request",
    accounts.RESERVED: "is being refunded",
    accounts.RETURNS: "has gone back to the payer",
}


@dataclass(slots=True)
class Whereabouts:
    sentences: list[str] = field(default_factory=list)
    review_id: str | None = None
    is_with_others: bool = False

    def __str__(self) -> str:
        return " ".join(self.sentences) or "Its receipt is void."


async def of_receipts(db: Sql, tenant_id: str, receipt_ids: Collection[str]) -> dict[str, Whereabouts]:
    found: defaultdict[str, Whereabouts] = defaultdict(Whereabouts)
    for row in await db.fetch(_BALANCES, tenant_id, list(receipt_ids)):
        place = found[row["id"]]
        place.review_id = row["review"]
        if row["is_own_money"]:
            place.sentences = ["It is your own money, and is matched with a settlement or a top-up."]
        elif row["leg"] != "in":
            place.sentences = ["It is booked as a reversal." if row["leg"] == "reversal" else "It is money paid out."]
        elif row["minor"] > 0 and (fate := _fate(row)):
            place.sentences.append(f"{Money(row['minor'], row['currency'])} {fate}.")
            place.is_with_others |= row["account"] == str(accounts.OTHERS)
    return found


def _fate(row: Row) -> str | None:
    account = accounts.Account.parse(row["account"])
    if account.kind is accounts.Kind.CUSTOMER:
        return f"was credited to {row['customer']}"
    if account.kind is accounts.Kind.ORDER:
        return f"was paid toward order {row['order_reference']}"
    return _FATES.get(account)
