"""What reports call accounts, providers, customers and plans. A closed month keeps the names that it had then."""

from collections.abc import Iterable
from dataclasses import dataclass
from datetime import date

from risiti.infra.db import Row, Sql
from risiti.rails.registry import RAILS

ACCOUNTS = {
    "cash": "Cash",
    "bank": "Bank",
    "customer": "Customers' credit",
    "order": "Paid toward orders",
    "sales": "Sales",
    "service": "Subscription income",
    "suspense": "Unmatched money",
    "others": "Another system's money",
    "fees": "Fees",
    "payouts": "Payouts",
    "reserved": "Set aside to send",
    "returns": "Reversals",
    "opening": "Opening balances",
    "adjustments": "Adjustments",
}
_OWNED = {"provider": "{}", "transit": "In transit: {}", "customer": "Credit: {}", "order": "Order {}", "plan": "{}"}

_RENAMEABLE = """
    SELECT id, name, account_number, NULL AS provider FROM customers WHERE tenant_id = $1
    UNION ALL SELECT id, name, NULL, NULL FROM plans WHERE tenant_id = $1
    UNION ALL SELECT id, name, NULL, provider FROM connections WHERE tenant_id = $1"""
_AT_CLOSING = """
    SELECT name, account_number FROM closed_names WHERE tenant_id = $1 AND id = present.id AND open_from <= $2
    ORDER BY open_from DESC LIMIT 1"""


@dataclass(frozen=True, slots=True)
class Names:
    """Each method takes an account, such as `customer:<id>`."""

    _rows: dict[str, Row]

    def owner(self, account: str) -> str | None:
        return self._fact(account, "name")

    def account_number(self, account: str) -> str | None:
        return self._fact(account, "account_number")

    def provider(self, account: str) -> str | None:
        provider = self._fact(account, "provider")
        return provider and RAILS[provider].title

    def of(self, account: str) -> str:
        kind, _, id = account.partition(":")
        return _OWNED[kind].format(self.owner(account) or id) if id else ACCOUNTS[kind]

    def _fact(self, account: str, column: str) -> str | None:
        row = self._rows.get(account.partition(":")[2])
        return row[column] if row else None


async def read(db: Sql, tenant_id: str, accounts: Iterable[str], closing: date | None = None) -> Names:
    """`closing` is the first day that it left open. Without one, the names are today's."""
    rows = await db.fetch(
        f"""SELECT present.id, provider, coalesce(closed.name, present.name) AS name,
                   coalesce(closed.account_number, present.account_number) AS account_number
            FROM unnest($3::text[]) AS wanted(id), LATERAL (
                SELECT * FROM ({_RENAMEABLE} UNION ALL SELECT id, reference, NULL, NULL FROM orders WHERE tenant_id = $1
                ) AS named WHERE id = wanted.id OFFSET 0) AS present
            LEFT JOIN LATERAL ({_AT_CLOSING}) AS closed ON true""",
        *(tenant_id, closing, list({account.partition(":")[2] for account in accounts})),
    )
    return Names({row["id"]: row for row in rows})


async def keep(tx: Sql, tenant_id: str, closing: date) -> None:
    await tx.execute(
        f"""INSERT INTO closed_names (tenant_id, id, open_from, name, account_number)
            SELECT $1, id, $2, present.name, present.account_number
            FROM ({_RENAMEABLE}) AS present LEFT JOIN LATERAL ({_AT_CLOSING}) AS closed ON true
            WHERE (present.name, present.account_number) IS DISTINCT FROM (closed.name, closed.account_number)""",
        *(tenant_id, closing),
    )
