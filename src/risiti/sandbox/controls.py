"""Each simulator's own routes, under `/<provider>/_/`: set its plan, act as a payer, read its record."""

from typing import Any

from aiohttp import web
from pydantic import BaseModel, Field
from pydantic_core import to_json

from risiti.sandbox.plan import Plan
from risiti.sandbox.simulator import Charge, Simulator


class _Dashboard(BaseModel):
    credentials: dict[str, Any]
    webhook_url: str


class _Deposit(BaseModel):
    account: str
    amount_minor: int = Field(gt=0)
    reference: str = ""
    payer: str | None = None


def controls(simulator: Simulator) -> list[web.RouteDef]:
    def charge_in(request: web.Request) -> Charge:
        if (charge := simulator.charges.get(request.match_info["id"])) is None:
            raise web.HTTPNotFound(text="There is no such charge.")
        return charge

    async def set_plan(request: web.Request) -> web.Response:
        simulator.plan = Plan.model_validate_json(await request.read() or b"{}")
        return _json(simulator.plan)

    async def set_webhook_url(request: web.Request) -> web.Response:
        form = _Dashboard.model_validate_json(await request.read())
        simulator.set_webhook_url(form.credentials, form.webhook_url)
        return _json({"account": simulator.account_of(form.credentials)})

    async def deposit(request: web.Request) -> web.Response:
        return _json(await simulator.deposit(**_Deposit.model_validate_json(await request.read()).model_dump()))

    async def approve(request: web.Request) -> web.Response:
        simulator.approve(charge_in(request))
        return await charge(request)

    async def decline(request: web.Request) -> web.Response:
        simulator.decline(charge_in(request), request.query.get("code"))
        return await charge(request)

    async def charge(request: web.Request) -> web.Response:
        return _json(charge_in(request))

    async def charges(_: web.Request) -> web.Response:
        return _json(list(simulator.charges.values()))

    async def money(_: web.Request) -> web.Response:
        return _json(simulator.money)

    return [
        web.post("/_/plan", set_plan),
        web.post("/_/webhook", set_webhook_url),
        web.post("/_/deposit", deposit),
        web.get("/_/charges", charges),
        web.get("/_/charges/{id}", charge),
        web.post("/_/charges/{id}/approve", approve),
        web.post("/_/charges/{id}/decline", decline),
        web.get("/_/money", money),
    ]


def _json(value: Any) -> web.Response:
    return web.Response(body=to_json(value), content_type="application/json")
