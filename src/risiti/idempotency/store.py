"""The interface of a store of idempotency keys.

A slot is free, then held under a lease, then finished with a reply. A slot whose lease has run out stays bound to its
request, which may have had effects: only that same request can take it over.
"""

from dataclasses import dataclass
from typing import Protocol

from risiti.infra.db import RequestTransaction


@dataclass(frozen=True, slots=True)
class Claim:
    slot: str
    fingerprint: str
    token: str
    """Random, so that it fences off an earlier holder even after the slot was freed in between."""
    lease_seconds: float
    keep_seconds: float
    work: RequestTransaction | None = None
    """The request's own transaction. If it is open, `finish` commits the reply in it, or else rolls it back."""


@dataclass(frozen=True, slots=True)
class Granted:
    resumed: bool
    """An earlier holder began this request and did not finish it."""


@dataclass(frozen=True, slots=True)
class Taken:
    fingerprint: str
    reply: bytes | None = None

    def is_running(self, claim: Claim) -> bool:
        return self.reply is None and self.fingerprint == claim.fingerprint


class Store(Protocol):
    """Each call is atomic, and raises `Unavailable` if the store cannot be reached."""

    async def claim(self, claim: Claim) -> Granted | Taken: ...

    async def renew(self, claim: Claim) -> None:
        """Like `finish` and `release`, it does nothing once another claim holds the slot."""

    async def finish(self, claim: Claim, reply: bytes) -> bool:
        """Whether the reply was kept."""

    async def release(self, claim: Claim, *, forget: bool) -> None:
        """Ends the lease. `forget` frees the slot for any request, not only for this one."""

    async def close(self) -> None: ...
