"""All simulators on one loopback port, each under its provider's name."""

import socket
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from dataclasses import dataclass
from datetime import datetime
from functools import cache
from typing import cast

import aiohttp
from aiohttp import web

from risiti.common.clock import Clock
from risiti.testing.sandbox import pages, strangers
from risiti.testing.sandbox.airtel import Airtel
from risiti.testing.sandbox.bank import Bank
from risiti.testing.sandbox.controls import controls
from risiti.testing.sandbox.flutterwave import Flutterwave
from risiti.testing.sandbox.kopokopo import KopoKopo
from risiti.testing.sandbox.monnify import Monnify
from risiti.testing.sandbox.mpesa import Mpesa
from risiti.testing.sandbox.mtn import Mtn
from risiti.testing.sandbox.network import Network
from risiti.testing.sandbox.pawapay import PawaPay
from risiti.testing.sandbox.paystack import Paystack
from risiti.testing.sandbox.shop import Shop
from risiti.testing.sandbox.simulator import Handler, Simulator
from risiti.testing.sandbox.sms import SmsGateways
from risiti.testing.sandbox.tuma import Tuma

SIMULATORS: tuple[type[Simulator], ...] = (
    Mpesa,
    Paystack,
    Flutterwave,
    Monnify,
    KopoKopo,
    Tuma,
    Mtn,
    PawaPay,
    Airtel,
    Bank,
)


@dataclass(frozen=True, slots=True)
class Sandbox:
    url: str
    simulators: dict[str, Simulator]
    shop: Shop
    sms: SmsGateways

    @property
    def bank(self) -> Bank:
        return cast(Bank, self.simulators["bank"])

    async def until_idle(self) -> None:
        for simulator in self.simulators.values():
            await simulator.until_idle()

    def due_at(self) -> datetime | None:
        """When a simulator next has something to do."""
        return min(filter(None, (each.tasks.due_at() for each in self.simulators.values())), default=None)


@asynccontextmanager
async def open_sandbox(
    listener: socket.socket | None = None,
    clock: Clock | None = None,
    seed: int | None = None,
    network: Network | None = None,
) -> AsyncIterator[Sandbox]:
    listener = listener or socket.create_server(("127.0.0.1", 0))
    url = f"http://127.0.0.1:{listener.getsockname()[1]}"
    connector = aiohttp.TCPConnector(limit=64, keepalive_timeout=2)
    async with aiohttp.ClientSession(connector=connector, timeout=aiohttp.ClientTimeout(sock_read=30)) as http:
        simulators = {
            kind.provider: kind(f"{url}/{kind.provider}", http, clock or Clock(), seed) for kind in SIMULATORS
        }
        sandbox = Sandbox(url, simulators, Shop(f"{url}/shop"), SmsGateways(f"{url}/sms", clock or Clock()))
        runner = web.AppRunner(_app(sandbox, network), access_log=None, shutdown_timeout=0.5)
        await runner.setup()
        try:
            await web.SockSite(runner, listener, backlog=1024).start()
            yield sandbox
        finally:
            for simulator in simulators.values():
                simulator.close()
            await runner.cleanup()


def _app(sandbox: Sandbox, network: Network | None) -> web.Application:
    async def phone(_: web.Request) -> web.Response:
        return pages.phone(sandbox.simulators.values())

    app = web.Application(middlewares=[_no_strangers])
    app.router.add_get("/phone", phone)
    app.router.add_post("/shop", sandbox.shop.receive)
    app.add_subapp("/sms", sandbox.sms.app())
    if network:
        app.add_subapp("/network", network.app())
    for name, simulator in sandbox.simulators.items():
        app.router.add_route("*", f"/{name}/{{rest:.*}}", _provider(simulator, sandbox.bank))
    return app


@web.middleware
async def _no_strangers(request: web.Request, handler: Handler) -> web.StreamResponse:
    is_control = "/_/" in request.path or request.path.startswith(("/phone", "/network/"))
    if is_control and (objection := strangers.objection(request.headers)):
        raise web.HTTPForbidden(text=objection)
    return await handler(request)


def _provider(simulator: Simulator, bank: Bank) -> Handler:
    @cache
    def router() -> web.UrlDispatcher:
        """Built at the first request, since a test opens a whole sandbox and calls one or two providers."""
        routes = web.UrlDispatcher()
        for route in (*controls(simulator, bank), *simulator.routes()):
            web.route(route.method, f"/{simulator.provider}{route.path}", route.handler, **route.kwargs).register(
                routes
            )
        return routes

    async def answer(request: web.Request) -> web.StreamResponse:
        if simulator.plan.request == "outage" and "/_/" not in request.path:
            return web.Response(status=503, text="<html>Service Unavailable</html>", content_type="text/html")
        match = await router().resolve(request)
        request.match_info.update(match)
        try:
            return await match.handler(request)
        except (ValueError, KeyError) as error:
            return web.json_response({"message": f"Bad request: {error}"}, status=400)
        except NotImplementedError:
            return web.json_response({"message": f"The {simulator.provider} simulator cannot do that."}, status=501)

    return answer
