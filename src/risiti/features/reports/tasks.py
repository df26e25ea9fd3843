"""Failed jobs, with the customer whom each concerns."""

from datetime import datetime

from risiti.infra.db import Page, Paging, Sql, page
from risiti.outbox.failures import FAILED
from risiti.outbox.jobs import JobView

# A job's subject is one of these, or an event about one.
_WITH_CUSTOMERS = ("receipts", "subscriptions", "payments", "payouts", "orders", "reviews")
_CUSTOMER = " UNION ALL ".join(
    f"SELECT customer_id FROM {table} WHERE tenant_id = jobs.tenant_id AND id = about.id" for table in _WITH_CUSTOMERS
)
_FAILED = f"""(
    SELECT jobs.*, (
        SELECT customer_id
        FROM coalesce((SELECT subject_id FROM events WHERE tenant_id = jobs.tenant_id AND id = jobs.subject_id),
                      jobs.subject_id) AS about(id), LATERAL ({_CUSTOMER}) AS found LIMIT 1) AS customer
    FROM jobs WHERE {FAILED}) AS failed"""


class FailedTask(JobView):
    customer: str | None
    failing_since: datetime | None

    @property
    def since(self) -> datetime:
        return self.failing_since or self.created_at


async def failed(db: Sql, tenant_id: str, paging: Paging, *, gave_up: bool | None = None) -> Page[FailedTask]:
    return await page(db, FailedTask.model_validate, _FAILED, tenant_id, paging, {"(status = 'dead') = ?": gave_up})
