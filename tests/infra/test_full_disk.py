"""A database that answers queries and refuses writes."""

import itertools
import subprocess
import sys
from contextlib import suppress

import asyncpg
import pytest

from risiti.infra import logs
from risiti.infra.db import DatabaseDown
from tests.support import bodies
from tests.support.helpers import eventually
from tests.support.merchant import send
from tests.support.processes import environment
from tests.support.world import open_world

pytestmark = pytest.mark.usefixtures("postgresql")


@pytest.fixture(autouse=True)
def nothing_logged_yet(monkeypatch):
    monkeypatch.setattr(logs, "_quiet_until", {})


@pytest.fixture
def small_disk(tmp_path):
    folder = tmp_path / "disk"
    folder.mkdir()
    if subprocess.run(["mount", "-t", "tmpfs", "-o", "size=96m", "tmpfs", folder], capture_output=True).returncode:
        pytest.skip("a tmpfs cannot be mounted here")
    yield folder
    subprocess.run(["umount", "--lazy", folder], check=True)


def fill(disk):
    with suppress(OSError), (disk / "filler").open("wb", buffering=0) as filler:
        while True:
            filler.write(bytes(1 << 16))


async def readiness_becomes(world, status):
    async def check():
        return (await send(world.http, "GET", world.url + "/readyz")).status == status

    await eventually(check)


async def test_a_full_disk_shows_before_any_notice_is_refused_and_clears_by_itself(small_disk, capsys):
    async with open_world(data_dir=small_disk / "data") as world:
        merchant = await world.merchant()
        connection, customer = await merchant.connect("mpesa"), await merchant.customer("AB102")
        await readiness_becomes(world, 200)

        fill(small_disk)
        await readiness_becomes(world, 503)
        for count in itertools.count(1):
            body = bodies.confirmation(f"UAA1{count:06}", 100, "AB102", connection.account)
            if (await connection.hook(body)).status != 200:
                break
        assert [(await connection.hook(body)).status for _ in range(5)] == [503] * 5
        logged = capsys.readouterr().err
        assert (logged.count("No space left on device"), connection.webhook_url.split("/")[-2] in logged) == (1, False)

        (small_disk / "filler").unlink()
        await readiness_becomes(world, 200)
        assert (await connection.hook(body)).status == 200
        assert await merchant.credit(customer) == count * 10_000


async def test_a_read_only_database_is_not_ready_and_the_log_says_why(world, database_url, capsys):
    async def set_read_only(value):
        await admin.execute(f"ALTER DATABASE {name} SET default_transaction_read_only = {value}")
        await admin.execute(
            "SELECT pg_terminate_backend(pid) FROM pg_stat_activity WHERE application_name = 'risiti' AND datname = $1",
            name,
        )

    admin = await asyncpg.connect(database_url)
    name = await admin.fetchval("SELECT current_database()")
    try:
        await set_read_only("on")
        for _ in range(20):
            await readiness_becomes(world, 503)
        assert await world.db.fetchval("SELECT true")
    finally:
        await set_read_only("off")
        await admin.close()

    await readiness_becomes(world, 200)
    assert capsys.readouterr().err.count("in a read-only transaction") == 1


def test_a_log_that_cannot_be_written_stops_nothing(small_disk):
    script = "from risiti.infra import logs; logs.configure('info'); logs.log.error('anything'); print('went on')"
    with (small_disk / "log").open("w") as log:
        fill(small_disk)
        ran = subprocess.run([sys.executable, "-c", script], stdout=subprocess.PIPE, stderr=log, env=environment())

    assert (ran.stdout, (small_disk / "log").read_text()) == (b"went on\n", "")


async def test_a_server_that_has_no_room_for_its_write_ahead_log_comes_back_with_the_room(small_disk, capsys):
    async with open_world(data_dir=small_disk / "data") as world:
        merchant = await world.merchant()
        connection, customer = await merchant.connect("mpesa"), await merchant.customer("AB102")
        await connection.confirm("UAA1000001", 100, "AB102")

        fill(small_disk)
        with pytest.raises(DatabaseDown):
            await world.db.execute("SELECT pg_logical_emit_message(true, 'filler', repeat('x', 64 << 20))")
        await readiness_becomes(world, 503)
        assert "No space left on device" in capsys.readouterr().err

        (small_disk / "filler").unlink()
        await readiness_becomes(world, 200)
        await connection.confirm("UAA1000002", 100, "AB102")
        assert await merchant.credit(customer) == 20_000
