"""Lets tasks that want the same kind of thing at the same moment share one call, such as one query."""

import asyncio
from collections.abc import Awaitable, Callable, Sequence
from typing import Any, NamedTuple, TypeVar

from risiti.errors import Unavailable

S = TypeVar("S")
T = TypeVar("T")
R = TypeVar("R")

_Calls = list[tuple[Any, asyncio.Future[Any]]]


class _Batch(NamedTuple):
    calls: _Calls
    task: asyncio.Task[None]


def batched(run: Callable[[S, list[T]], Awaitable[Sequence[R]]]) -> Callable[[S, T], Awaitable[R]]:
    """Turns `run(source, items)`, which gives a result for each item, into a function of one item.

    Calls with the same `source` in one turn of the event loop become one call of `run`. It must be safe to repeat: if
    it fails, each item is tried alone, so that a bad one fails no other. It is cancelled once all its callers are.
    """
    gathering: dict[int, _Batch] = {}

    async def run_gathered(source: S) -> None:
        await answer(source, gathering.pop(id(source)).calls)

    async def answer(source: S, calls: _Calls) -> None:
        try:
            results = await run(source, [item for item, _ in calls])
            for (_, future), result in zip(calls, results, strict=True):
                if not future.done():
                    future.set_result(result)
        except Exception as error:
            is_final = len(calls) == 1 or isinstance(error, Unavailable)
            for item, future in calls:
                if future.done():
                    continue
                if is_final:
                    future.set_exception(error)
                else:
                    await answer(source, [(item, future)])

    async def call(source: S, item: T) -> R:
        if (batch := gathering.get(id(source))) is None:
            batch = gathering[id(source)] = _Batch([], asyncio.create_task(run_gathered(source)))
        result: asyncio.Future[R] = asyncio.get_running_loop().create_future()
        batch.calls.append((item, result))
        try:
            return await result
        except asyncio.CancelledError:
            if all(future.done() for _, future in batch.calls):
                if gathering.get(id(source)) is batch:  # Its task was cancelled before it began.
                    del gathering[id(source)]
                batch.task.cancel()
                await asyncio.wait([batch.task])  # The source may be a transaction, which is about to roll back.
            raise

    return call
