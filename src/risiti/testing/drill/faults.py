"""The faults that are injected, one after another, while payments go on."""

import asyncio
import signal
from collections import Counter
from itertools import cycle

from redis.asyncio import Redis

from risiti.testing.drill.parts import Drill, Fault, Part
from risiti.testing.drill.site import LEASE_SECONDS, until
from risiti.testing.sandbox.plan import Plan

_KILLS_A_ROUND = 10
_AIM_SECONDS = 5  # How long a fault waits for the moment at which it hurts most.
_SPELL_SECONDS = 0.1
_SPELLS = {
    "pays": (Plan(payer_seconds=0.2), 76),
    "declines": (Plan(payer_seconds=0.2, payer="declines", payout="fails"), 6),
    "is overtaken by its callback": (Plan(reply_seconds=0.3), 10),
    "loses its reply": (Plan(payer_seconds=0.2, request="cut"), 6),
    "is down": (Plan(request="outage"), 2),
}


class Faults(Part):
    def __init__(self, drill: Drill) -> None:
        super().__init__(drill)
        self.kills: Counter[str] = Counter()
        self._site = drill.site
        self._network = drill.network
        self._businesses = cycle(drill.businesses)
        self._simulators = list(drill.sandbox.simulators.values())
        self._imposed: Plan | None = None

    def faults(self) -> list[Fault]:
        """The victims take turns, and the other faults come once in each round of kills."""
        victims: list[Fault] = [self._kill_server, self._kill_worker, self._kill_postgres]
        others: list[Fault] = [self._freeze_worker, self._cut_off_providers, self._cut_off_database]
        if self._site.redis_program:
            victims.append(self._kill_redis)
            others.append(self._flush_redis)
        kills = self.drill.kills
        return [victims[turn % len(victims)] for turn in range(kills)] + others * (1 + kills // _KILLS_A_ROUND)

    async def vary_providers(self) -> None:
        """Until it is cancelled, each provider has good spells and bad ones."""
        plans, weights = zip(*_SPELLS.values(), strict=True)
        try:
            while True:
                for simulator in self._simulators:
                    simulator.plan = self._imposed or self.random.choices(plans, weights)[0]
                await asyncio.sleep(_SPELL_SECONDS)
        finally:
            for simulator in self._simulators:
                simulator.plan = Plan()

    async def _kill_server(self) -> None:
        await self._site.kill(self._site.servers.pop(next(iter(self._site.servers))))
        self.kills["server"] += 1
        await self._site.start_server()

    async def _kill_worker(self) -> None:
        await self._catch_worker_sending()
        await self._site.kill(self._site.worker)
        self.kills["worker"] += 1
        await self._site.start_worker()

    async def _kill_postgres(self) -> None:
        await self._site.kill_postgres()
        self.kills["PostgreSQL"] += 1

    async def _kill_redis(self) -> None:
        await self._site.kill(self._site.redis)
        self.kills["Redis"] += 1
        await asyncio.sleep(0.5)
        await self._site.start_redis()

    async def _flush_redis(self) -> None:
        async with Redis.from_url(self._site.redis_url) as redis:
            await redis.flushall()
        self._network.harm["Redis flushes"] += 1

    async def _freeze_worker(self) -> None:
        """Pauses a worker until a second one has taken over its jobs, and then lets it try to finish them too."""
        await self._catch_worker_sending()
        stale = self._site.worker
        stale.send_signal(signal.SIGSTOP)
        await asyncio.gather(self._site.start_worker(), asyncio.sleep(LEASE_SECONDS))
        await until(self._no_lease_has_run_out, _AIM_SECONDS)
        await asyncio.sleep(1)  # For the second worker to act on them.
        stale.send_signal(signal.SIGCONT)
        stale.terminate()
        await stale.wait()
        self._network.harm["workers frozen"] += 1

    async def _cut_off_providers(self) -> None:
        """Payouts arrive and are paid, and neither a reply nor a callback says so."""
        self._imposed, self._network.drops_everything = Plan(request="cut"), True
        await asyncio.sleep(_SPELL_SECONDS)
        await next(self._businesses).pay_out_every_way()
        await until(self._all_payouts_left, LEASE_SECONDS)
        await asyncio.sleep(_SPELL_SECONDS * 2)
        self._imposed, self._network.drops_everything = None, False
        self._network.harm["provider blackouts"] += 1

    async def _cut_off_database(self) -> None:
        cut = await self._site.rows(
            """SELECT pg_terminate_backend(pid) FROM pg_stat_activity
               WHERE backend_type = 'client backend' AND pid <> pg_backend_pid()"""
        )
        self._network.harm["database connections cut"] += len(cut)

    async def _catch_worker_sending(self) -> None:
        """Asks for payouts, and returns as soon as the worker has taken them up."""

        async def has_them() -> bool:
            return not await self._site.rows(
                """SELECT FROM payouts JOIN jobs ON (jobs.tenant_id, jobs.subject_id) = (payouts.tenant_id, payouts.id)
                   WHERE payouts.status = 'pending' AND attempt = 0"""
            )

        await next(self._businesses).pay_out_every_way()
        await until(has_them, _AIM_SECONDS, pause_seconds=0.005)

    async def _no_lease_has_run_out(self) -> bool:
        """A job whose row the frozen worker has locked cannot be taken over, so this may never come true."""
        return not await self._site.rows("SELECT FROM jobs WHERE status = 'running' AND run_at < now()")

    async def _all_payouts_left(self) -> bool:
        return not await self._site.rows("SELECT FROM payouts WHERE status = 'pending'")
