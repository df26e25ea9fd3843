"""Lets tasks that want the same kind of thing at the same moment share one call, such as one query."""

import asyncio
from collections.abc import Awaitable, Callable, Sequence
from typing import TypeVar

S = TypeVar("S")
T = TypeVar("T")
R = TypeVar("R")


def batched(run: Callable[[S, list[T]], Awaitable[Sequence[R]]]) -> Callable[[S, T], Awaitable[R]]:
    """Turns `run(source, items)`, which gives a result for each item, into a function of one item.

    Calls with the same `source` in one turn of the event loop become one call of `run`, whose error is raised to all.
    """
    gathering: dict[int, tuple[list[T], asyncio.Task[Sequence[R]]]] = {}

    async def run_gathered(source: S) -> Sequence[R]:
        return await run(source, gathering.pop(id(source))[0])

    async def call(source: S, item: T) -> R:
        if id(source) not in gathering:
            gathering[id(source)] = [], asyncio.create_task(run_gathered(source))
        items, task = gathering[id(source)]
        place = len(items)
        items.append(item)
        return (await asyncio.shield(task))[place]

    return call
