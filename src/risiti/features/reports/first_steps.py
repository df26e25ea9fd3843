"""How far a new tenant has come."""

from dataclasses import dataclass

from risiti.infra.db import Sql


@dataclass(frozen=True, slots=True)
class Steps:
    has_working_connection: bool
    has_customers: bool
    has_receipts: bool


async def taken(db: Sql, tenant_id: str) -> Steps:
    # The newest row, since EXISTS may read through other tenants' rows in the hope of meeting one early.
    (row,) = await db.fetch(
        """SELECT EXISTS (SELECT FROM connections JOIN evidence USING (tenant_id)
                          WHERE tenant_id = $1 AND subject_id = id AND enabled
                          GROUP BY id HAVING count(failing_since) = 0),
                  (SELECT max(id) IS NOT NULL FROM customers WHERE tenant_id = $1),
                  (SELECT max(id) IS NOT NULL FROM receipts WHERE tenant_id = $1)""",
        tenant_id,
    )
    return Steps(*row.values())
