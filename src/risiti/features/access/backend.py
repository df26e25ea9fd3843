"""What a way of giving network access must provide. It decides nothing: `rules.py` does."""

from collections.abc import Awaitable, Callable, Collection, Mapping, Sequence
from typing import Protocol

from risiti.features.access.actual import Actual, Change, Survey, Wanted
from risiti.features.access.model import Answer, Entitlement, Router, Session, Written

Latest = tuple[Entitlement, Written | None]
ReadLatest = Callable[[], Awaitable[Mapping[str, Latest]]]
Wrote = tuple[Entitlement, list[Session], Actual]
"""What a login was given, its open sessions, and the real result."""
BeforeSending = Callable[[], Awaitable[None]]
"""Raises if the request is out of date. Await it before every transmission, so that no cut-off follows a payment."""
IsWanted = Callable[[str], Awaitable[bool]]
"""Whether a login's changes should still be made."""


class Backend(Protocol):
    """One tenant's network. Every call is safe to repeat, and raises `health.Unreachable` if it gets no answer."""

    async def router(self, id: str) -> Router | None:
        """None if it is disabled, or is not one of this backend's."""

    async def set_password(self, login: str, password: str) -> None:
        """Afterwards no other password works."""

    async def find_session(self, login: str, key: int | str) -> Session | None:
        """None once it has ended."""

    async def end_session(self, router_id: str, login: str, session: Session, before_sending: BeforeSending) -> Answer:
        """Ends this session, and never one that has replaced it."""

    async def update_session(
        self, router_id: str, login: str, session: Session, entitlement: Entitlement, before_sending: BeforeSending
    ) -> Answer:
        """Gives an open session its speed and end. A backend that cannot answers `refused`."""

    async def survey(self, logins: Collection[str]) -> Survey:
        """What each login would really get now. It changes nothing."""

    async def plan_repair(self, wanted: Mapping[str, Wanted]) -> list[Change]:
        """The changes that would give each login its entitlement, as far as any can. It changes nothing."""

    async def apply(self, changes: Sequence[Change], is_wanted: IsWanted | None = None) -> set[str]:
        """Makes a repair's changes, or their inverse, and returns the logins that it changed.

        A login whose rows are no longer as a change found them is left alone, since something newer has written it.
        So is one for which `is_wanted` says no at the last moment.
        """


class CentralBackend(Backend, Protocol):
    """One that keeps all logins in one place. Routers that each keep their own are written one by one."""

    async def write_logins(self, logins: Collection[str], read_latest: ReadLatest) -> dict[str, Wrote]:
        """Makes each one's next login get its entitlement. No two of them differ only in letter case.

        Await `read_latest` just before writing, under a lock on the logins if the network offers one. A speed or an
        expiry that Risiti did not write is removed only to make way for one that it does.
        """
