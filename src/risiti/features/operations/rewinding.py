"""Puts right all that was written while the clock was ahead. `outbox/leaps.py` decides when.

The ledger, receipts, events and the audit trail keep the times that they were given.
"""

from risiti.books.rules.payment_states import POLL_JOB
from risiti.books.rules.payout_states import SEND_JOB
from risiti.engine import Engine
from risiti.features.access import rewinding as access
from risiti.features.balances import rewinding as balances
from risiti.features.bills import rewinding as bills
from risiti.features.bills.bills import FOLLOW_JOB
from risiti.features.messages import listening
from risiti.features.messages import rewinding as messages
from risiti.features.payments.poll import RECHECK_JOB
from risiti.features.reconciliation import rewinding as reconciliation
from risiti.features.reports import rewinding as reports
from risiti.features.subscriptions import rewinding as subscriptions
from risiti.features.subscriptions.model import RECEIPT_JOB
from risiti.features.webhooks import endpoints
from risiti.idempotency.postgres import end_future_leases
from risiti.infra.db import Sql
from risiti.outbox import jobs
from risiti.outbox.leaps import Leap
from risiti.tenants import evidence
from risiti.tenants import rewinding as tenants

# These may have stopped because of the date, and each is safe to run again.
_REOPENED_JOBS = (POLL_JOB, RECHECK_JOB, SEND_JOB, RECEIPT_JOB, FOLLOW_JOB, listening.RECEIPT_JOB)


async def rewind(engine: Engine, tx: Sql, leap: Leap) -> None:
    """Each part corrects its own tables, with the functions in `outbox/rewinding.py`."""
    await tenants.rewind(tx, leap)
    await evidence.rewind(tx, leap)
    await end_future_leases(tx)
    await endpoints.rewind(tx, leap)
    await messages.rewind(tx, leap)
    await access.rewind(tx, leap)
    await subscriptions.rewind(tx, leap)
    await bills.rewind(tx, leap)
    await balances.rewind(tx, leap)
    await reconciliation.rewind(engine, tx, leap)
    await engine.books.rewind(tx, leap)  # After reconciliation, which knows a false gap by its review's wrong date.
    await jobs.rewind(tx, leap, _REOPENED_JOBS)
    await reports.rewind(tx, leap)
