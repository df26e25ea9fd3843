"""Each simulator's own routes, under `/<provider>/_/`: set its plan, act as a payer, read its record."""

from typing import Any, Literal

from aiohttp import web
from pydantic import BaseModel, Field
from pydantic_core import to_json

from risiti.testing.sandbox import forms, pages
from risiti.testing.sandbox.bank import Bank
from risiti.testing.sandbox.mpesa.simulator import Mpesa
from risiti.testing.sandbox.plan import Plan
from risiti.testing.sandbox.settlements import Destination
from risiti.testing.sandbox.simulator import Charge, Simulator


class _Dashboard(BaseModel):
    credentials: dict[str, Any]
    webhook_url: str


class _Deposit(BaseModel, extra="forbid"):
    account: str
    amount_minor: int = Field(gt=0)
    reference: str = ""
    payer: str | None = None


class _PayoutEnd(BaseModel, extra="forbid"):
    status: Literal["paid", "failed", "returned"]
    code: str | None = None


class _BankAccount(BaseModel, extra="forbid"):
    account: str
    bank_account: str


class _Settle(BaseModel, extra="forbid"):
    account: str
    currency: str | None = None
    to: Destination = "bank"
    leave_out: list[str] = []
    short_by: list[str] = []
    withhold: bool = False


class _TopUp(BaseModel, extra="forbid"):
    account: str
    amount_minor: int = Field(gt=0)
    currency: str | None = None


def controls(simulator: Simulator, bank: Bank) -> list[web.RouteDef]:
    return [*_payment_controls(simulator), *_own_money_controls(simulator, bank)]


def _own_money_controls(simulator: Simulator, bank: Bank) -> list[web.RouteDef]:
    async def balance(request: web.Request) -> web.Response:
        return _json(simulator.balance(request.query["account"]))

    async def statement(request: web.Request) -> web.Response:
        account, of = request.query["account"], request.query.get("of")
        if of is None:
            return web.Response(body=simulator.statement(account), content_type="text/csv")
        if of != "working" or not isinstance(simulator, Mpesa):
            raise web.HTTPBadRequest(text="`of` can only be `working`, and only for M-Pesa.")
        return web.Response(body=simulator.statements(account)[-1], content_type="text/csv")

    async def settle_to(request: web.Request) -> web.Response:
        form = await forms.read(_BankAccount, request)
        if form.bank_account not in bank.accounts:
            raise web.HTTPNotFound(text="The simulated bank has no such account.")
        simulator.settle_to(form.account, bank, form.bank_account)
        return _json(form)

    async def settle(request: web.Request) -> web.Response:
        return _json(simulator.settle(**(await forms.read(_Settle, request)).model_dump()))

    async def settlements(_: web.Request) -> web.Response:
        return _json(simulator.settlements)

    async def release(request: web.Request) -> web.Response:
        settlement = next((each for each in simulator.settlements if each.id == request.match_info["id"]), None)
        if settlement is None:
            raise web.HTTPNotFound(text="There is no such settlement.")
        simulator.release(settlement)
        return _json(settlement)

    async def top_up(request: web.Request) -> web.Response:
        return _json(simulator.top_up(**(await forms.read(_TopUp, request)).model_dump()))

    return [
        web.get("/_/balance", balance),
        web.get("/_/statement", statement),
        web.post("/_/bank-account", settle_to),
        web.post("/_/settle", settle),
        web.get("/_/settlements", settlements),
        web.post("/_/settlements/{id}/release", release),
        web.post("/_/top-up", top_up),
    ]


def _payment_controls(simulator: Simulator) -> list[web.RouteDef]:
    def charge_in(request: web.Request) -> Charge:
        if (charge := simulator.charges.get(request.match_info["id"])) is None:
            raise web.HTTPNotFound(text="There is no such charge.")
        return charge

    def vet_codes(**codes: str | None) -> None:
        for name, code in codes.items():
            try:
                if code:
                    simulator.vet_failure_code(code)
            except ValueError as error:
                raise ValueError(f"{name}: {error}") from None

    async def set_plan(request: web.Request) -> web.Response:
        plan = await forms.read(Plan, request)
        vet_codes(decline_code=plan.decline_code, payout_code=plan.payout_code)
        simulator.plan = plan
        return _json(simulator.plan)

    async def new_credentials(_: web.Request) -> web.Response:
        credentials = simulator.new_credentials()
        return _json({"credentials": credentials, "account": simulator.account_of(credentials)})

    async def set_webhook_url(request: web.Request) -> web.Response:
        form = await forms.read(_Dashboard, request)
        simulator.set_webhook_url(form.credentials, form.webhook_url)
        return _json({"account": simulator.account_of(form.credentials)})

    async def deposit(request: web.Request) -> web.Response:
        return _json(await simulator.deposit(**(await forms.read(_Deposit, request)).model_dump()))

    async def approve(request: web.Request) -> web.Response:
        simulator.approve(charge_in(request))
        return _json(charge_in(request))

    async def decline(request: web.Request) -> web.Response:
        vet_codes(code=request.query.get("code"))
        simulator.decline(charge_in(request), request.query.get("code"))
        return _json(charge_in(request))

    async def click(request: web.Request) -> web.Response:
        clicked = charge_in(request)
        {"pay": simulator.approve, "decline": simulator.decline}[str((await request.post())["payer"])](clicked)
        raise web.HTTPSeeOther(clicked.return_url or "/phone")

    async def charge(request: web.Request) -> web.Response:
        """This is the `checkout_url`, so a browser gets the hosted page."""
        if "text/html" in request.headers.get("Accept", ""):
            return pages.checkout(simulator, charge_in(request))
        return _json(charge_in(request))

    async def charges(_: web.Request) -> web.Response:
        return _json(list(simulator.charges.values()))

    async def money(_: web.Request) -> web.Response:
        return _json(simulator.money)

    async def virtual_accounts(_: web.Request) -> web.Response:
        return _json(simulator.virtual_accounts)

    async def take_back(request: web.Request) -> web.Response:
        number = request.match_info["number"]
        came = (each for each in simulator.money if each.direction == "in" and not each.reverses)
        if (moved := next((each for each in came if each.number == number), None)) is None:
            raise web.HTTPNotFound(text="No money came in under that number.")
        if any(each.reverses == number for each in simulator.money):
            raise web.HTTPConflict(text="Some or all of that money has already gone back.")
        return _json(simulator.take_back(moved))

    async def payouts(_: web.Request) -> web.Response:
        return _json(simulator.payouts)

    async def end_payout(request: web.Request) -> web.Response:
        form = await forms.read(_PayoutEnd, request)
        vet_codes(code=form.code)
        payout = next((each for each in reversed(simulator.payouts) if each.id == request.match_info["id"]), None)
        if payout is None:
            raise web.HTTPNotFound(text="There is no such payout.")
        simulator.end_payout(payout, form.status, form.code)
        if payout.status != form.status:
            raise web.HTTPConflict(text=f"A payout that is {payout.status} cannot become {form.status}.")
        return _json(payout)

    return [
        web.post("/_/plan", set_plan),
        web.post("/_/credentials", new_credentials),
        web.post("/_/webhook", set_webhook_url),
        web.post("/_/deposit", deposit),
        web.get("/_/charges", charges),
        web.get("/_/charges/{id}", charge),
        web.post("/_/charges/{id}", click),
        web.post("/_/charges/{id}/approve", approve),
        web.post("/_/charges/{id}/decline", decline),
        web.get("/_/money", money),
        web.post("/_/money/{number}/take-back", take_back),
        web.get("/_/virtual-accounts", virtual_accounts),
        web.get("/_/payouts", payouts),
        web.post("/_/payouts/{id}", end_payout),
    ]


def _json(value: Any) -> web.Response:
    return web.Response(body=to_json(value), content_type="application/json")
