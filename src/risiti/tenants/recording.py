"""Recording a connection's exchanges while a trial is open on it, in whichever process they happen."""

import logging
from collections.abc import Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager
from contextvars import ContextVar
from dataclasses import dataclass, replace
from typing import Any

from pydantic import TypeAdapter

from risiti.common.ids import new_id
from risiti.infra.db import Database, Sql
from risiti.rails.blanking import without_secrets
from risiti.rails.exchanges import Exchange
from risiti.rails.rail import Rail

# For each step and each claim, so that other customers' traffic can never crowd out the trial's own.
MOST_EXCHANGES = 50
MOST_CHARACTERS = 1 << 20
LONGEST_BODY = 1 << 19  # A full page of a listing fits.

_log = logging.getLogger(__name__)
_EXCHANGE = TypeAdapter(Exchange)
_is_own_call = ContextVar("is_own_call", default=False)
_is_left_out = ContextVar("is_left_out", default=False)


def own_calls() -> AbstractContextManager[None]:
    """Around a step. Its calls are the trial's, even one that names none of its payments."""
    return _setting(_is_own_call)


def left_out() -> AbstractContextManager[None]:
    """Around calls that carry what may never be stored. A reply can quote that where no blanking would find it."""
    return _setting(_is_left_out)


@contextmanager
def _setting(flag: ContextVar[bool]) -> Iterator[None]:
    token = flag.set(True)
    try:
        yield
    finally:
        flag.reset(token)


@dataclass(frozen=True, slots=True)
class TrialRecorder:
    db: Database
    tenant_id: str
    trial_id: str
    rail: Rail[Any]

    async def record(self, exchange: Exchange) -> None:
        if _is_left_out.get():
            return
        try:
            await self._record(exchange)
        except Exception as error:  # It may be any customer's payment, whose caller must still hear how it went.
            _log.warning("Trial %s missed an exchange: %s", self.trial_id, type(error).__name__)

    async def _record(self, exchange: Exchange) -> None:
        trial = await self.db.fetchrow(
            "SELECT step, attempt, marks FROM trials WHERE (tenant_id, id) = ($1, $2) AND ended_at IS NULL",
            *(self.tenant_id, self.trial_id),
        )
        if trial is None:
            return
        claim = _claim(exchange, trial["marks"])
        place = self.tenant_id, self.trial_id, trial["step"], trial["attempt"], claim
        # Nothing is locked, so that no webhook waits for another. Those that come together may all find room.
        if not await self.db.fetchval(
            """SELECT count(*) < $6 AND coalesce(sum(size), 0) < $7 FROM trial_exchanges
               WHERE (tenant_id, trial_id, step, attempt, claim) = ($1, $2, $3, $4, $5)""",
            *(*place, MOST_EXCHANGES, MOST_CHARACTERS),
        ):
            return
        bodies = {"our_body": exchange.our_body[:LONGEST_BODY], "their_body": exchange.their_body[:LONGEST_BODY]}
        kept = without_secrets(replace(exchange, step=trial["step"], **bodies), self.rail)  # type: ignore[arg-type]
        await self.db.execute(
            """INSERT INTO trial_exchanges (tenant_id, trial_id, step, attempt, claim, id, size, exchange)
               SELECT $1, $2, $3, $4, $5, $6, $7, $8 FROM trials
               WHERE (tenant_id, id) = ($1, $2) AND ended_at IS NULL FOR SHARE""",
            *(*place, new_id("exc"), len(kept.our_body) + len(kept.their_body)),
            _EXCHANGE.dump_python(kept, mode="json"),
        )


def _claim(exchange: Exchange, marks: Sequence[str]) -> str:
    if exchange.mentions(marks):
        return "marked"
    if _is_own_call.get():
        return "own_call"
    # Some of the others are kept too: a callback can come before the trial has learnt the id that it bears.
    return "refused" if exchange.kind == "callback" and not exchange.ok else "other"


async def read(db: Sql, tenant_id: str, trial_id: str, marks: Sequence[str]) -> list[tuple[int, Exchange]]:
    """Each with the attempt of its step. Oldest first, without other customers' traffic."""
    query = "SELECT claim, attempt, exchange FROM trial_exchanges WHERE (tenant_id, trial_id) = ($1, $2) ORDER BY id"
    rows = [(row, _EXCHANGE.validate_python(row["exchange"])) for row in await db.fetch(query, tenant_id, trial_id)]
    return [(row["attempt"], each) for row, each in rows if row["claim"] != "other" or each.mentions(marks)]


async def forget(tx: Sql, tenant_id: str, trial_id: str) -> None:
    await tx.execute("DELETE FROM trial_exchanges WHERE (tenant_id, trial_id) = ($1, $2)", tenant_id, trial_id)
