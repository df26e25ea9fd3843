"""Cancelling a payout that has not been sent, or that waits for its one-time password.

No provider has a call that withdraws a transfer. So one that waits stays there, and never gets its password.
"""

from datetime import datetime, timedelta

from risiti.books.model import Payout
from risiti.books.rules import payout_otps, payout_states
from risiti.books.rules.unit_of_work import UnitOfWork
from risiti.common.fields import Form, Note
from risiti.engine import Engine
from risiti.errors import Conflict
from risiti.features.payouts import otps, payouts
from risiti.tenants.keys import Caller

# Giving a password takes up to four requests, counting log-ins. The rest is for a provider that is slow to show it.
_TIMEOUTS_PER_OTP = 6


class Cancellation(Form):
    reason: Note | None = None


async def cancel(engine: Engine, caller: Caller, id: str, form: Cancellation) -> Payout:
    caller.require_payouts()
    payout, answered_until = await payouts.get(engine.db, caller.tenant.id, id), None
    if payout.needs_otp:  # It may have been approved at the provider's dashboard since we last asked.
        engine.db.step_by_step()
        connection, asked_at = await engine.connections.get(caller.tenant, payout.connection_id), engine.clock.now()
        if await otps.ask_if_possible(engine, connection, payout):
            answered_until = asked_at - timedelta(seconds=_TIMEOUTS_PER_OTP * engine.settings.provider_timeout_seconds)
        engine.db.last_step()
    return await payouts.step(engine.books, caller.actor, id, _cancel, form.reason, answered_until)


async def rehearse(engine: Engine, caller: Caller, id: str) -> Payout:
    """For a preview, which calls no provider: cancels it as if the provider had just said that it still waits."""
    return await payouts.step(engine.books, caller.actor, id, _cancel, None, engine.clock.now())


def _cancel(unit: UnitOfWork, payout: Payout, reason: str | None, answered_until: datetime | None) -> Payout:
    if payout.status == "failed":
        return payout
    if reason:
        unit.audit(payout, None, "note", reason)
    if payout.needs_otp:
        payout_otps.cancel(unit, payout, answered_until)
    elif payout_states.refuse(unit, payout, payout_states.CANCELLED, after_sends=0).status != "failed":
        raise Conflict(f"Payout {payout.id} has been sent, so it cannot be cancelled.")
    return payout
