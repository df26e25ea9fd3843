from risiti.testing.sandbox.radius_tables import open_radius_tables
from tests.features.access.isp import PLAN
from tests.support.helpers import eventually


async def test_a_released_database_is_audited_and_a_write_that_was_waiting_is_made(released, cluster):
    merchant = await released.merchant()
    async with open_radius_tables(cluster, released.clock) as tables:
        await tables.pool.execute(
            """INSERT INTO radcheck (username, attribute, op, value)
               VALUES ('amina', 'Cleartext-Password', ':=', 'hers'), ('stranger', 'Cleartext-Password', ':=', 'his')"""
        )
        database = await merchant.post("/v1/radius_databases", tables.form)
        customer, plan = await merchant.customer("amina"), await merchant.post("/v1/plans", PLAN)
        form = {"customer": customer["id"], "plan": plan["id"], "login": "amina", "paid_until": "2090-01-01T00:00:00Z"}
        await tables.pool.execute("ALTER TABLE radcheck RENAME TO away")
        subscription = await merchant.post("/v1/subscriptions", form)
        await merchant.patch(f"/v1/subscriptions/{subscription['id']}", {"suspended": True})
        await released.stop()
        await tables.pool.execute("ALTER TABLE away RENAME TO radcheck")

        world = await released.upgrade()
        await world.advance(minutes=20)

        await eventually(lambda: merchant.all("login_findings", kind="not_billed"))
        await world.until_idle()
        assert [each["login"] for each in await merchant.all("login_findings")] == ["stranger"]
        assert (await tables.attributes("amina"))["Expiration"] == "946684800"
        assert (await merchant.fresh("radius_databases", database))["kind"] == "postgresql"
