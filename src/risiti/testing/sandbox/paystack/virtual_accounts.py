"""Paystack's customers and their dedicated accounts. A closed account's number goes to the next customer who asks."""

import secrets
from collections.abc import Callable

from aiohttp import web

from risiti.testing.sandbox.paystack.envelope import Row, error, key_of, ok
from risiti.testing.sandbox.simulator import Simulator
from risiti.testing.sandbox.virtual_accounts import REFUSED_IDENTITY, VirtualAccount

_DETAILS = ("first_name", "last_name", "phone")
_INTEGRATION = {"id": 1, "customer_code": "CUS_integration", "email": "merchant@example.com"} | dict.fromkeys(_DETAILS)


class DedicatedAccounts:
    def __init__(self, simulator: Simulator, notify: Callable[[str, str, Row], None]) -> None:
        self._simulator, self._accounts, self._notify = simulator, simulator.virtual_accounts, notify
        self._customers: dict[tuple[str, str], Row] = {}
        """By key, and by both address and code."""
        self.needs_identity = False
        """As for a business in betting or finance."""

    def routes(self) -> list[web.RouteDef]:
        return [
            web.post("/customer", self._add_customer),
            web.get("/customer/{name}", self._get_customer),
            web.put("/customer/{name}", self._change_customer),
            web.post("/customer/{name}/identification", self._identify),
            web.post("/dedicated_account", self._open),
            web.get("/dedicated_account", self._list),
            web.delete("/dedicated_account/{id}", self._close),
        ]

    def customer(self, key: str, email: str, **details: str | None) -> Row:
        """One that exists is left as it is."""
        if (key, email.lower()) not in self._customers:
            code = f"CUS_{secrets.token_hex(7)}"
            customer = {"id": len(self._customers) + 2, "customer_code": code, "email": email.lower()}
            customer |= {"identified": False, **dict.fromkeys(_DETAILS), **details}
            self._customers[key, email.lower()] = self._customers[key, code.lower()] = customer
        return self._customers[key, email.lower()]

    def holder_of(self, key: str, number: str) -> Row | None:
        """None for a number that was not given out here."""
        held = [each for each in self._accounts.of(key) if each.number == number]
        return self._holder(held[-1]) if held else None

    def _holder(self, account: VirtualAccount) -> Row:
        return self._known(account.account, account.reference) if account.is_open else _INTEGRATION

    def _known(self, key: str, name: str) -> Row:
        if (customer := self._customers.get((key, name.lower()))) is None:
            raise error(404, "Customer not found", "customer_not_found")
        return customer

    async def _add_customer(self, request: web.Request) -> web.Response:
        key, body = key_of(request), await request.json()
        if "@" not in str(body.get("email")):
            raise error(400, "Invalid email", "missing_params")
        return ok("Customer created", self.customer(key, body["email"], **{name: body.get(name) for name in _DETAILS}))

    async def _get_customer(self, request: web.Request) -> web.Response:
        return ok("Customer retrieved", self._known(key_of(request), request.match_info["name"]))

    async def _change_customer(self, request: web.Request) -> web.Response:
        customer, body = self._known(key_of(request), request.match_info["name"]), await request.json()
        customer.update({name: body[name] for name in _DETAILS if name in body})
        return ok("Customer updated", customer)

    async def _identify(self, request: web.Request) -> web.Response:
        customer, body = self._known(key_of(request), request.match_info["name"]), await request.json()
        if body.get("bvn") == REFUSED_IDENTITY or not (body.get("bank_code") and body.get("account_number")):
            raise error(400, f"BVN {body.get('bvn')} could not be resolved")
        customer["identified"] = True
        verdict = {"email": customer["email"], "identification": body}
        self._notify(key_of(request), "customeridentification.success", verdict)
        return web.json_response({"status": True, "message": "Customer Identification in progress"}, status=202)

    async def _open(self, request: web.Request) -> web.StreamResponse:
        """A repeat makes a second account, since nothing says that it would not."""
        key, body = key_of(request), await request.json()
        customer = self._known(key, str(body.get("customer")))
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
        rows = map(self._shown, self._accounts.of(key_of(request)))
        wanted = request.query.get("customer")
        return ok("Managed accounts retrieved", [row for row in rows if wanted in (None, str(row["customer"]["id"]))])

    async def _close(self, request: web.Request) -> web.StreamResponse:
        held = [each for each in self._accounts.of(key_of(request)) if each.id == request.match_info["id"]]
        if not (held and held[-1].is_open):
            raise error(404, "Dedicated account not found")
        held[-1].is_open = False
        shown = {name: value for name, value in self._shown(held[-1]).items() if name != "customer"}
        return await self._simulator.reply(request, ok("Managed Account Successfully Unassigned", shown))

    def _shown(self, account: VirtualAccount) -> Row:
        customer = self._holder(account)
        return {
            "id": int(account.id),
            "account_number": account.number,
            "account_name": f"MERCHANT/{customer['first_name']} {customer['last_name']}".upper(),
            "bank": {"name": "Test Bank", "slug": "test-bank"},
            "currency": "NGN",
            "assigned": account.is_open,
            "active": True,
            "customer": {name: value for name, value in customer.items() if name != "identified"},
        }
