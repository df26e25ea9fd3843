"""Lets jobs that wait for one tenant's network share a connection to it."""

import asyncio
from collections.abc import Awaitable, Callable, Hashable, Sequence
from typing import Generic, TypeVar
from weakref import WeakValueDictionary

T = TypeVar("T")
R = TypeVar("R")


class Batches(Generic[T, R]):
    """For calls to something outside, which `key` names. Items that wait for it together share one call of `run`.

    `run` gives a result for each item, and is safe to repeat. If it raises, each of its items is tried alone.
    """

    def __init__(self, run: Callable[[list[T]], Awaitable[Sequence[R]]], calls_at_once: int) -> None:
        self._run = run
        self._calls_at_once = calls_at_once
        self._turns: WeakValueDictionary[Hashable, asyncio.Semaphore] = WeakValueDictionary()
        self._gathering: dict[Hashable, tuple[list[T], asyncio.Task[Sequence[R]]]] = {}

    async def submit(self, key: Hashable, item: T) -> R:
        turn = self._turns.setdefault(key, asyncio.Semaphore(self._calls_at_once))
        if key not in self._gathering:
            self._gathering[key] = [], asyncio.create_task(self._run_gathered(key, turn))
        items, task = self._gathering[key]
        place = len(items)
        items.append(item)
        try:
            return (await asyncio.shield(task))[place]
        except Exception:
            if len(items) == 1:
                raise
        async with turn:
            return (await self._run([item]))[0]

    async def _run_gathered(self, key: Hashable, turn: asyncio.Semaphore) -> Sequence[R]:
        async with turn:
            return await self._run(self._gathering.pop(key)[0])
