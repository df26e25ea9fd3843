"""Paystack's customers and their dedicated accounts. A closed account's number goes to the next customer who asks."""

import secrets
from collections.abc import Callable

from aiohttp import web

from risiti.testing.sandbox import banks
from risiti.testing.sandbox.paystack import views
from risiti.testing.sandbox.paystack.envelope import (
    INTEGRATION,
    Row,
    domain,
    email_in,
    error,
    key_of,
    ok,
    one_of,
    page_of,
    require,
    time,
    without,
)
from risiti.testing.sandbox.people import is_identity
from risiti.testing.sandbox.simulator import Simulator
from risiti.testing.sandbox.virtual_accounts import VirtualAccount

_DETAILS = ("first_name", "last_name", "phone")
_INTEGRATION = {"id": 1, "customer_code": "CUS_integration", "email": "merchant@example.com"} | dict.fromkeys(_DETAILS)
_INTEGRATION |= {"metadata": None, "risk_action": "default"}
_NOTHING_SAVED: Row = {"transactions": [], "subscriptions": [], "authorizations": []}


class DedicatedAccounts:
    def __init__(self, simulator: Simulator, notify: Callable[[str, str, Row], None]) -> None:
        self._simulator, self._accounts, self._notify = simulator, simulator.virtual_accounts, notify
        self._customers: dict[tuple[str, str], Row] = {}
        """By key, and by each of address, code and id."""
        self._opened_at: dict[str, str] = {}
        """By the account's id."""
        self.needs_identity = False
        """As for a business in betting or finance."""

    def routes(self) -> list[web.RouteDef]:
        return [
            web.post("/customer", self._add_customer),
            web.get("/customer", self._list_customers),
            web.get("/customer/{name}", self._get_customer),
            web.put("/customer/{name}", self._change_customer),
            web.post("/customer/{name}/identification", self._identify),
            web.post("/dedicated_account", self._open),
            web.get("/dedicated_account", self._list),
            web.get("/dedicated_account/{id:[0-9]+}", self._fetch),
            web.delete("/dedicated_account/{id}", self._close),
        ]

    def customer(self, key: str, email: str, **details: str | None) -> Row:
        """One that exists is left as it is."""
        if (key, email.lower()) not in self._customers:
            code = f"CUS_{secrets.token_hex(7)}"
            customer = {"id": len(self._customers) + 2, "customer_code": code, "email": email.lower()}
            customer |= {"identified": False, **dict.fromkeys(_DETAILS), **details}
            customer |= {"integration": INTEGRATION, "domain": domain(key), "risk_action": "default"}
            customer |= {"metadata": None, "identifications": None, "createdAt": self._now(), "updatedAt": self._now()}
            self._customers[key, email.lower()] = self._customers[key, code.lower()] = customer
            self._customers[key, str(customer["id"])] = customer
        return self._customers[key, email.lower()]

    def holder_of(self, key: str, number: str) -> Row | None:
        """None for a number that was not given out here."""
        held = [each for each in self._accounts.of(key) if each.number == number]
        return self._holder(held[-1]) if held else None

    def _now(self) -> str:
        return time(self._simulator.clock.now())

    def _holder(self, account: VirtualAccount) -> Row:
        return self._known(account.account, account.reference) if account.is_open else _INTEGRATION

    def _known(self, key: str, name: str) -> Row:
        if (customer := self._customers.get((key, name.lower()))) is None:
            raise error(404, "Customer not found", "customer_not_found")
        return customer

    async def _add_customer(self, request: web.Request) -> web.Response:
        key, body = key_of(request), await request.json()
        customer = self.customer(key, email_in(body), **{name: body.get(name) for name in _DETAILS})
        return ok("Customer created", customer | _NOTHING_SAVED)

    async def _list_customers(self, request: web.Request) -> web.Response:
        key = key_of(request)
        rows = (row for name, row in self._customers.items() if name == (key, row["email"]))
        return page_of(request, (without(row, "identified", "identifications") for row in rows))

    async def _get_customer(self, request: web.Request) -> web.Response:
        key = key_of(request)
        customer = self._known(key, request.match_info["name"])
        held = [without(row, "customer") for row in self._rows(key) if row["customer"]["id"] == customer["id"]]
        shown = customer | _NOTHING_SAVED | {"dedicated_account": held[0] if held else None, "dedicated_accounts": held}
        shown |= {"created_at": customer["createdAt"], "updated_at": customer["updatedAt"]}
        return ok("Customer retrieved", shown | {"total_transactions": 0, "total_transaction_value": []})

    async def _change_customer(self, request: web.Request) -> web.Response:
        customer, body = self._known(key_of(request), request.match_info["name"]), await request.json()
        customer.update({name: body[name] for name in _DETAILS if name in body})
        return ok("Customer updated", customer)

    async def _identify(self, request: web.Request) -> web.Response:
        customer, body = self._known(key_of(request), request.match_info["name"]), await request.json()
        require(body, "country", "type", "bvn", "bank_code", "account_number", "first_name", "last_name")
        if not is_identity(body["bvn"]):
            raise error(400, f"BVN {body['bvn']} could not be resolved")
        if not banks.exists("NG", body["bank_code"], str(body["account_number"])):
            raise error(400, "Account number or bank code is incorrect")
        customer["identified"] = True
        verdict = {"email": customer["email"], "identification": body}
        self._notify(key_of(request), "customeridentification.success", verdict)
        return web.json_response({"status": True, "message": "Customer Identification in progress"}, status=202)

    async def _open(self, request: web.Request) -> web.StreamResponse:
        """A repeat makes a second account, since nothing says that it would not."""
        key, body = key_of(request), await request.json()
        require(body, "customer")
        customer = self._known(key, str(body["customer"]))
        if not (customer["first_name"] and customer["last_name"]):
            raise error(400, "Customer first_name and last_name are required")
        if self.needs_identity and not customer["identified"]:
            raise error(400, "Customer has not been identified")
        latest = {each.number: each for each in self._accounts.of(key)}
        account = self._accounts.open(key, customer["email"], body)
        if freed := next((each for each in latest.values() if not each.is_open), None):
            account.id, account.number = freed.id, freed.number
        return await self._simulator.reply(request, ok("NUBAN successfully created", self._shown(account)))

    async def _list(self, request: web.Request) -> web.Response:
        wanted = request.query.get("customer")
        rows = (row for row in self._rows(key_of(request)) if wanted in (None, str(row["customer"]["id"])))
        return page_of(request, map(views.listed_account, rows))

    async def _fetch(self, request: web.Request) -> web.Response:
        row = one_of(reversed(self._rows(key_of(request))), request, "Dedicated account", "id")
        return ok("Managed account retrieved", views.fetched_account(row))

    async def _close(self, request: web.Request) -> web.StreamResponse:
        held = [each for each in self._accounts.of(key_of(request)) if each.id == request.match_info["id"]]
        if not (held and held[-1].is_open):
            raise error(404, "Dedicated account not found")
        held[-1].is_open = False
        shown = without(self._shown(held[-1]), "customer")
        shown["assignment"] = without(shown["assignment"], "expired", "expired_at")
        return await self._simulator.reply(request, ok("Managed Account Successfully Unassigned", shown))

    def _rows(self, key: str) -> list[Row]:
        return [self._shown(each) for each in self._accounts.of(key)]

    def _shown(self, account: VirtualAccount) -> Row:
        customer, opened_at = self._holder(account), self._opened_at.setdefault(account.id, self._now())
        return {
            "id": int(account.id),
            "account_number": account.number,
            "account_name": f"MERCHANT/{customer['first_name']} {customer['last_name']}".upper(),
            "bank": {"id": 24, "name": "Test Bank", "slug": "test-bank"},
            "currency": "NGN",
            "assigned": account.is_open,
            "active": True,
            "customer": views.payer(customer),
            "metadata": None,
            "created_at": opened_at,
            "updated_at": opened_at,
            "assignment": {
                "integration": INTEGRATION,
                "assignee_id": customer["id"],
                "assignee_type": "Customer" if account.is_open else "Integration",
                "account_type": "PAY-WITH-TRANSFER-RECURRING",
                "assigned_at": opened_at,
                "expired": False,
                "expired_at": None,
            },
        }
