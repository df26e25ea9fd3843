"""A person who walks through a trial, and the means to make a simulator depart from what its rail assumes."""

import json
from collections.abc import Callable
from dataclasses import dataclass, field, replace

from yarl import URL

from risiti.infra.net.http import Client
from risiti.rails.collecting import Collects
from risiti.rails.registry import RAILS
from risiti.rails.sending import Sends
from risiti.tenants import registrations


@dataclass(frozen=True)
class Scenario:
    """One trial of a rail. `tests/rails/test_facts.py` runs it on the plain simulator, and then on a departing one."""

    name: str
    facts: tuple[str, ...]
    """Confirmed on the plain simulator, and contradicted after `depart`, which must contradict no other."""
    depart: Callable[["Departing"], None]
    steps: tuple[str, ...] | None = None
    """The others are skipped, to save time. None runs them all."""
    credentials: dict = field(default_factory=dict)
    options: dict = field(default_factory=dict)
    """For `POST /v1/trials`, over those of `ordinary`."""
    prepare: Callable[["Departing"], None] | None = None
    """Runs before both trials, as to set the simulator's plan."""


class Departing:
    def __init__(self, connection, monkeypatch):
        self.connection, self.simulator, self.patch = connection, connection.simulator, monkeypatch.setattr

    def replies(self, path, edit):
        """`edit(body)` changes, in place, the JSON of each reply to a call with `path` in its own.

        It may return a status and a body instead. The simulator has acted on the call all the same.
        """
        request = Client.request

        async def edited(client, method, url, **options):
            reply = await request(client, method, url, **options)
            if path not in URL(url).path or not reply.body:
                return reply
            body = json.loads(reply.body)
            status, body = edit(body) or (reply.status, body)
            return replace(reply, status=status, body=json.dumps(body).encode())

        self.patch(Client, "request", edited)

    def callbacks(self, edit, sign=None):
        """`edit(callback)` changes a `Callback` in place, and `sign(callback)` then renews its signature."""
        courier = self.simulator.courier

        def edited(callback):
            edit(callback)
            if sign:
                sign(callback)
            courier(callback)

        self.patch(self.simulator, "courier", edited)

    def callback_bodies(self, edit, sign=None):
        """As `callbacks`, for an `edit(body)` that changes the JSON in place."""

        def of_body(callback):
            body = json.loads(callback.body)
            edit(body)
            callback.body = json.dumps(body).encode()

        self.callbacks(of_body, sign)


def ordinary(connection):
    """A trial with every step that the rail has."""
    simulator, rail = connection.simulator, RAILS[connection.simulator.provider]
    options = {"connection": connection.id, "currency": simulator.currency}
    if issubclass(rail, Collects):
        options |= {"phone": simulator.payer_phone} if rail.style == "prompt" else {"email": "payer@example.com"}
    if issubclass(rail, Sends):
        options |= {"refund": True, "payout": dict(simulator.destination)}
    return options


async def as_if_registered(connection):
    """For a connection whose simulator was handed the webhook URL."""
    world = connection.merchant.world
    ours = await world.engine.connections.by_id(connection.id)
    if ours.rail.registration == "by_call" and connection.account in connection.simulator.webhook_urls:
        await registrations.record(world.db, ours, world.clock.now())


class Walker:
    """Does over the API what the trial asks for."""

    def __init__(self, connection, view):
        self.connection, self.merchant, self.world = connection, connection.merchant, connection.merchant.world
        self.view, self.path = view, f"/v1/trials/{view['id']}"

    @classmethod
    async def start(cls, connection, **options):
        form = {name: value for name, value in (ordinary(connection) | options).items() if value is not None}
        await as_if_registered(connection)
        walker = cls(connection, await connection.merchant.post("/v1/trials", form))
        await walker.world.advance(seconds=2)  # By when every node knows of it.
        return walker

    def step(self, name):
        return next(each for each in self.view["steps"] if each["name"] == name)

    @property
    def statuses(self):
        return {each["name"]: each["status"] for each in self.view["steps"]}

    @property
    def verdicts(self):
        return {each["id"]: each["verdict"] for each in self.view["facts"]}

    async def look(self):
        self.view = await self.merchant.get(self.path)

    async def run(self, name, **form):
        self.view = await self.merchant.post(f"{self.path}/steps/{name}/run", form)
        return self.step(name)

    async def skip(self, name):
        self.view = await self.merchant.post(f"{self.path}/steps/{name}/skip")

    async def end(self):
        self.view = await self.merchant.post(f"{self.path}/end")
        return self.view

    async def act(self, name):
        """As the payer."""
        connection, step = self.connection, self.step(name)
        if "account reference" in step["message"]:
            code = (await self.merchant.get(f"/v1/payments/{step['subject']}"))["code"]
            await connection.simulator.deposit(connection.account, step["amount_minor"], code)
        else:
            (connection.simulator.approve if name == "payment" else connection.simulator.decline)(
                connection.charges[-1]
            )

    async def do(self, name, **form):
        """Runs a step, acts on it and waits for it. One that goes on waiting is skipped."""
        if (await self.run(name, **form))["status"] == "waiting" and name in ("payment", "decline"):
            await self.act(name)
        for seconds in (0, 15, 130):
            if self.step(name)["status"] != "waiting":
                return self.step(name)
            await (self.world.advance(seconds=seconds) if seconds else self.world.until_idle())
            await self.look()
        if self.step(name)["status"] == "waiting":
            await self.skip(name)
        return self.step(name)

    async def walk(self, steps=None, **form):
        for name in self.statuses:
            if self.statuses[name] == "to_do":
                if name in ("query", "pull"):
                    await self.world.advance(seconds=30)  # A sandbox allows only a few calls a minute.
                await (self.do(name, **form) if steps is None or name in steps else self.skip(name))
        return await self.end()
