"""CoA and Disconnect requests: how any FreeRADIUS backend reaches an open session, whatever its database."""

from collections.abc import Sequence
from ipaddress import IPv4Address

from risiti.engine import Engine
from risiti.features.access import routers
from risiti.features.access.backend import BeforeSending
from risiti.features.access.health import watching
from risiti.features.access.model import Answer, Entitlement, Router, Session
from risiti.features.access.radius import packets, sender
from risiti.features.access.radius.packets import Attribute, Reply, Request, attribute
from risiti.infra.db import Row
from risiti.outbox import GiveUp
from risiti.tenants import tenants

_LONGEST_TIMEOUT = 2**31 - 1
# Values of Error-Cause, from RFC 5176.
_NO_SUCH_SESSION = 503
_TEMPORARY = {502, 505, 506}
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


class CoaSessions:
    """The part of `Backend` that talks to routers."""

    def __init__(self, engine: Engine, tenant_id: str) -> None:
        self._engine, self._tenant_id = engine, tenant_id

    async def router(self, id: str) -> Router | None:
        return await routers.in_use(self._engine.db, self._tenant_id, id)

    async def end_session(self, router_id: str, login: str, session: Session, before_sending: BeforeSending) -> Answer:
        return await self._ask(router_id, Request.DISCONNECT, _selectors(login, session), before_sending)

    async def update_session(
        self, router_id: str, login: str, session: Session, entitlement: Entitlement, before_sending: BeforeSending
    ) -> Answer:
        attributes = _selectors(login, session)
        if entitlement.rate_limit:
            attributes.append(packets.rate_limit(entitlement.rate_limit))
        if entitlement.expiration:
            seconds = int((entitlement.expiration - self._engine.clock.now()).total_seconds())
            attributes.append(attribute(Attribute.SESSION_TIMEOUT, min(max(seconds, 1), _LONGEST_TIMEOUT)))
        return await self._ask(router_id, Request.COA, attributes, before_sending)

    async def _ask(
        self, router_id: str, code: Request, attributes: Sequence[bytes], before_sending: BeforeSending
    ) -> Answer:
        router = await routers.row_of(self._engine.db, self._tenant_id, router_id)
        return _answer(await ask(self._engine, router, code, attributes, before_sending))


async def ask(
    engine: Engine, router: Row, code: Request, attributes: Sequence[bytes], before_sending: BeforeSending | None = None
) -> Reply:
    allowed = (await tenants.get(engine.db, router["tenant_id"])).may_reach(engine.settings)
    secret = engine.vault.unseal(router["sealed"], router["id"])
    async with watching(engine, routers.RouterView, router):
        target = sender.Target(router["address"], router["port"], secret, allowed)
        return await sender.send(target, code, attributes, before_sending)


def _selectors(login: str, session: Session) -> list[bytes]:
    """The attributes that pick the session. By name alone, a repeated Disconnect would end the one that replaced it."""
    if not 0 < len(session.id.encode()) <= 253:
        raise GiveUp(f"radacct has no usable session id for {login}.")
    selectors = [
        attribute(Attribute.USER_NAME, session.login or login),
        attribute(Attribute.ACCT_SESSION_ID, session.id),
    ]
    if isinstance(session.address, IPv4Address) and not session.address.is_unspecified:
        selectors.append(attribute(Attribute.FRAMED_IP_ADDRESS, session.address))
    return selectors


def _answer(reply: Reply) -> Answer:
    cause = reply.error_cause
    if reply.acknowledged:
        return Answer("done")
    if cause == _NO_SUCH_SESSION:
        return Answer("no_session")
    why = f"{_CAUSES.get(cause, 'an unknown cause')} (Error-Cause {cause})" if cause else "it gave no cause"
    return Answer("try_again" if cause in _TEMPORARY else "refused", why)
