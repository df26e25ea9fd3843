"""An ISP: a paybill, a plan, a RADIUS database and routers."""

import itertools
from datetime import timedelta

from risiti.testing.sandbox.radius_tables import open_radius_tables
from risiti.testing.sandbox.router import open_router
from tests.support.helpers import eventually
from tests.support.mariadb import MariaDb, open_mysql_tables

PASSWORD = "their own"
SPEED = "5000k/10000k"
PLAN = {"name": "Home", "amount_minor": 100_000, "currency": "KES", "period": "P1M"}
_codes = itertools.count(1_000_001)


class Isp:
    def __init__(self, merchant, mpesa, tables, plan, database):
        self.world, self.merchant, self.mpesa = merchant.world, merchant, mpesa
        self.tables, self.plan, self.database = tables, plan, database

    @classmethod
    async def open(cls, merchant, cluster, *schema, cutoffs=True):
        """`cluster` is that fixture, or `mariadb`."""
        world, open_tables = merchant.world, open_mysql_tables if isinstance(cluster, MariaDb) else open_radius_tables
        tables = await world.stack.enter_async_context(open_tables(cluster, world.clock, *schema))
        plan = await merchant.post("/v1/plans", PLAN | {"upload_kbps": 5000, "download_kbps": 10_000})
        if cutoffs:
            await merchant.post("/v1/subscriptions/cutoffs/confirm", {})
        database = await merchant.post("/v1/radius_databases", tables.form)
        return cls(merchant, await merchant.connect("mpesa"), tables, plan, database)

    async def router(self, nas_address="192.0.2.1", **more):
        router = await self.world.stack.enter_async_context(open_router(self.tables, nas_address))
        router.view = await self.merchant.post("/v1/routers", router.form | more)
        return router

    async def subscriber(self, login, days_left=1, password=PASSWORD, **customer):
        """The login is the account number too. It gets the password unless it has one."""
        if password and "Cleartext-Password" not in await self.tables.attributes(login):
            await self.insert("radcheck", login, "Cleartext-Password", password)
        customer = await self.merchant.customer(login, **customer)
        paid_until = (self.world.clock.now() + timedelta(days=days_left)).isoformat()
        form = {"customer": customer["id"], "plan": self.plan["id"], "login": login, "paid_until": paid_until}
        subscription = await self.merchant.post("/v1/subscriptions", form)
        await self.world.until_idle()
        return subscription

    async def pay(self, login):
        await self.mpesa.confirm(f"UAA{next(_codes)}", 1000, login)

    async def change(self, subscription, **changes):
        await self.merchant.patch(f"/v1/subscriptions/{subscription['id']}", changes)

    async def restoring_since(self, subscription):
        return (await self.merchant.fresh("subscriptions", subscription))["restoring_since"]

    async def insert(self, table, login, attribute, value):
        statement = f"INSERT INTO {table} (username, attribute, op, value) VALUES ($1, $2, ':=', $3)"
        await self.tables.pool.execute(statement, login, attribute, value)

    async def notes(self, kind="radius.session", **filters):
        jobs = await self.merchant.all("jobs", kind=kind, **filters)
        return [attempt["note"] for job in jobs for attempt in job["history"]]

    async def until_done(self, kind="radius.session"):
        """Passes over the back-off of the jobs that failed."""

        async def done():
            await self.world.advance(seconds=30)
            return not await self.merchant.all("jobs", kind=kind, status="waiting")

        await eventually(done)
