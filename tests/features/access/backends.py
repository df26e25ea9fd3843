"""An ISP on each backend, behind the same few calls."""

from datetime import timedelta

from risiti.testing.sandbox.network import radius_login
from risiti.testing.sandbox.routeros import open_routeros
from tests.features.access.isp import PASSWORD, PLAN, SPEED, Isp
from tests.support.helpers import eventually

SERVED, WALLED = {"rate-limit": SPEED}, {"rate-limit": SPEED, "address-list": "risiti-unpaid"}


class _AnyIsp(Isp):
    async def subscriber(self, login, days_left=1):
        """Their password is there already. The login is the account number too."""
        await self.enrol(login)
        return await self.subscribe(login, days_left)

    async def subscribe(self, login, days_left=1):
        paid_until = (self.world.clock.now() + timedelta(days=days_left)).isoformat()
        form = {"customer": (await self.merchant.customer(login))["id"], "plan": self.plan["id"], "login": login}
        subscription = await self.merchant.post("/v1/subscriptions", form | {"paid_until": paid_until})
        await self.world.until_idle()
        return subscription

    async def caught_up(self):
        """Passes over the back-off of the jobs that failed."""

        async def done():
            await self.world.advance(seconds=30)
            waiting = await self.merchant.all("jobs", status="waiting")
            return not {job["kind"] for job in waiting} & {"radius.login", "radius.session", "mikrotik.secret"}

        await eventually(done)

    async def attention(self):
        return {item["kind"]: item for item in (await self.merchant.get("/v1/attention"))["data"]}


class OnRadius(_AnyIsp):
    topic = "radius_database"

    @classmethod
    async def open(cls, merchant, cluster):
        isp = await super().open(merchant, cluster, cutoffs=False)
        isp.tower, isp.path = await isp.router(), f"/v1/radius_databases/{isp.database['id']}"
        return isp

    async def enrol(self, login, *, barred=False):
        await self.insert("radcheck", login, "Cleartext-Password", PASSWORD)
        if barred:
            await self.insert("radcheck", login, "Expiration", "1000000000")

    async def gets(self, login, password=PASSWORD):
        return await radius_login(self.tables, login, password)

    async def let_in_by_hand(self, login):
        query = "DELETE FROM radcheck WHERE username = $1 AND attribute <> 'Cleartext-Password'"
        await self.tables.pool.execute(query, login)

    async def stop_writes(self, stopped):
        old, new = ("radcheck", "away") if stopped else ("away", "radcheck")
        await self.tables.pool.execute(f"ALTER TABLE {old} RENAME TO {new}")

    def stop_disconnects(self, stopped):
        self.tower.refuses = {"disconnect": 506} if stopped else {}


class OnMikrotik(_AnyIsp):
    topic = "mikrotik_router"

    @classmethod
    async def open(cls, merchant, version="7.20"):
        plan = await merchant.post("/v1/plans", PLAN | {"upload_kbps": 5000, "download_kbps": 10_000})
        isp = cls(merchant, await merchant.connect("mpesa"), None, plan, None)
        isp.tower = await isp.router("Tower", version)
        isp.path = f"/v1/mikrotik_routers/{isp.tower.view['id']}"
        return isp

    async def router(self, name, version="7.20"):
        router = await self.world.stack.enter_async_context(open_routeros(version))
        router.view = await self.merchant.post("/v1/mikrotik_routers", router.form | {"name": name})
        return router

    async def enrol(self, login, *, barred=False, router=None, **more):
        values = {"name": login, "password": PASSWORD, "disabled": "yes" if barred else "no"}
        return (router or self.tower).add("/ppp/secret", values | more)

    async def gets(self, login, password=PASSWORD, router=None):
        profile = (router or self.tower).next_login(login, password)
        return profile and {name: profile[name] for name in WALLED if name in profile}

    async def let_in_by_hand(self, login):
        self.tower.named("/ppp/secret", login)["disabled"] = "false"

    async def stop_writes(self, stopped):
        self.tower.down = stopped

    def stop_disconnects(self, stopped):
        async def hang_up(words):
            if words[0] == "/ppp/active/remove":
                raise ConnectionResetError

        self.tower.before_command = hang_up if stopped else None
