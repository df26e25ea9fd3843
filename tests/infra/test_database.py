"""The embedded server, migrations, and life without a database."""

import asyncio
import json
import os
import signal
import stat
import subprocess
import sys
from pathlib import Path

import pytest

from risiti.errors import SetupError
from risiti.infra.db import Database, programs
from risiti.infra.db.migrate import migrate, shipped
from tests.support import bodies
from tests.support.helpers import eventually
from tests.support.merchant import send
from tests.support.processes import Process, environment, risiti
from tests.support.world import open_world

pytestmark = pytest.mark.usefixtures("postgresql")


def postmaster(data_dir):
    return int((data_dir / "postgres/data/postmaster.pid").read_text().split()[0])


def is_stopped(data_dir):
    return not (data_dir / "postgres/data/postmaster.pid").exists()


async def test_commands_share_a_private_cluster_that_stops_with_the_last_of_them(tmp_path):
    home = tmp_path / ("a folder with a long name " * 4)
    home.mkdir(mode=0o700)
    data_dir = home / "data"

    together = await asyncio.gather(*(risiti("tenant", "create", name, "--json", data_dir=data_dir) for name in "ab"))
    assert [status for status, _, _ in together] == [0, 0], together
    assert is_stopped(data_dir)
    server = await Process.start("serve", "--port", 0, "--workers", 2, data_dir=data_dir)
    try:
        _, listed, _ = await risiti("tenant", "list", "--json", data_dir=data_dir)
        assert not is_stopped(data_dir)
    finally:
        server.process.kill()  # The parent alone: its child and the database must notice.

    await server.process.communicate()
    await eventually(lambda: is_stopped(data_dir))
    assert sorted(tenant["name"] for tenant in json.loads(listed)) == ["a", "b"]
    modes = [
        stat.S_IMODE(path.stat().st_mode) for path in (home, data_dir, data_dir / "postgres", data_dir / "secret_key")
    ]
    assert (modes, home.stat().st_uid) == ([0o700, 0o700, 0o700, 0o600], os.geteuid())


async def test_with_the_database_down_the_answer_is_503_and_the_server_recovers(tmp_path):
    async with open_world(data_dir=tmp_path) as world:
        durable = "SELECT current_setting('fsync'), current_setting('listen_addresses')"
        assert tuple(await world.db.fetchrow(durable)) == ("on", "")
        merchant = await world.merchant()
        connection, customer = await merchant.connect("mpesa"), await merchant.customer("AB102")
        await merchant.post("/v1/endpoints", {"url": world.shop.url})
        await connection.confirm("UAA1000001", 100, "AB102")
        body = bodies.confirmation("UAA1000002", 200, "AB102", connection.account)
        server = postmaster(tmp_path)
        supervisor = int(Path(f"/proc/{server}/stat").read_text().rpartition(")")[2].split()[1])

        os.kill(supervisor, signal.SIGSTOP)
        try:
            os.kill(server, signal.SIGQUIT)
            await eventually(lambda: is_stopped(tmp_path))
            replies = [await connection.hook(body), await merchant.request("GET", "/v1/orders")]
            replies.append(await send(world.http, "GET", world.url + "/readyz"))
        finally:
            os.kill(supervisor, signal.SIGKILL)
        assert [(reply.status, "Retry-After" in reply.headers) for reply in replies] == [(503, True)] * 3

        async def is_booked():
            return (await connection.hook(body)).status == 200

        await eventually(is_booked)
        assert await merchant.credit(customer) == 30_000
        await eventually(lambda: len({event["id"] for event in world.shop.events()}) == 2)


def test_a_background_job_stops_a_server_that_has_only_just_started(tmp_path, postgresql):
    (tmp_path / "postgres").mkdir()
    supervisor = (sys.executable, "-m", "risiti.infra.db.supervisor", tmp_path, postgresql)

    for _ in range(3):  # It has no users, so it stops its server as soon as it has started it.
        ignoring = ("sh", "-c", 'trap "" INT QUIT; exec "$@"', "sh")
        subprocess.run([*ignoring, *supervisor], env=environment(), timeout=60, check=True)


def test_missing_programs_give_the_line_that_installs_them(monkeypatch):
    monkeypatch.setattr(programs, "SEARCHED", ())
    monkeypatch.setenv("PATH", "")

    with pytest.raises(SetupError, match=r"(apt-get install -y|brew install) postgresql"):
        programs.find()


async def test_a_node_with_the_wrong_secret_key_refuses_to_start(world, tmp_path):
    for wrong in ({"secret_key": "x" * 32}, {"data_dir": tmp_path / "elsewhere"}):
        status, _, error = await world.command("serve", "--port", 0, **wrong)
        assert (status, "RISITI_SECRET_KEY" in error, "Traceback" in error) == (2, True, False)


async def test_a_migration_runs_once_and_may_not_change(database_url):
    more = shipped() | {"9999_more.sql": "CREATE TABLE more ()"}
    async with Database.open(database_url) as db:
        assert sorted(await asyncio.gather(migrate(db, more), migrate(db, more))) == [[], ["9999_more.sql"]]
        with pytest.raises(SetupError, match=r"9999_more\.sql"):
            await migrate(db, more | {"9999_more.sql": "CREATE TABLE less ()"})


async def test_no_index_can_stand_in_for_a_primary_key(database_url):
    """With no statistics the planner may pick (tenant_id, x, id) to find an id, and read the tenant's every row."""
    async with Database.open(database_url) as db:
        query = r"SELECT indexname FROM pg_indexes WHERE schemaname = 'public' AND indexdef ~ '\(tenant_id, .+, id\)$'"
        assert await db.fetch(query) == []
