"""The second step: tell one open session, by Disconnect or CoA. Each router is a lane."""

from contextlib import suppress
from dataclasses import replace
from ipaddress import IPv4Address
from typing import Literal

from risiti import outbox
from risiti.engine import Engine
from risiti.features.access import databases, packets, routers, stock, written
from risiti.features.access.packets import Attribute, Reply, Request, attribute
from risiti.features.access.stock import Session
from risiti.features.access.wanted import Wanted, wanted_for
from risiti.infra.db import Row
from risiti.outbox import GiveUp, Job, Retry

SESSION_JOB = "radius.session"
Reason = Literal["cut_off", "restored", "speed", "renewed"]

_LONGEST_TIMEOUT = 2**31 - 1
_NO_SUCH_SESSION = 503
_PASSING = {502, 505, 506}
_CAUSES = {
    401: "it does not support an attribute",
    402: "it wants an attribute that was not sent",
    403: "it takes the request to be for another router",
    404: "it finds the request invalid",
    405: "it does not support the service",
    406: "it does not support such requests",
    407: "it does not accept a value",
    501: "its administrator forbids it",
    502: "a proxy cannot route it",
    504: "the session cannot be removed",
    505: "a proxy failed",
    506: "it is out of resources",
    508: "several sessions match",
}


class _Outdated(Exception):
    """The wanted state has changed since the request was made."""


async def tell(engine: Engine, job: Job) -> str:
    note = None
    while note is None:
        with suppress(_Outdated):
            note = await _try(engine, job, job.payload["login"], job.payload["reason"])
    async with engine.db.transaction() as tx:
        now, login = engine.clock.now(), await written.lock(tx, job.tenant_id, job.payload["login"])
        if login and job.id in login.awaited:
            await written.save(tx, replace(login, awaited=[id for id in login.awaited if id != job.id]))
            await written.show_restoring(tx, job.tenant_id, login.subscription_id, now)
        await outbox.finish(tx, job, now, note)
    return note


async def _try(engine: Engine, job: Job, login: str, reason: Reason) -> str:
    wanted = await wanted_for(engine.db, job.tenant_id, login)
    if wanted.may_log_in == (reason == "cut_off"):
        return f"Nothing sent: {login} {'may log in again' if wanted.may_log_in else 'is shut out now'}."
    router = await routers.row_of(engine.db, job.tenant_id, job.lane)
    if not router["enabled"] or not (database := await databases.in_use(engine.db, job.tenant_id)):
        return "Nothing sent: the router or the RADIUS database is disabled."

    async def find_session() -> Session | None:
        async with databases.opened(engine, database) as radius:
            return await stock.session(radius, login, job.payload["row_id"])

    async def still_wanted() -> None:
        latest = await wanted_for(engine.db, job.tenant_id, login)
        # An end that has only moved is within the margin, or has a job of its own.
        if (latest.may_log_in, latest.rate_limit) != (wanted.may_log_in, wanted.rate_limit):
            raise _Outdated

    if not (session := await find_session()):
        return "Nothing sent: the session has ended."
    selectors, reply, sent = _selectors(login, session), None, "Disconnect"
    # A CoA can set a speed, but cannot hand it back to the router's profile.
    if router["method"] == "coa" and reason != "cut_off" and (wanted.rate_limit or reason != "speed"):
        if not (changes := _changes(engine, wanted)):
            return "Nothing sent: the session has no speed or end to be told."
        sent = f"CoA to {wanted.rate_limit}" if wanted.rate_limit else "CoA"
        reply = await routers.ask(engine, router, Request.COA, [*selectors, *changes], still_wanted)
        await still_wanted()  # Or ours may have overtaken a newer one.
        if _is_refusal(reply) and reason != "renewed":
            reply, sent = None, "CoA refused, so Disconnect"
    elif reason == "renewed":
        return "Nothing sent: a renewal is no reason to disconnect."
    reply = reply or await routers.ask(engine, router, Request.DISCONNECT, selectors, still_wanted)
    if reply.error_cause == _NO_SUCH_SESSION and await find_session() not in (session, None):
        raise _Outdated
    return _outcome(f"{sent} for {login}, session {session.id}", router, reply)


def _selectors(login: str, session: Session) -> list[bytes]:
    """By name alone, a repeated Disconnect would end the session that replaced this one."""
    if not 0 < len(session.id.encode()) <= 253:
        raise GiveUp(f"radacct has no usable session id for {login}.")
    selectors = [attribute(Attribute.USER_NAME, login), attribute(Attribute.ACCT_SESSION_ID, session.id)]
    if isinstance(session.address, IPv4Address) and not session.address.is_unspecified:
        selectors.append(attribute(Attribute.FRAMED_IP_ADDRESS, session.address))
    return selectors


def _changes(engine: Engine, wanted: Wanted) -> list[bytes]:
    changes = [packets.rate_limit(wanted.rate_limit)] if wanted.rate_limit else []
    if wanted.expiration:
        seconds = int((wanted.expiration - engine.clock.now()).total_seconds())
        changes.append(attribute(Attribute.SESSION_TIMEOUT, min(max(seconds, 1), _LONGEST_TIMEOUT)))
    return changes


def _is_refusal(reply: Reply) -> bool:
    return not reply.acknowledged and reply.error_cause not in {_NO_SUCH_SESSION, *_PASSING}


def _outcome(request: str, router: Row, reply: Reply) -> str:
    if reply.acknowledged:
        return f"{request}: acknowledged by {router['name']}."
    if reply.error_cause == _NO_SUCH_SESSION:
        return f"{request}: {router['name']} has no such session."
    cause = reply.error_cause
    why = f"{_CAUSES.get(cause, 'an unknown cause')} (Error-Cause {cause})" if cause else "it gave no cause"
    raise (GiveUp if _is_refusal(reply) else Retry)(f"{request}: refused by {router['name']}: {why}.")
