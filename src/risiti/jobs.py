"""Every kind of job, and the code that runs it. This is where neighbours meet."""

import asyncio
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from importlib import import_module
from pathlib import Path

from risiti.engine import Engine
from risiti.outbox import Handler, Worker


def handlers(engine: Engine) -> dict[str, Handler]:
    found = [
        import_module(f"risiti.{path.parent.name}.handlers") for path in Path(__file__).parent.glob("*/handlers.py")
    ]
    return {kind: handler for module in found for kind, handler in module.handlers(engine).items()}


@asynccontextmanager
async def working(engine: Engine) -> AsyncIterator[Worker]:
    worker = Worker(engine.db, engine.clock, handlers(engine), engine.settings.lease_seconds)
    task = asyncio.create_task(worker.run())
    try:
        yield worker
    finally:
        worker.stop()
        await task
