"""With the secret key lost, the books stay, no work is lost, and each credential can be entered again."""

import json

import pytest

from risiti.engine import open_engine
from risiti.errors import SetupError
from risiti.features.imports import uploads
from risiti.features.operations import backups, holds, key_reset, rotation
from risiti.infra.settings import Settings
from tests.features.operations.restoring import trust_keys
from tests.support import bodies
from tests.support.console import signed_in
from tests.support.money_out import pay_out

OLD, NEW = "the key that was lost", "the key that replaces it"

pytestmark = pytest.mark.settings(secret_key=OLD, worker=False)


@pytest.fixture
def copy(settings, empty_database, tmp_path):
    """The database as it is now, with no process on it. Gives the settings of a node that lacks its key."""

    async def make():
        await backups.back_up(settings(), tmp_path / "copy.zip")
        await backups.restore(settings(database_url=empty_database), tmp_path / "copy.zip")
        async with open_engine(settings(database_url=empty_database)) as engine:
            await engine.db.execute("UPDATE api_keys SET doubted = false")
            await engine.db.execute("UPDATE tenants SET held_since = NULL, lost_since = NULL, lost_until = NULL")
        return {"database_url": empty_database, "secret_key": NEW}

    return make


async def _radius_database(world, merchant):
    await world.db.execute(  # The API would want a server to try.
        """INSERT INTO radius_databases (tenant_id, id, host, port, database, username, sealed, tls, identity,
                                         enabled, created_at)
           VALUES ($1, 'rdb_1', '127.0.0.1', 1, 'radius', 'radius', $2, 'off', '', true, now())""",
        *(merchant.tenant.id, world.engine.vault.seal(b"a password", "rdb_1")),
    )


async def test_work_waits_for_the_credentials_and_then_goes_on(world, merchant, mpesa, copy, settings, another_node):
    gateway = next(iter(world.sandbox.sms.values()))
    channel_form = gateway.channel()
    channel = await merchant.post("/v1/channels", channel_form)
    endpoint = await merchant.post("/v1/endpoints", {"url": world.shop.url, "types": ["receipt.recorded"]})
    customer = await merchant.customer("AB102", phone="0700000001")
    await mpesa.confirm("UAA1000001", 1000, "AB102")
    payment = await merchant.post("/v1/payments", mpesa.form(customer="AB102"), key="once")
    await uploads.keep(world.engine, merchant.tenant.id, b"a file")
    there = await copy()
    with pytest.raises(SetupError, match="risiti secret-key reset"):
        async with open_engine(settings(**there)):
            pass

    status, out, errors = await world.command("secret-key", "reset", "--json", **there)

    assert status == 0, errors
    assert set(json.loads(out)["to_enter_again"]) == {mpesa.id, channel["id"], endpoint["id"]}
    async with another_node(**there) as after:
        turned_away = await mpesa.hook(bodies.confirmation("UAA1000002", 500, "AB102", mpesa.account), server=after.url)
        refused = await after.request("POST", "/v1/payments", mpesa.form())
        assert (turned_away.status, refused.status, refused.json["type"]) == (503, 409, "urn:risiti:secret-lost")
        for _ in range(20):  # Longer than any job is retried for.
            await after.world.advance(hours=6)
        assert await after.all("jobs", status="dead") == []
        assert await after.world.db.fetchval("SELECT sum(failures) FROM jobs") == 0
        assert await after.credit(customer) == 100_000
        (message,) = [each for each in await after.all("messages") if each["kind"] == "receipt"]
        assert (message["status"], message["history"]) == ("waiting", [])

        await after.patch(f"/v1/connections/{mpesa.id}", {"credentials": mpesa.credentials})
        await after.patch(f"/v1/channels/{channel['id']}", {"credentials": channel_form["credentials"]})
        await after.post(f"/v1/endpoints/{endpoint['id']}/rotate")
        await mpesa.confirm("UAA1000002", 500, "AB102", server=after.url)  # At the URL that M-Pesa has.
        await after.world.advance(minutes=6)

        assert await after.credit(customer) == 150_000
        assert (await after.fresh("messages", message))["status"] == "sent"
        assert [each["status"] for each in await after.all("jobs", kind="webhook.deliver")] == ["done"] * 2
        assert (await after.post("/v1/payments", mpesa.form(customer="AB102"), key="once"))["id"] == payment["id"]
        assert len(mpesa.charges) == 1
        wrong = f"{after.url}/hooks/{mpesa.id}/{'0' * 32}/confirm"
        assert (await mpesa.hook({}, wrong, server=after.url)).status == 401


async def test_the_api_and_the_console_show_what_is_lost_and_take_it_again(
    world, merchant, mpesa, copy, settings, another_node
):
    await _radius_database(world, merchant)
    ids = {
        "connections": mpesa.id,
        "endpoints": (await merchant.post("/v1/endpoints", {"url": world.shop.url}))["id"],
        "routers": (await merchant.post("/v1/routers", {"address": "127.0.0.1", "secret": "a shared secret"}))["id"],
        "channels": (await merchant.post("/v1/channels", next(iter(world.sandbox.sms.values())).channel()))["id"],
        "radius_databases": "rdb_1",
    }
    pay_page = await merchant.patch("/v1/pay-page", {"enabled": True, "connections": [mpesa.id], "by_account": True})
    there = await copy()
    await key_reset.reset(settings(**there))

    async with another_node(**there) as after:
        owner = await signed_in(after)
        assert (await owner.get("/console/health")).text.count("was lost with this server's key") == 5
        for kind, id in ids.items():
            assert [each["secret_lost"] for each in await after.all(kind)] == [True]
            path = {"channels": "messages/channels", "radius_databases": "radius-databases"}.get(kind, kind)
            page = await owner.get(f"/console/setup/{path}/{id}")
            assert (page.status, "Its secret was lost" in page.text, "Saved. Leave" in page.text) == (200, True, False)
        for path in ("health", "setup/connections", "setup/pay-page", "payouts/new", "receipts/new", "statements"):
            assert (await owner.get(f"/console/{path}")).status == 200
        for_payers = await owner.get(pay_page["url"].removeprefix(world.url))
        assert (for_payers.status, "secret" in for_payers.text) == (200, False)
        for path in (f"connections/{mpesa.id}", f"routers/{ids['routers']}", "radius_databases/rdb_1"):
            assert (await after.request("POST", f"/v1/{path}/check")).status == 409
        assert (await after.patch(f"/v1/connections/{mpesa.id}", {"name": "Paybill"}))["secret_lost"] is True
        assert (await after.patch("/v1/radius_databases/rdb_1", {"enabled": False}))["enabled"] is False
        part = await after.request("PATCH", f"/v1/connections/{mpesa.id}", {"credentials": {"passkey": "only this"}})
        assert part.status == 422

        typed = {f"credentials.{name}": value for name, value in mpesa.credentials.items()}
        await owner.submit(f"/console/setup/connections/{mpesa.id}", "/credentials", typed)
        await owner.submit(f"/console/setup/routers/{ids['routers']}", ids["routers"], secret="another secret")

        assert (await after.get(f"/v1/connections/{mpesa.id}"))["details"] == (await mpesa.view())["details"]
        assert (await after.get(f"/v1/routers/{ids['routers']}"))["secret_lost"] is False
        assert not any((await rotation.rotate(settings(**there, spare_secret_key="a key that seals nothing"))).values())


@pytest.mark.parametrize("keys", [{"secret_key": OLD}, {"secret_key": NEW, "spare_secret_key": OLD}])
async def test_a_reset_under_the_wrong_key_is_undone_by_one_under_the_right_key(
    world, merchant, mpesa, copy, settings, another_node, keys
):
    there = await copy()
    await key_reset.reset(settings(**there))

    done = await key_reset.reset(settings(**there | keys))

    assert (done.recovered, done.to_enter_again) == ([mpesa.id], [])
    async with another_node(**there | {"secret_key": keys["secret_key"]}) as after:
        mpesa.merchant = after
        assert (await mpesa.view())["webhook_url"].endswith(mpesa.webhook_url.removeprefix(world.url))
        await after.becomes("payouts", await pay_out(mpesa), "completed")


async def test_a_reset_is_refused_while_the_key_is_to_be_had(world, merchant, mpesa, copy, settings, tmp_path):
    there = await copy()
    (tmp_path / "secret_key").write_text(OLD)

    for changes, why in [
        ({"secret_key": NEW}, "one that is running has the key"),
        (there | {"secret_key": OLD}, "Nothing was changed"),
        (there | {"data_dir": tmp_path}, "not lost"),
    ]:
        with pytest.raises(SetupError, match=why):
            await key_reset.reset(settings(**changes))

    async with open_engine(settings(**there | {"secret_key": OLD})) as engine:
        assert (await engine.connections.view(merchant.tenant, mpesa.id)).secret_lost is False


async def test_a_backup_whose_key_is_lost_gives_its_books(
    world, merchant, mpesa, back_up, settings, empty_database, another_node, tmp_path
):
    customer = await merchant.customer("AB102")
    await mpesa.confirm("UAA1000001", 1000, "AB102")
    await back_up()
    there, file = {"database_url": empty_database, "secret_key": None, "data_dir": tmp_path / "new"}, "backup.zip"
    with pytest.raises(SetupError, match="add --without-key"):
        await backups.restore(settings(**there), tmp_path / file)
    with pytest.raises(SetupError, match="Leave out --without-key"):
        await backups.restore(settings(database_url=empty_database), tmp_path / file, without_key=True)

    await backups.restore(settings(**there), tmp_path / file, without_key=True)

    async with another_node(**there) as restored:
        await trust_keys(restored)
        assert await restored.credit(customer) == 100_000
        assert (await restored.get(f"/v1/connections/{mpesa.id}"))["secret_lost"] is True
        assert len(await holds.every(restored.world.engine)) == 1


@pytest.mark.parametrize("upgraded_first", [True, False])
async def test_a_database_of_the_released_version_is_reset(released, upgraded_first):
    merchant = await released.merchant()
    customer, mpesa = await merchant.customer("AB102"), await merchant.connect()
    await mpesa.confirm("UAA1000001", 1000, "AB102")
    await released.stop()
    if upgraded_first:
        async with open_engine(Settings.scratch(**released.settings)):
            pass
    (released.settings["data_dir"] / "secret_key").unlink()

    done = await key_reset.reset(Settings.scratch(**released.settings))

    await released.upgrade()
    await merchant.patch(f"/v1/connections/{mpesa.id}", {"credentials": mpesa.credentials})
    assert done.new_webhook_url == ([] if upgraded_first else [mpesa.id])
    if not upgraded_first:
        mpesa.webhook_url = (await mpesa.view())["webhook_url"]
    await mpesa.confirm("UAA1000002", 500, "AB102")
    assert await merchant.credit(customer) == 150_000
