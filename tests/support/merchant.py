"""A tenant's developer, who has only the HTTP API, and the providers who call back."""

import json
import secrets
from dataclasses import dataclass
from typing import Any

from yarl import URL

from tests.support import bodies, contract
from tests.support.helpers import eventually

_FRESH = object()


@dataclass
class Reply:
    status: int
    headers: Any
    body: bytes

    @property
    def json(self):
        return json.loads(self.body)


async def send(http, method, url, **options):
    async with http.request(method, url, allow_redirects=False, **options) as response:
        return Reply(response.status, response.headers, await response.read())


class Merchant:
    def __init__(self, world, tenant, api_key, url):
        self.world, self.tenant, self.api_key, self.url = world, tenant, api_key, url

    def via(self, url):
        """The same merchant, calling another server process."""
        return Merchant(self.world, self.tenant, self.api_key, url)

    async def request(self, method, path, body=None, *, key=_FRESH, headers=None, **options):
        sent = {"Authorization": f"Bearer {self.api_key}", **(headers or {})}
        if method == "POST" and key is not None:
            sent["Idempotency-Key"] = secrets.token_hex(8) if key is _FRESH else key
        reply = await send(self.world.http, method, self.url + path, json=body, headers=sent, **options)
        if reply.body and reply.headers.get("Content-Type") == "application/problem+json":
            assert contract.misfits("Problem", reply.json) == []
        return reply

    async def _ok(self, *args, **options):
        reply = await self.request(*args, **options)
        assert reply.status in (200, 201), reply.body
        return reply.json

    async def get(self, path, **params):
        return await self._ok("GET", path, params=params)

    async def post(self, path, body=None, **options):
        return await self._ok("POST", path, body, **options)

    async def patch(self, path, body):
        return await self._ok("PATCH", path, body)

    async def all(self, resource, **params):
        """Oldest first."""
        rows, cursor = [], {}
        while True:
            page = await self.get(f"/v1/{resource}", limit=500, **params, **cursor)
            rows += page["data"]
            if page["next_cursor"] is None:
                return rows[::-1]
            cursor = {"cursor": page["next_cursor"]}

    async def fresh(self, resource, row):
        return await self.get(f"/v1/{resource}/{row['id']}")

    async def becomes(self, resource, row, status):
        async def check():
            now = await self.fresh(resource, row)
            return now["status"] == status and now

        return await eventually(check)

    async def customer(self, account_number, **more):
        return await self.post("/v1/customers", {"account_number": account_number, "name": "A customer", **more})

    async def order(self, reference, amount_minor=100_000, currency="KES", **more):
        form = {"reference": reference, "amount_minor": amount_minor, "currency": currency}
        return await self.post("/v1/orders", form | more)

    async def credit(self, customer, currency="KES"):
        return (await self.fresh("customers", customer))["balances"].get(currency, 0)

    async def event_types(self):
        return [event["type"] for event in await self.all("events")]

    async def open_reviews(self):
        return await self.all("reviews", status="open")

    async def connect(self, provider="mpesa", *, webhooks=True, credentials=None, **options):
        simulator = self.world.sandbox.simulators[provider]
        credentials = simulator.new_credentials() | (credentials or {})
        base_url = None if self.tenant.live else simulator.url
        form = {"provider": provider, "credentials": credentials, "base_url": base_url, **options}
        connection = await self.post("/v1/connections", form)
        if webhooks:
            simulator.set_webhook_url(credentials, connection["webhook_url"])
        return Connection(self, connection, credentials, simulator)


class Connection:
    """A connection, seen from both ends."""

    def __init__(self, merchant, connection, credentials, simulator):
        self.merchant, self.credentials, self.simulator = merchant, credentials, simulator
        self.id, self.webhook_url = connection["id"], connection["webhook_url"]
        self.account = simulator.account_of(credentials)

    def form(self, amount_minor=None, **more):
        """A payment that is ordinary at this provider."""
        amount_minor = self.simulator.amount_minor if amount_minor is None else amount_minor
        payer = {"phone": self.simulator.payer_phone, "email": "payer@example.com"}
        return {"connection": self.id, "amount_minor": amount_minor, "currency": self.simulator.currency} | payer | more

    async def pay(self, amount_minor=None, **more):
        return await self.merchant.post("/v1/payments", self.form(amount_minor, **more))

    async def view(self):
        return await self.merchant.get(f"/v1/connections/{self.id}")

    @property
    def charges(self):
        return [charge for charge in self.simulator.charges.values() if charge.account == self.account]

    @property
    def money(self):
        return [moved for moved in self.simulator.money if moved.account == self.account]

    async def hook(self, body, url=None, *, server=None, headers=None):
        url = URL(url or self.webhook_url)
        if self.simulator.provider == "paystack":
            headers = bodies.paystack_signature(self.credentials["secret_key"], body) | (headers or {})
        target = (server or self.merchant.url) + url.path
        return await send(self.merchant.world.http, "POST", target, data=bodies.encoded(body), headers=headers)

    async def confirm(self, code, shillings, account, *, server=None, headers=None, **more):
        """M-Pesa: a C2B confirmation."""
        body = bodies.confirmation(code, shillings, account, self.account, **more)
        reply = await self.hook(body, server=server, headers=headers)
        assert reply.status == 200, reply.body

    async def call_back(self, payment, code=None, shillings=None, *, result=0, server=None):
        """M-Pesa: the STK callback of a payment, at its own URL."""
        (charge,) = [each for each in self.charges if each.request["AccountReference"] == payment["code"]]
        body = bodies.stk_callback(charge.id, code, shillings or payment["amount_minor"] // 100, result)
        reply = await self.hook(body, charge.request["CallBackURL"], server=server)
        assert reply.status == 200, reply.body
