"""A backup is whole, private and useless without the key, and a restore overwrites nothing."""

import asyncio
import itertools
import json
import shutil
import zipfile

import asyncpg
import pytest

from risiti.engine import open_engine
from risiti.errors import SetupError
from risiti.features.operations import backups, catalogue, holds, postgres
from risiti.infra.settings import Settings
from risiti.tenants import tenants
from tests.support.helpers import eventually
from tests.support.money_out import pay_out
from tests.support.processes import Process, risiti


async def _tables_in(url):
    async with postgres.connected(url) as db:
        return await catalogue.tables(db)


async def test_a_backup_under_load_restores_to_books_that_verify(
    world, merchant, mpesa, settings, empty_database, another_node, tmp_path
):
    customer, file, answered = await merchant.customer("AB102"), tmp_path / "backup.zip", []

    async def pay():
        for number in itertools.count(1000001):
            await mpesa.confirm(f"UAA{number}", 10, "AB102")
            answered.append(f"UAA{number}")

    paying = asyncio.create_task(pay())
    before = set(await eventually(lambda: answered[2:] and answered))
    await backups.back_up(settings(), file)
    paying.cancel()
    await backups.restore(settings(database_url=empty_database), file)

    assert file.stat().st_mode & 0o777 == 0o600
    assert (tmp_path / "data" / "secret_key").read_bytes().strip() not in file.read_bytes()
    async with another_node(database_url=empty_database) as restored:
        numbers = {receipt["number"] for receipt in await restored.all("receipts")}
        assert before <= numbers < set(answered)
        assert await restored.credit(customer) == 1000 * len(numbers)
        await mpesa.confirm("UAB1000001", 10, "AB102", server=restored.url)  # At the URL that the provider has.
        with pytest.raises(asyncpg.RaiseError, match="append-only"):
            await restored.world.db.execute("DELETE FROM entries")


async def test_a_restore_that_is_refused_changes_nothing(world, merchant, settings, empty_database, tmp_path):
    file, elsewhere = tmp_path / "backup.zip", tmp_path / "elsewhere"
    await backups.back_up(settings(), file)
    whole = file.read_bytes()
    (cut := tmp_path / "cut.zip").write_bytes(whole[:-100])
    (flipped := tmp_path / "flipped.zip").write_bytes(whole[:5000] + bytes([whole[5000] ^ 1]) + whole[5001:])
    with zipfile.ZipFile(file) as source, zipfile.ZipFile(half := tmp_path / "half.zip", "w") as copy:
        copy.writestr("manifest.json", source.read("manifest.json"))
        copy.writestr("database.dump", source.read("database.dump")[:-40])
    target = {"database_url": empty_database}

    for given, changes, why in [
        (file, {"database_url": None, "data_dir": elsewhere, "secret_key": "another key entirely"}, "not the secret"),
        (file, {"database_url": None, "data_dir": elsewhere}, "Set RISITI_SECRET_KEY"),
        (file, {}, "not empty"),
        (cut, target, "damaged"),
        (flipped, target, "damaged"),
        (half, target, "pg_restore failed"),
        (tmp_path / "absent.zip", target, "Cannot read"),
    ]:
        with pytest.raises(SetupError, match=why):
            await backups.restore(settings(**changes), given)
    with pytest.raises(SetupError, match="not made with --move"):
        await backups.restore(settings(**target), file, move=True)

    assert not elsewhere.exists()
    assert await _tables_in(empty_database) == {}
    assert await holds.every(world.engine) == []


async def test_a_backup_that_is_refused_leaves_no_file(world, merchant, settings, empty_database, tmp_path):
    (folder := tmp_path / "backups").mkdir()
    (folder / "old.zip").write_text("yesterday's")

    for name, changes, move, why in [
        ("old.zip", {}, False, "exists already"),
        ("absent/new.zip", {}, False, "Cannot write"),
        ("new.zip", {"secret_key": "another key entirely"}, False, "not the secret key"),
        ("new.zip", {"database_url": empty_database}, False, "is empty"),
        ("new.zip", {}, True, "Stop every"),
    ]:
        with pytest.raises(SetupError, match=why):
            await backups.back_up(settings(**changes), folder / name, move=move)

    assert {each.name: each.read_text() for each in folder.iterdir()} == {"old.zip": "yesterday's"}
    assert await world.db.fetchval("SELECT coalesce(moved_at, backed_up_at) FROM installation") is None


@pytest.mark.settings(worker=False)
async def test_a_restore_killed_after_loading_is_held_by_the_next_worker(
    world, merchant, mpesa, settings, empty_database, tmp_path, monkeypatch
):
    payout = await pay_out(mpesa)
    await backups.back_up(settings(), tmp_path / "backup.zip")
    monkeypatch.setattr(backups, "open_engine", None)
    with pytest.raises(TypeError):
        await backups.restore(settings(database_url=empty_database), tmp_path / "backup.zip")

    worker = await world.process("worker", database_url=empty_database)

    async with open_engine(settings(database_url=empty_database)) as engine:
        assert [hold.unknown_payouts for hold in await holds.every(engine)] == [[payout["id"]]]
    assert await worker.stop() == 0
    assert mpesa.money == []


async def test_the_embedded_database_moves_to_an_external_one_and_is_restored_from_it(empty_database, tmp_path):
    old, move, backup = {"data_dir": tmp_path / "old"}, tmp_path / "move.zip", tmp_path / "backup.zip"
    server = await Process.start("serve", "--port", 0, **old)
    try:
        async with open_engine(Settings.scratch(**old)) as engine:
            await tenants.create(engine.db, tenants.NewTenant(name="Duka"), engine.clock.now())
            (tenant,) = await tenants.every(engine.db)
        status, _, errors = await risiti("backup", "--move", move, **old)
        assert (status, "Stop every" in errors) == (2, True)
    finally:
        await server.stop()

    status, out, errors = await risiti("backup", "--move", move, "--json", **old)
    assert status == 0, errors
    assert "does not hold the secret key" in json.loads(out)["note"]
    external = old | {"database_url": empty_database}
    assert (await risiti("restore", "--move", move, **external))[0] == 0
    async with open_engine(Settings.scratch(**external)) as engine:
        assert await tenants.every(engine.db) == [tenant]

    with pytest.raises(SetupError, match="has been moved"):
        async with open_engine(Settings.scratch(**old)):
            pass
    await backups.reopen(Settings.scratch(**old))
    async with open_engine(Settings.scratch(**old)) as engine:
        assert await tenants.every(engine.db) == [tenant]

    await backups.back_up(Settings.scratch(**external), backup)
    (new := tmp_path / "new").mkdir()
    shutil.copy(old["data_dir"] / "secret_key", new)
    await backups.restore(Settings.scratch(data_dir=new), backup)
    status, out, _ = await risiti("hold", "list", data_dir=new)
    assert (status, tenant.id in out) == (0, True)
    assert json.loads((await risiti("hold", "release", "--json", data_dir=new))[1])["released"] == tenant.id


@pytest.mark.parametrize(
    ("url", "shown", "password"),
    [
        (
            "postgresql://me:p%40ss+w@db:5433/pay?sslmode=require",
            "postgresql://me@db:5433/pay?sslmode=require",
            "p@ss+w",
        ),
        ("postgres://db/pay?user=me&password=s3cret", "postgres://db/pay?user=me", "s3cret"),
        ("postgresql://me@/pay?host=/a%20b", "postgresql://me@/pay?host=/a%20b", None),
    ],
)
def test_no_password_reaches_a_command_line(monkeypatch, url, shown, password):
    monkeypatch.delenv("PGPASSWORD", raising=False)
    assert postgres.without_password(url)[0] == shown
    assert postgres.without_password(url)[1].get("PGPASSWORD") == password
