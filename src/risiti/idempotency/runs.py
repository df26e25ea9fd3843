"""One run of the app under a lease, and what each way of ending does to its key."""

from contextlib import AsyncExitStack
from dataclasses import dataclass

from risiti.idempotency.leases import Lease
from risiti.idempotency.replies import Reply, Seals

_FAILED = Reply.problem(500, "internal-error", "This request failed midway, and may have had an effect.")
_NOT_KEPT = Reply.problem(410, "reply-not-kept", "This request was carried out, and its reply was too large to keep.")


@dataclass(frozen=True, slots=True)
class Idempotency:
    """What the app finds in `scope["idempotency"]`, or in `environ["risiti.idempotency"]`."""

    key: str
    id: str
    """The same on every try, and different for every caller and route: the key to send downstream."""
    resumed: bool
    """An earlier try began and did not finish. It may have had effects."""


@dataclass(frozen=True, slots=True)
class Run:
    idempotency: Idempotency
    lease: Lease
    vault: Seals | None
    rerun_failures: bool
    max_reply_bytes: int

    async def answered(self, reply: Reply) -> None:
        """`reply` is whole, or as much of it as shows that it is too large to keep."""
        await self._end(reply.status, reply if len(reply.body) <= self.max_reply_bytes else _NOT_KEPT)

    async def unanswered(self, error: BaseException | None) -> None:
        """An exception is a failure. A run that was cancelled, or whose process is exiting, is treated as a crash."""
        async with AsyncExitStack() as unless_stored:
            unless_stored.push_async_callback(self.lease.release, forget=False)
            if isinstance(error, Exception):
                await self._end(_FAILED.status, _FAILED)
                unless_stored.pop_all()

    async def _end(self, status: int, kept: Reply) -> None:
        if 400 <= status < 500 or status == 503:
            # A refusal did no work, so it frees the key, unless an earlier try may have done some.
            await self.lease.release(forget=not self.lease.resumed)
        elif status >= 500 and self.rerun_failures:
            await self.lease.release(forget=False)
        else:
            await self.lease.finish(self.vault.seal(kept.pack(), self.idempotency.id) if self.vault else kept.pack())
