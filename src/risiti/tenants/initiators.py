"""Guards the password of an initiator: the user in whose name a rail sends money, whom a few wrong tries lock out.

A wrong password shows only in a later result. So until a result has proved it lately, calls go one at a time with
growing gaps; and once one is refused, none goes until the credentials change. Each initiator's state is a row
of the table `operators`.

A rail's PIN is guarded in the same way. Only payouts carry one, and only their replies prove it.
"""

from datetime import datetime, timedelta

from risiti.errors import Conflict
from risiti.infra.db import Database, Sql
from risiti.outbox import Event, Later, publish
from risiti.rails.notice import Failure, Movement, Notice, Paid, Pending
from risiti.rails.own_money import Balance
from risiti.rails.sending import Sends
from risiti.tenants.connection import Connection

_PROOF_LASTS = timedelta(minutes=5)  # Short, since passwords expire without warning.
_FIRST_GAP = timedelta(seconds=5)
_MOST_DOUBLINGS = 4
_MOST_UNHEARD = 2  # One fewer than the wrong tries that are thought to lock an initiator.
_ASK_AGAIN = timedelta(seconds=1)  # The awaited result may come at any moment.


class Halted(Conflict):
    code = "sends-halted"

    def __init__(self, connection: Connection) -> None:
        refused = (
            "the PIN, and more tries would lock the wallet"
            if _has_pin(connection)
            else "the initiator's password, and more tries would lock the initiator out"
        )
        super().__init__(
            f"{connection.rail.title} refused {refused}. Change the credentials of connection {connection.id} to go on."
        )


def _has_initiator(connection: Connection) -> bool:
    return isinstance(connection.rail, Sends) and bool(connection.rail.initiator_fields)


def _has_pin(connection: Connection) -> bool:
    return isinstance(connection.rail, Sends) and bool(connection.rail.pin_fields)


async def require_not_halted(db: Sql, connection: Connection) -> None:
    if (_has_initiator(connection) or _has_pin(connection)) and await db.fetchval(
        "SELECT refused IS NOT NULL FROM operators WHERE tenant_id = $1 AND connection_id = $2",
        *(connection.tenant.id, connection.id),
    ):
        raise Halted(connection)


async def admit(db: Sql, connection: Connection, now: datetime) -> timedelta | None:
    """Asked before each call that sends the password. Returns how long to wait, or None to go. Raises Halted."""
    return await _take_turn(db, connection, now) if _has_initiator(connection) else None


async def _take_turn(db: Sql, connection: Connection, now: datetime) -> timedelta | None:
    if await db.fetchval(
        f"""INSERT INTO operators AS initiator (tenant_id, connection_id, unanswered, next_try_at)
            VALUES ($1, $2, 1, $3::timestamptz + $4::interval)
            ON CONFLICT (tenant_id, connection_id) DO UPDATE SET
                unanswered = CASE WHEN initiator.proven_until > $3 THEN 0 ELSE initiator.unanswered + 1 END,
                next_try_at = $3::timestamptz + $4::interval * 2 ^ least(initiator.unanswered, {_MOST_DOUBLINGS})
            WHERE initiator.refused IS NULL
              AND (initiator.proven_until > $3 OR coalesce(initiator.next_try_at <= $3, true))
            RETURNING true""",
        *(connection.tenant.id, connection.id, now, _FIRST_GAP),
    ):
        return None
    await require_not_halted(db, connection)
    return _ASK_AGAIN


async def is_unheard(db: Sql, connection: Connection) -> bool:
    """Whether the last calls got no result, and nothing has come from the provider since.

    Each may have been refused, so a call that nobody is waiting for must not be the one that locks the initiator out.
    """
    return _has_initiator(connection) and bool(
        await db.fetchval(
            """SELECT true FROM operators WHERE tenant_id = $1 AND connection_id = $2 AND unanswered >= $3
                 AND NOT EXISTS (SELECT FROM evidence WHERE (tenant_id, subject_id, topic) = ($1, $2, 'use')
                                     AND worked_at > next_try_at)""",
            *(connection.tenant.id, connection.id, _MOST_UNHEARD),
        )
    )


async def wait_turn(db: Sql, connection: Connection, now: datetime) -> None:
    """As `admit`, for a job."""
    if wait := await admit(db, connection, now):
        raise Later(now + wait)


async def wait_to_send(db: Sql, connection: Connection, now: datetime) -> None:
    """As `wait_turn`, for a payout."""
    if (_has_initiator(connection) or _has_pin(connection)) and (wait := await _take_turn(db, connection, now)):
        raise Later(now + wait)


async def payout_accepted(db: Sql, connection: Connection, now: datetime) -> None:
    if _has_pin(connection):
        await _prove(db, connection, now)


async def observe(db: Database, connection: Connection, notice: Notice, now: datetime) -> None:
    """Records what a call's result shows about the password that it sent."""
    if not _has_initiator(connection):
        return
    says = notice.says
    failure = says.last_try if isinstance(says, Pending) else says
    if isinstance(failure, Failure) and failure.halts:
        await halt(db, connection, failure, now)
    elif _proves_password(notice):
        await _prove(db, connection, now)


async def _prove(db: Sql, connection: Connection, now: datetime) -> None:
    await db.execute(
        "UPDATE operators SET proven_until = $3, unanswered = 0 WHERE tenant_id = $1 AND connection_id = $2",
        *(connection.tenant.id, connection.id, now + _PROOF_LASTS),
    )


def _proves_password(notice: Notice) -> bool:
    """A time-out or an overload may have stopped the call before its password was looked at."""
    if isinstance(notice.says, Failure):
        return notice.says.kind in ("decline", "config")
    return isinstance(notice.says, Movement | Paid | Balance) or notice.says == Pending()


async def halt(db: Database, connection: Connection, failure: Failure, now: datetime) -> None:
    async with db.transaction() as tx:
        # No row means that the credentials have changed since the call that this answers.
        if await tx.fetchval(
            """UPDATE operators SET refused = $3 WHERE tenant_id = $1 AND connection_id = $2 AND refused IS NULL
               RETURNING true""",
            *(connection.tenant.id, connection.id, failure.as_json()),
        ):
            data = {"id": connection.id, "name": connection.name, "failure": failure.as_json()}
            await publish(tx, [Event(connection.tenant.id, "connection.sends_halted", connection.id, data, now)])


async def forget(tx: Sql, tenant_id: str, connection_id: str) -> None:
    await tx.execute("DELETE FROM operators WHERE tenant_id = $1 AND connection_id = $2", tenant_id, connection_id)
