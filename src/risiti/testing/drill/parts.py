"""How a further part joins the drill. `run.py` lists the parts, and calls their methods in this order."""

from collections import Counter
from collections.abc import Awaitable, Callable, Coroutine
from contextlib import AsyncExitStack
from dataclasses import dataclass
from random import Random
from typing import Any, ClassVar

from risiti.testing.drill import recovery
from risiti.testing.drill.business import Business
from risiti.testing.drill.findings import Findings
from risiti.testing.drill.network import Network
from risiti.testing.drill.site import Site
from risiti.testing.sandbox.server import Sandbox

Fault = Callable[[], Awaitable[None]]
Work = Coroutine[Any, Any, object]


@dataclass(slots=True, kw_only=True)
class Drill:
    """What all parts share."""

    site: Site
    network: Network
    sandbox: Sandbox
    businesses: list[Business]
    payments: int
    kills: int
    seed: int
    exits: AsyncExitStack
    """Closes what a part opens, when the audit is over."""
    made: Counter[str]
    """The traffic so far, by kind."""
    rounds: int = 0
    """How many faults there will be. It is known once every part has given its own."""

    async def drain(self) -> None:
        await recovery.drain(self.site, self.network, self.sandbox)


class Part:
    review_kinds: ClassVar[tuple[str, ...]] = ()
    """The kinds of review that it rightly causes, and audits itself."""

    def __init__(self, drill: Drill) -> None:
        self.drill = drill
        self.random = Random(f"{drill.seed} {type(self).__name__}")

    def faults(self) -> list[Fault]:
        """They are shuffled with all the others, and strike one at a time."""
        return []

    async def prepare(self) -> None:
        """The businesses are open, and nothing has gone wrong yet."""

    def with_payment(self, serial: int) -> list[Work]:
        """Traffic to start along with each payment."""
        return []

    def next_round(self) -> list[Work]:
        """Traffic to start just before each fault. The next fault waits for it."""
        return []

    async def after_faults(self) -> None:
        """The outbox has drained, and nothing has been pulled or imported yet."""

    async def recover(self) -> None:
        """After the pulls and the statements. The outbox then drains once more."""

    async def audit(self, findings: Findings) -> None:
        """Adds what it finds wrong."""
