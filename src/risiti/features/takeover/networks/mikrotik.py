"""Takes over PPP secrets. They hold no leftovers, so most stay as they are until their subscription changes."""

from collections.abc import AsyncIterator, Collection, Mapping, Sequence
from contextlib import asynccontextmanager
from dataclasses import replace
from typing import Any

from risiti import outbox
from risiti.engine import Engine
from risiti.features.access import kept, recording, store
from risiti.features.access.health import Unreachable
from risiti.features.access.mikrotik import ppp, routers
from risiti.features.access.mikrotik.api import Connection, Trap
from risiti.features.access.mikrotik.rules import Secret
from risiti.features.takeover.model import Found
from risiti.features.takeover.store import TakenLogin
from risiti.infra.db import Row


class Routers:
    def __init__(self, engine: Engine, tenant_id: str, enabled: Sequence[Row]) -> None:
        self._engine, self._tenant_id, self._routers = engine, tenant_id, enabled
        self.router_names: Mapping[str, str] = {
            row[column].lower(): row["name"] for row in enabled for column in ("address", "name")
        }

    @asynccontextmanager
    async def _opened(self, row: Row) -> AsyncIterator[Connection]:
        try:
            async with routers.opened(self._engine, row) as router:
                yield router
        except Trap as trap:
            raise Unreachable(f"{row['name']} refused a request: {trap}.") from None

    async def _secrets(self, logins: Collection[str]) -> dict[str, dict[str, Secret]]:
        """By login, then by router."""
        found: dict[str, dict[str, Secret]] = {login: {} for login in logins}
        for row in self._routers:
            async with self._opened(row) as router:
                for login, secret in (await ppp.all_secrets(router)).items():
                    found.get(login, {})[row["id"]] = secret
        return found

    async def look(self, logins: Collection[str]) -> dict[str, Found]:
        every = await self._secrets(logins)
        return {login.lower(): Found(login, _is_enabled(its)) for login, its in every.items() if its}

    async def snapshot(self, logins: Collection[str]) -> dict[str, Any]:
        addresses = {}
        for row in self._routers:
            async with self._opened(row) as router:
                addresses[row["id"]] = await ppp.addresses(router)
        return {
            login: {
                row["id"]: secret and [secret.is_disabled, secret.profile, addresses[row["id"]].get(login)]
                for row in self._routers
                for secret in [its.get(row["id"])]
            }
            for login, its in (await self._secrets(logins)).items()
        }

    async def write(self, logins: Sequence[TakenLogin], first: Mapping[str, Any]) -> None:
        db, tenant_id, now = self._engine.db, self._tenant_id, self._engine.clock.now()
        entitled = await store.entitlements(db, tenant_id, [each.login for each in logins])
        secrets = await self._secrets(entitled)
        # PHPNuxBill takes the fixed address off a secret that it parks.
        parked = await kept.read(self._engine, tenant_id, [each.login for each in logins if each.waits == "unpaid"])
        for row in self._routers:
            if fixed := [login for login, it in parked.items() if it.address and row["id"] in secrets.get(login, {})]:
                async with self._opened(row) as router:
                    for login in fixed:
                        await ppp.set_address(router, secrets[login][row["id"]], parked[login].address)
                        for session in await ppp.sessions(router, row["id"], login):
                            await ppp.end(router, session)
        differing = [
            it for login, it in entitled.items() if it.may_log_in != _is_enabled(secrets[login]) or it.in_garden
        ]
        await outbox.enqueue(
            db, [recording.login_job(tenant_id, str(it.subscription_id), now, now) for it in differing]
        )

    async def put_back(self, first: Mapping[str, Any]) -> None:
        for row in self._routers:
            async with self._opened(row) as router:
                secrets, addresses = await ppp.all_secrets(router), await ppp.addresses(router)
                for login in (each for each in first if each in secrets and row["id"] in first[each]):
                    if (was := first[login][row["id"]]) is None:
                        await ppp.remove_secret(router, secrets[login])
                        continue
                    is_disabled, profile, address = was
                    if (old := replace(secrets[login], is_disabled=is_disabled, profile=profile)) != secrets[login]:
                        await ppp.save_secret(router, secrets[login], old)
                    if addresses.get(login) != address:
                        await ppp.set_address(router, old, address)


def _is_enabled(secrets: Mapping[str, Secret]) -> bool:
    return any(not each.is_disabled for each in secrets.values())
