"""Moves a tenant's clock ahead, as if that much time had passed with the engine running."""

import asyncio
from datetime import datetime, timedelta

from pydantic import AwareDatetime, Field

from risiti.common.clock import iso
from risiti.common.fields import Form
from risiti.errors import Conflict, Invalid
from risiti.outbox import leaps
from risiti.testing.demo.installation import Installation
from risiti.testing.dev.tenants import DevTenant

LONGEST_MOVE = timedelta(days=400)
# Less than the two days after which a jump is doubted, and after which M-Pesa can no longer list a payment.
_LONGEST_STEP = timedelta(days=1)
_BUSY_SECONDS = 60  # A call to a provider or an endpoint gives up after 20.

# The clock stops for a job that is about something: a payment, a delivery, a subscription. Hourly routines, such as
# pulls, have no subject. They run at those stops, since a stop for each would make a month take minutes. So does a job
# that has run more often than any schedule asks, such as the query each minute to a provider that is down for a day.
_NEXT_JOB = "SELECT min(run_at) FROM jobs WHERE status = 'waiting' AND subject_id IS NOT NULL AND attempt < 60"


class Move(Form):
    seconds: float | None = Field(None, ge=0, le=LONGEST_MOVE.total_seconds(), strict=True)
    to: AwareDatetime | None = None

    def length(self, now: datetime) -> timedelta:
        if self.to is None:
            if self.seconds is None:
                raise Invalid("seconds", "is needed, or else `to`.")
            return timedelta(seconds=self.seconds)
        if self.seconds is not None:
            raise Invalid("to", "cannot be sent with `seconds`.")
        if not now <= self.to <= now + LONGEST_MOVE:
            raise Invalid("to", f"must be in the {LONGEST_MOVE.days} days after the tenant's time, {iso(now)}.")
        return self.to - now


async def move(tenant: DevTenant, form: Move) -> datetime:
    """Stops wherever something falls due, so that each thing happens at its own time and can cause the next."""
    installation = tenant.installation
    db, clock = installation.engine.db, installation.engine.clock
    async with tenant.moving:
        left = form.length(clock.now())
        await until_idle(installation)
        while left:
            stops = filter(None, [await db.fetchval(_NEXT_JOB), installation.sandbox.due_at()])
            step = min(left, _LONGEST_STEP, *(max(at - clock.now(), timedelta()) for at in stops))
            clock.advance(step)
            left -= step
            await leaps.trust(db, clock.now())
            for simulator in installation.sandbox.simulators.values():
                simulator.tasks.wake()
            await until_idle(installation)
        return clock.now()


async def until_idle(installation: Installation, *ignored_jobs: str) -> None:
    try:
        async with asyncio.timeout(_BUSY_SECONDS):
            await installation.until_idle(*ignored_jobs)
    except TimeoutError:
        raise Conflict(f"The tenant is still busy after {_BUSY_SECONDS} seconds. See GET /v1/jobs.") from None
