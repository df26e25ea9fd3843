"""What lies between the engine and everyone else: a load balancer, and a network that cannot be trusted."""

import asyncio
import hashlib
from collections import Counter
from collections.abc import AsyncIterator, Iterable
from contextlib import asynccontextmanager
from functools import partial
from random import Random
from typing import Any

import aiohttp
from yarl import URL

from risiti.rails.registry import RAILS
from risiti.rails.wire import redact
from risiti.testing.drill.site import Site
from risiti.testing.sandbox.simulator import Callback, Simulator

_DROPPED, _REPEATED, _DELAYED, _CUT = 0.03, 0.1, 0.1, 0.02
_LONGEST_DELAY_SECONDS = 2
_CUT_WITHIN_SECONDS = 0.03  # About as long as an answer takes, so that a cut can come at any point.
_TRIES = 3


class Network:
    def __init__(self, site: Site, http: aiohttp.ClientSession, tasks: asyncio.TaskGroup, random: Random) -> None:
        self.harm: Counter[str] = Counter()
        self.is_calm = True
        self.drops_everything = False
        self.callbacks_under_way = 0
        self.acknowledged: set[bytes] = set()
        """The SHA-256 of each callback that was answered with 200, on the rails where that can be checked."""
        self.site = site
        self._http = http
        self._tasks = tasks
        self._random = random

    @asynccontextmanager
    async def carrying_for(self, simulators: Iterable[Simulator]) -> AsyncIterator[None]:
        for simulator in simulators:
            simulator.courier = partial(self._carry, simulator.provider)
        try:
            yield
        finally:
            self.drops_everything = True  # Payers may still be acting when a run is interrupted.

    async def request(self, method: str, path: str, **options: Any) -> tuple[int, bytes]:
        """To any living server. The status is 0 if no answer came."""
        url = self._random.choice(list(self.site.servers)) + path
        cut_after = self._random.uniform(0, _CUT_WITHIN_SECONDS) if self._befalls(_CUT) else None
        try:
            async with asyncio.timeout(cut_after), self._http.request(method, url, **options) as response:
                return response.status, await response.read()
        except aiohttp.ClientError:
            return 0, b""
        except TimeoutError:
            self.harm["requests cut"] += 1
            return 0, b""

    def _befalls(self, share: float) -> bool:
        return not self.is_calm and self._random.random() < share

    def _carry(self, provider: str, callback: Callback) -> None:
        if self.drops_everything or self._befalls(_DROPPED):
            self.harm["callbacks dropped"] += 1
            return
        repeats = self._random.randint(1, 2) if self._befalls(_REPEATED) else 0
        self.harm["callbacks repeated"] += repeats
        for _ in range(1 + repeats):
            self.callbacks_under_way += 1
            self._tasks.create_task(self._deliver(provider, callback))

    async def _deliver(self, provider: str, callback: Callback) -> None:
        if self._befalls(_DELAYED):
            self.harm["callbacks reordered"] += 1
            await asyncio.sleep(self._random.uniform(0, _LONGEST_DELAY_SECONDS))
        for _ in range(_TRIES):
            status, _body = await self.request(
                callback.method, URL(callback.url).path, data=callback.body, headers=callback.headers
            )
            if status == 200:
                if callback.about:
                    callback.about.is_reported = True
                # Which of a bank's fields are blanked depends on the connection. A balance is no notice of money.
                if provider != "bank" and "balance" not in URL(callback.url).parts:
                    as_stored = redact(callback.body, RAILS[provider].secret_fields)
                    self.acknowledged.add(hashlib.sha256(as_stored).digest())
                break
            await asyncio.sleep(1)
        else:
            self.harm["callbacks given up"] += 1
        self.callbacks_under_way -= 1
