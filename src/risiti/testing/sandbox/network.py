"""An ISP's network to rehearse on: RADIUS tables with a router, and a MikroTik router without RADIUS.

Its routes, under `/network`, give the body of each set-up call, and play a subscriber who dials in.
"""

from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from dataclasses import dataclass

from aiohttp import web

from risiti.common.clock import Clock
from risiti.testing.sandbox.radius_tables import RadiusTables, open_radius_tables
from risiti.testing.sandbox.router import Router, open_router
from risiti.testing.sandbox.routeros import RouterOs, open_routeros

_GARDEN_LIST = "risiti-unpaid"


@dataclass(frozen=True, slots=True)
class Network:
    tables: RadiusTables
    router: Router
    mikrotik: RouterOs

    def app(self) -> web.Application:
        forms = {
            "radius_database": self.tables.form,
            "router": self.router.form | {"name": "Tower"},
            "mikrotik_router": self.mikrotik.form | {"name": "Tower"},
        }

        async def form(request: web.Request) -> web.Response:
            return web.json_response(forms[request.match_info["part"]])

        app = web.Application()
        app.router.add_get("/{part:radius_database|router|mikrotik_router}", form)
        app.router.add_post("/{part:router|mikrotik_router}/dial", self._dial)
        app.router.add_post("/mikrotik_router/import", self._import)
        app.router.add_get("/sessions", self._sessions)
        return app

    async def _dial(self, request: web.Request) -> web.Response:
        typed, is_radius = await request.post(), request.match_info["part"] == "router"
        if typed.keys() != {"login", "password"} or "\0" in str(typed["login"]):
            raise web.HTTPBadRequest(text="Send the form fields login and password.")
        login, password = str(typed["login"]), str(typed["password"])
        given = (
            await radius_login(self.tables, login, password) if is_radius else self.mikrotik.next_login(login, password)
        )
        if given is None:
            return web.json_response({"accepted": False})
        await (self.router if is_radius else self.mikrotik).connect(login)
        is_walled = _GARDEN_LIST in given.get("address-list", "").split(",")
        return web.json_response({"accepted": True, "speed": given.get("rate-limit"), "walled_garden": is_walled})

    async def _import(self, request: web.Request) -> web.Response:
        try:
            self.mikrotik.load((await request.read()).decode("utf-8-sig"))
        except ValueError as error:
            raise web.HTTPBadRequest(text=f"Send what /ppp export wrote. {error}") from None
        return web.json_response({"secrets": len(self.mikrotik.menus["/ppp/secret"])})

    async def _sessions(self, _: web.Request) -> web.Response:
        by_radius = [session["User-Name"] for session in self.router.sessions]
        return web.json_response(
            {"router": by_radius, "mikrotik_router": [it["name"] for it in self.mikrotik.sessions]}
        )


async def radius_login(tables: RadiusTables, login: str, password: str) -> dict[str, str] | None:
    """What the login's own rows give, named as in a PPP profile. None if it is refused. Groups are not read."""
    rows = await tables.attributes(login)
    expiration = rows.get("Expiration")
    is_over = expiration is not None and not (
        expiration.isdecimal() and int(expiration) > tables.clock.now().timestamp()
    )
    if is_over or rows.get("Cleartext-Password") != password:
        return None
    names = {"Mikrotik-Rate-Limit": "rate-limit", "Mikrotik-Address-List": "address-list"}
    return {name: rows[attribute] for attribute, name in names.items() if attribute in rows}


@asynccontextmanager
async def open_network(cluster_url: str, clock: Clock) -> AsyncIterator[Network]:
    """None of it is connected to a tenant, since that is part of the rehearsal."""
    async with (
        open_radius_tables(cluster_url, clock) as tables,
        open_router(tables) as router,
        open_routeros() as mikrotik,
    ):
        yield Network(tables, router, mikrotik)
