"""Has a job look for gaps in the running balance that confirmations show. See `reconciliation/gaps.py`."""

from datetime import datetime, timedelta

from risiti.outbox import NewJob
from risiti.rails.notice import Movement, Notice
from risiti.tenants.connection import Connection

CHECK_JOB = "connection.find_gaps"
# One job looks at all that a process books in a second. It waits as long again, for confirmations that were overtaken.
_SHARED_FOR = timedelta(seconds=1)
_last_queued: dict[str, datetime] = {}


def check_after(connection: Connection, notice: Notice, now: datetime) -> NewJob | None:
    """The job to enqueue after the notice's commit, unless one that will see it was enqueued just now."""
    money = notice.says
    if notice.doubt or not isinstance(money, Movement) or money.balance_after_minor is None:
        return None
    if (last := _last_queued.get(connection.id)) and abs(now - last) < _SHARED_FOR:
        return None
    _last_queued[connection.id] = now
    return NewJob(
        tenant_id=connection.tenant.id,
        kind=CHECK_JOB,
        lane=connection.id,
        payload={"paid_at": min(money.occurred_at or now, now).isoformat()},
        run_at=now + 2 * _SHARED_FOR,
        created_at=now,
    )
