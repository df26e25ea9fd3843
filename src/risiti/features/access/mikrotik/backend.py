"""The backend for a tenant's MikroTik routers. Their logins are written router by router, in `writing.py`."""

import asyncio
from collections.abc import Collection, Mapping, Sequence

from risiti.engine import Engine
from risiti.errors import BadGateway, Invalid
from risiti.features.access.actual import Change, Survey, Wanted
from risiti.features.access.backend import BeforeSending, IsWanted
from risiti.features.access.health import Unreachable
from risiti.features.access.mikrotik import ppp, routers, store, surveying
from risiti.features.access.mikrotik.api import Trap
from risiti.features.access.model import Answer, Entitlement, Router, Session
from risiti.infra.db import Row
from risiti.outbox import Retry


class Mikrotik:
    def __init__(self, engine: Engine, tenant_id: str, enabled: Sequence[Row]) -> None:
        self._engine, self._tenant_id, self._routers = engine, tenant_id, {row["id"]: row for row in enabled}

    async def router(self, id: str) -> Router | None:
        return Router(id, self._routers[id]["name"], updates_sessions=False) if id in self._routers else None

    async def set_password(self, login: str, password: str, router_id: str | None = None) -> None:
        """On each router that has the secret. It is created on `router_id`, or on the tenant's only router."""
        if router_id and router_id not in self._routers:
            raise Invalid("router", "is not one of the enabled MikroTik routers.")
        home = next(iter(self._routers)) if len(self._routers) == 1 else router_id
        seen = await store.seen(self._engine.db, self._tenant_id, login)

        async def set_on(row: Row) -> bool:
            try:
                async with routers.opened(self._engine, row) as router:
                    if secret := await ppp.secret(router, login):
                        await ppp.set_password(router, secret, password)
                    elif row["id"] == home:
                        secret = await ppp.add_secret(router, login, password)
                    return secret is not None
            except Trap as trap:
                raise BadGateway(f"{row['name']} refused the password: {trap}.", code="router-refused") from None
            except Unreachable:
                if row["id"] == home or row["id"] not in seen or seen[row["id"]].is_there:
                    raise
                return False

        results = await asyncio.gather(*map(set_on, self._routers.values()), return_exceptions=True)
        for result in results:
            if isinstance(result, BaseException):
                raise result
        if not any(results):
            raise Invalid("router", f"is needed, since no router has a secret for {login} yet.")

    async def find_session(self, login: str, key: int | str) -> Session | None:
        row = self._routers[ppp.router_of(key)]
        try:
            async with routers.opened(self._engine, row) as router:
                return next((each for each in await ppp.sessions(router, row["id"], login) if each.key == key), None)
        except Trap as trap:
            raise Retry(f"{row['name']} does not list its sessions: {trap}.") from None

    async def end_session(self, router_id: str, login: str, session: Session, before_sending: BeforeSending) -> Answer:
        try:
            async with routers.opened(self._engine, self._routers[router_id]) as router:
                # It is removed by an id that the router may have given to another since it was read.
                if session not in await ppp.sessions(router, router_id, login):
                    return Answer("no_session")
                await before_sending()
                return Answer("done" if await ppp.end(router, session) else "no_session")
        except Trap as trap:
            return Answer("try_again", str(trap))

    async def update_session(
        self, router_id: str, login: str, session: Session, entitlement: Entitlement, before_sending: BeforeSending
    ) -> Answer:
        return Answer("refused", "RouterOS cannot change an open PPP session")

    async def survey(self, logins: Collection[str]) -> Survey:
        return await surveying.survey(self._engine, self._tenant_id, [*self._routers.values()], logins)

    async def plan_repair(self, wanted: Mapping[str, Wanted]) -> list[Change]:
        return await surveying.plan_repair(self._engine, self._tenant_id, [*self._routers.values()], wanted)

    async def apply(self, changes: Sequence[Change], is_wanted: IsWanted | None = None) -> set[str]:
        return await surveying.apply(self._engine, self._tenant_id, self._routers, changes, is_wanted)
