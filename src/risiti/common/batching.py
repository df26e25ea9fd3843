"""Lets tasks that want the same kind of thing at the same moment share one call, such as one query."""

import asyncio
from collections.abc import Awaitable, Callable, Sequence
from dataclasses import dataclass, field
from typing import Any, TypeVar

S = TypeVar("S")
T = TypeVar("T")
R = TypeVar("R")


@dataclass(slots=True)
class _Batch:
    task: asyncio.Task[Sequence[Any]]
    items: list[Any] = field(default_factory=list)
    cancelled: int = 0


def batched(run: Callable[[S, list[T]], Awaitable[Sequence[R]]]) -> Callable[[S, T], Awaitable[R]]:
    """Turns `run(source, items)`, which gives a result for each item, into a function of one item.

    Calls with the same `source` in one turn of the event loop become one call of `run`, whose error is raised to all.
    It is cancelled when all its callers have been.
    """
    gathering: dict[int, _Batch] = {}

    async def run_gathered(source: S) -> Sequence[R]:
        return await run(source, gathering.pop(id(source)).items)

    async def call(source: S, item: T) -> R:
        if (batch := gathering.get(id(source))) is None:
            batch = gathering[id(source)] = _Batch(asyncio.create_task(run_gathered(source)))
        place = len(batch.items)
        batch.items.append(item)
        try:
            results: Sequence[R] = await asyncio.shield(batch.task)
        except asyncio.CancelledError:
            batch.cancelled += 1
            if batch.cancelled == len(batch.items):
                if gathering.get(id(source)) is batch:
                    del gathering[id(source)]
                batch.task.cancel()
                await asyncio.wait([batch.task])  # The source may be a transaction, which is about to roll back.
            raise
        return results[place]

    return call
