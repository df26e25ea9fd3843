"""A new secret key changes nothing that a tenant or a provider can see."""

import pytest
from yarl import URL

from risiti.engine import open_engine
from risiti.errors import SetupError
from risiti.features.access import kept, repair_records
from risiti.features.imports import uploads
from risiti.features.operations import backups, catalogue, rotation
from risiti.infra.audit import Actor
from risiti.infra.settings import Settings
from risiti.tenants.vault import Vault, key_checks
from tests.support import databases
from tests.support.authenticator import set_up_app
from tests.support.console import signed_in

OLD, NEW = "the old secret key", "the new secret key"
# Every other column of bytes must be one that a rotation seals anew.
NOT_SEALED = {"body", "digest", "link_digest", "key_check", "other_checks", "url_digests", "secret", "recovery_digests"}


async def test_no_column_of_bytes_is_overlooked(world):
    tables, sealed = await catalogue.tables(world.db), await catalogue.sealed_columns(world.db)

    of_bytes = {(table, name) for table in tables for name, kind in tables[table].items() if "bytea" in kind}

    assert {each for each in of_bytes if each[1] not in NOT_SEALED} == sealed.keys()
    assert all(owner in tables[table] for (table, _), owner in sealed.items() if owner.isidentifier())


@pytest.mark.settings(secret_key=OLD, spare_secret_key=NEW)
async def test_nodes_change_key_one_at_a_time(world, merchant, mpesa, settings, another_node):
    endpoint = await merchant.post("/v1/endpoints", {"url": world.shop.url})
    rotated = await merchant.post(f"/v1/endpoints/{endpoint['id']}/rotate", key="once")
    await merchant.post("/v1/routers", {"address": "127.0.0.1", "secret": "a shared secret"})
    await world.db.execute(  # The API would want a server to try.
        """INSERT INTO radius_databases (tenant_id, id, host, port, database, username, sealed, tls, identity,
                                         enabled, created_at)
           VALUES ($1, 'rdb_1', '127.0.0.1', 1, 'radius', 'radius', $2, 'off', '', false, now())""",
        *(merchant.tenant.id, world.engine.vault.seal(b"a password", "rdb_1")),
    )
    await world.db.execute(
        "INSERT INTO mikrotik_routers VALUES ($1, 'mtk_1', '', '127.0.0.1', 1, '', $2, '', false, NULL, NULL, now())",
        *(merchant.tenant.id, world.engine.vault.seal(b"a password", "mtk_1")),
    )
    await world.db.execute(
        """INSERT INTO takeovers (tenant_id, id, source, state, report, sealed, created_at)
           VALUES ($1, 'tko_1', 'ppp', 'switched', '{}', $2, now())""",
        *(merchant.tenant.id, world.engine.vault.seal(b"[]", "tko_1")),
    )
    await kept.save(world.db, world.engine.vault, merchant.tenant.id, {"amina": kept.Kept("her own")})
    await repair_records.save(world.engine, Actor.engine(merchant.tenant.id), [])
    await merchant.post("/v1/channels", next(iter(world.sandbox.sms.values())).channel())
    owner = await signed_in(merchant)
    phone = await set_up_app(owner)
    await uploads.keep(world.engine, merchant.tenant.id, b"a file")
    await mpesa.pay()

    swapped = {"secret_key": NEW, "spare_secret_key": OLD}
    async with another_node(**swapped) as ahead:
        made_there = await ahead.post("/v1/endpoints", {"url": world.shop.url, "types": ["order.paid"]}, key="there")
        assert (
            await merchant.post("/v1/endpoints", {"url": world.shop.url, "types": ["order.paid"]}, key="there")
            == made_there
        )
        for only in (OLD, NEW):
            with pytest.raises(SetupError, match="midway"):
                await Vault.open(world.db, settings(secret_key=only, spare_secret_key=None))
        counts = await rotation.rotate(settings(**swapped))

    assert all(counts.values()), f"put a value in each sealed column above: {counts}"
    assert not any((await rotation.rotate(settings(**swapped))).values())
    with pytest.raises(SetupError, match="not the secret key"):
        await Vault.open(world.db, settings(secret_key=OLD, spare_secret_key=None))
    async with another_node(secret_key=NEW, spare_secret_key=None) as after:
        assert URL((await after.get(f"/v1/connections/{mpesa.id}"))["webhook_url"]).path == URL(mpesa.webhook_url).path
        assert await after.post(f"/v1/endpoints/{endpoint['id']}/rotate", key="once") == rotated
        await mpesa.confirm("UAA1000001", 10, "NOBODY", server=after.url)
        factor = await world.db.fetchrow("SELECT id, sealed FROM second_factors")
        assert after.world.engine.vault.unseal(factor["sealed"], factor["id"]).decode() == phone.key
        assert (await after.post("/v1/payments", mpesa.form()))["status"] == "processing"


async def test_a_key_file_gains_a_key_and_still_opens_earlier_backups(cluster, empty_database, tmp_path):
    database_url = await databases.create(cluster)  # Its own, since a reused one's open pool looks like a running node.
    settings, file = Settings.scratch(database_url=database_url, data_dir=tmp_path), tmp_path / "secret_key"
    async with open_engine(settings):
        old = file.read_text().strip()
        with pytest.raises(SetupError, match="Stop every"):
            await rotation.rotate(settings)
    await backups.back_up(settings, tmp_path / "backup.zip")

    await rotation.rotate(settings)

    new, earlier = file.read_text().split()
    assert (earlier, file.stat().st_mode & 0o777) == (old, 0o600)
    async with open_engine(Settings.scratch(database_url=database_url, secret_key=new)) as engine:
        assert len(await key_checks(engine.db)) == 1
    await backups.restore(Settings.scratch(database_url=empty_database, data_dir=tmp_path), tmp_path / "backup.zip")
