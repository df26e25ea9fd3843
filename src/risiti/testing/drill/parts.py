"""How a further part joins the drill. `run.py` lists the parts, and calls their methods in this order."""

from collections import Counter
from collections.abc import Awaitable, Callable, Coroutine
from contextlib import AsyncExitStack
from dataclasses import dataclass, field
from random import Random
from typing import Any, ClassVar, TypeVar

from risiti.testing.drill import recovery
from risiti.testing.drill.business import Business
from risiti.testing.drill.findings import Findings
from risiti.testing.drill.merchant import Merchant
from risiti.testing.drill.network import Network
from risiti.testing.drill.site import Site
from risiti.testing.sandbox.server import Sandbox

Fault = Callable[[], Awaitable[None]]
Work = Coroutine[Any, Any, object]
P = TypeVar("P", bound="Part")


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
    side_businesses: list[Business] = field(default_factory=list)
    """Those of single parts. They get none of the payments, and are recovered and audited like the others."""
    parts: list["Part"] = field(default_factory=list)

    @property
    def all_businesses(self) -> list[Business]:
        return self.businesses + self.side_businesses

    def part(self, kind: type[P]) -> P:
        return next(each for each in self.parts if isinstance(each, kind))

    async def new_business(self, name: str, *options: str) -> Business:
        """A new tenant, with no connection yet. The options are those of `risiti tenant create`."""
        made = await self.site.command("tenant", "create", name, "--payouts", *options)
        merchant = Merchant(self.network, made["api_key"])
        await self.exits.enter_async_context(merchant.listening())
        return Business(name, made["id"], merchant, self.sandbox, self.made, Random(f"{self.seed} {name}"))

    async def drain(self) -> None:
        await recovery.drain(self.site, self.network, self.sandbox)


class Part:
    review_kinds: ClassVar[tuple[str, ...]] = ()
    """The kinds of review that it rightly causes, and audits itself."""

    def __init__(self, drill: Drill) -> None:
        self.drill = drill
        self.random = Random(f"{drill.seed} {type(self).__name__}")

    async def before_opening(self) -> None:
        """The engine is running, and the businesses do not exist yet."""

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

    def end_faults(self) -> None:
        """Before the outbox drains. That skips back-offs, so a fault that went on would use up a job's every try."""

    async def after_faults(self) -> None:
        """The outbox has drained, and nothing has been pulled or imported yet."""

    async def recover(self) -> None:
        """After the pulls and the statements. The outbox then drains once more."""

    async def audit(self, findings: Findings) -> None:
        """Adds what it finds wrong."""
