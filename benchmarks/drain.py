"""Outbox jobs a second: one process drains a full queue of jobs that do nothing, 100 at a time."""

import time

import asyncpg
from pgqueuer import AsyncpgDriver, Queries, QueueManager
from pgqueuer.types import QueueExecutionMode

from benchmarks.bench import Bench, ratio, url_of
from risiti.outbox import Handler, Job, NewJob, Worker, enqueue


async def run(bench: Bench) -> None:
    count = bench.size(40_000)

    async def risiti() -> float:
        async with bench.installation() as engine:
            now, left = engine.clock.now(), count
            jobs = [NewJob(tenant_id=f"ten_{n % 2}", kind="nothing", run_at=now, created_at=now) for n in range(count)]
            await enqueue(engine.db, jobs)
            await engine.db.execute("VACUUM ANALYZE")

            async def nothing(_: Job) -> None:
                nonlocal left
                if not (left := left - 1):
                    worker.stop()

            worker = Worker(engine.db, engine.clock, {"nothing": Handler(nothing, at_once=100)}, lease_seconds=10)
            started = time.perf_counter()
            await worker.run()
            seconds = time.perf_counter() - started
            if await engine.db.fetchval("SELECT count(*) FROM jobs WHERE status = 'done' AND attempt = 1") != count:
                raise RuntimeError("Not every job was done once.")
            return count / seconds

    async def pgqueuer() -> float:
        async with bench.installation() as engine:
            connection = await asyncpg.connect(url_of(engine))
            queries = Queries(AsyncpgDriver(connection))
            await queries.install()
            await queries.enqueue(["nothing"] * count, [None] * count, [0] * count)
            await connection.execute("VACUUM ANALYZE")
            manager = QueueManager(queries)

            @manager.entrypoint("nothing")
            async def nothing(_: object) -> None:
                pass

            started = time.perf_counter()
            await manager.run(batch_size=100, mode=QueueExecutionMode.drain)
            seconds = time.perf_counter() - started
            if await connection.fetchval("SELECT count(*) FROM pgqueuer"):
                raise RuntimeError("pgqueuer left jobs behind.")
            await connection.close()
            return count / seconds

    ours, theirs = (await bench.medians({"Risiti, two tenants": risiti, "pgqueuer, batch 100": pgqueuer})).values()
    ratio("Risiti to pgqueuer", ours / theirs)
