"""Once in a run, the clock of the engine's processes jumps ahead, and comes back. Everyone else's stays right."""

import asyncio
from datetime import UTC, datetime, timedelta

from risiti.testing.drill import wrong_clock
from risiti.testing.drill.findings import Findings
from risiti.testing.drill.isp import Isp
from risiti.testing.drill.mix import MIX
from risiti.testing.drill.parts import Fault, Part
from risiti.testing.drill.site import until

_LENGTH = timedelta(days=10)  # More than a period, and than the two days for which M-Pesa can be pulled.
_AHEAD_SECONDS, _LONGEST_AHEAD_SECONDS = 3, 20
_SECOND_PASS_SECONDS = 6  # By then the engine has gone over its tables again, for work that was under way.
_NOTICE_SHARE = 1 / 6  # Of the drill's patience. The clock's row shows its return only once the repair is done.


class ClockJump(Part):
    _began: datetime | None = None
    _undone: datetime | None = None
    _was_noticed = True

    def faults(self) -> list[Fault]:
        return [self._jump]

    def spans(self, at: datetime) -> bool:
        """Whether the clock was wrong then, or the engine was still undoing what it had done to the ISP."""
        return bool(self._began and self._undone and self._began <= at <= self._undone)

    async def audit(self, findings: Findings) -> None:
        """The other audits show the rest: periods, logins, messages and payouts must all end as if it had not been."""
        if not self._was_noticed:
            findings.misdated.add("the engine had not noticed the clock's return in time")
        for what, rows in {
            "period is dated in the future": "periods WHERE created_at > now() + interval '1 minute'",
            "paid-up subscription has expired": "subscriptions WHERE status <> 'active' AND paid_until > now()",
            "false gap in the pulls is in review": "reviews WHERE kind = 'reconciliation_gap' AND status = 'open'",
            "job waits for the wrong date": "jobs WHERE status = 'waiting' AND kind = 'payout.send'"
            " AND run_at > now() + interval '1 day'",
        }.items():
            for row in await self.drill.site.rows(f"SELECT id FROM {rows}"):
                findings.misdated.add(f"a {what}: {row['id']}")

    async def _jump(self) -> None:
        site = self.drill.site
        self._began = datetime.now(UTC)
        wrong_clock.set_ahead(site.clock_file, _LENGTH)
        await until(self._engine_is_ahead, site.patience_seconds, pause_seconds=0.1)
        business = self.random.choice(self.drill.businesses)
        await asyncio.gather(business.pay_out_every_way(), *(work for way in MIX for work in business.pay(*way)))
        await asyncio.gather(asyncio.sleep(_AHEAD_SECONDS), until(self._has_done_harm, _LONGEST_AHEAD_SECONDS, 0.1))
        wrong_clock.set_ahead(site.clock_file, timedelta())
        site.note("The clock is right again")

        async def has_noticed() -> bool:
            return not await self._engine_is_ahead()

        self._was_noticed = await until(has_noticed, site.patience_seconds * _NOTICE_SHARE, pause_seconds=0.1)
        await asyncio.sleep(_SECOND_PASS_SECONDS)
        await until(self._isp_has_no_work, site.patience_seconds, pause_seconds=0.1)
        self._undone = datetime.now(UTC)
        self.drill.network.harm["clock jumps"] += 1

    async def _engine_is_ahead(self) -> bool:
        return bool(await self.drill.site.rows("SELECT FROM clock WHERE latest > now() + interval '1 day'"))

    async def _has_done_harm(self) -> bool:
        return bool(await self.drill.site.rows("SELECT FROM reviews WHERE kind = 'reconciliation_gap'"))

    async def _isp_has_no_work(self) -> bool:
        return not await self.drill.site.rows(
            """SELECT FROM jobs WHERE tenant_id = $1 AND (status = 'running' OR status = 'waiting' AND run_at < now())
               LIMIT 1""",
            self.drill.part(Isp).business.tenant_id,
        )
