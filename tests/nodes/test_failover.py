"""What a failover does to a node's connections. `python -m benchmarks.failover` tries a whole one."""

import asyncio
import ctypes
import re
import socket
import struct
import subprocess
import sys

import pytest
import yaml
from structlog.testing import capture_logs

from risiti.errors import SetupError
from risiti.features.operations import metrics, standbys
from risiti.infra.db import Database, DatabaseDown, Notification, connecting, pool
from risiti.outbox import leases
from tests.support.helpers import ROOT, eventually
from tests.support.money_out import payout_form
from tests.support.servers import ask, free_port, open_servers, url_at
from tests.support.world import open_world

_SO_ATTACH_FILTER = 26
_DROP_EVERY_PACKET = ctypes.create_string_buffer(struct.pack("HBBI", 6, 0, 0, 0))  # In BPF, "return 0".
_WAITING_FOR_STANDBY = "SELECT count(*) FROM pg_stat_activity WHERE wait_event = 'SyncRep'"


@pytest.fixture(scope="module")
async def primary(postgresql):
    async with open_servers() as servers:
        yield await servers.primary()


@pytest.fixture
def silent_port():
    with socket.create_server(("127.0.0.1", 0)) as listener:
        yield listener.getsockname()[1]


@pytest.fixture
def sockets(monkeypatch):
    """Those of Risiti's connections, which give up after two seconds of silence."""
    opened, end_when_silent = [], connecting._end_when_silent
    for name, value in {"TCP_KEEPIDLE": 1, "TCP_KEEPINTVL": 1, "TCP_USER_TIMEOUT": 1500}.items():
        assert name in connecting._TCP_OPTIONS
        monkeypatch.setitem(connecting._TCP_OPTIONS, name, value)
    monkeypatch.setattr(connecting, "_end_when_silent", lambda sock: (opened.append(sock), end_when_silent(sock)))
    return opened


async def configure(port, name, value):
    await ask(port, f"ALTER SYSTEM SET {name} = '{value}'")
    await ask(port, "SELECT pg_reload_conf()")
    await eventually(lambda: ask(port, f"SELECT current_setting('{name}') = '{value}'"))


async def test_the_primary_is_found_behind_a_silent_host_and_a_dead_one(primary, silent_port):
    async with Database.open(url_at(silent_port, free_port(), primary)) as db:
        assert await db.fetchval("SELECT inet_server_port()") == primary


async def test_of_several_hosts_each_ones_refusal_is_shown(primary):
    with pytest.raises(SetupError, match=f':{(dead := free_port())}: .+:{primary}: role "nobody" does not exist'):
        async with Database.open(url_at(dead, primary).replace("risiti@", "nobody@")):
            pass


async def test_a_certificate_that_was_not_copied_is_named(primary, tmp_path):
    with pytest.raises(SetupError, match=f"gives {tmp_path}/ca.crt as sslrootcert"):
        async with Database.open(f"{url_at(primary)}?sslmode=verify-full&sslrootcert={tmp_path}/ca.crt"):
            pass


async def test_a_set_up_that_would_fail_at_the_failover_is_reported_at_the_start(postgresql, tmp_path):
    async def warnings():
        with capture_logs() as lines:
            await standbys.check(world.engine)
        return {line["event"]: line.get("host") for line in lines}

    async def gauges():
        text = (await metrics.exposition(world.db, world.clock.now())).decode()
        return dict(re.findall(r"^risiti_database_(\w+) (\d)", text, re.MULTILINE))

    async with open_servers() as servers:
        standby, mistyped = await servers.synchronous_standby(primary := await servers.primary()), free_port()
        await ask(primary, "CREATE ROLE plain LOGIN")
        await ask(primary, "GRANT ALL ON SCHEMA public TO plain")
        url = url_at(primary, standby, mistyped).replace("risiti@", "plain@")
        async with open_world(worker=False, database_url=url, data_dir=tmp_path) as world:
            assert await warnings() == {"database_host_out_of_reach": f"127.0.0.1:{mistyped}"}
            assert await gauges() == {"standbys": "1", "synchronous": "1"}

            status, _, said = await world.command("worker", database_url=url_at(standby))
            assert (status, "names a standby" in said) == (2, True)

            await configure(primary, "synchronous_standby_names", "")
            assert "standby_not_synchronous" in await warnings()
            assert await gauges() == {"standbys": "1", "synchronous": "0"}


@pytest.mark.skipif(sys.platform != "linux", reason="it drops packets with a socket filter")
async def test_connections_to_a_machine_that_falls_silent_are_replaced(primary, sockets):
    heard = []
    async with Database.open(url_at(primary), 2) as db, asyncio.TaskGroup() as tasks:
        listener = tasks.create_task(db.listen("news", heard.append))
        awaiting_result = asyncio.create_task(db.execute("SELECT pg_sleep(600)"))
        await eventually(lambda: db.fetchval("SELECT count(*) FROM pg_stat_activity WHERE wait_event = 'PgSleep'"))
        await eventually(lambda: heard == [""])

        for sock in sockets[1:]:  # The first only looked for a pooler.
            program = struct.pack("HP", 1, ctypes.addressof(_DROP_EVERY_PACKET))
            sock.setsockopt(socket.SOL_SOCKET, _SO_ATTACH_FILTER, program)
        async with asyncio.timeout(30):
            ends = await asyncio.gather(awaiting_result, db.execute("SELECT 1"), return_exceptions=True)

        await ask(primary, "SELECT pg_terminate_backend(pid) FROM pg_stat_activity WHERE wait_event = 'PgSleep'")
        assert [type(each) for each in ends] == [DatabaseDown, DatabaseDown]
        await eventually(lambda: heard == ["", ""])  # So a worker looks at every lane.
        await db.execute("NOTIFY news, 'again'")
        await eventually(lambda: "again" in heard)
        listener.cancel()


async def test_a_connection_that_ends_between_two_statements_counts_as_the_database_being_down(primary):
    async def notify_too_late(tx):
        await ask(primary, f"SELECT pg_terminate_backend({await tx.fetchval('SELECT pg_backend_pid()')})")
        await eventually(lambda: pool._is_lost(tx))
        tx.notify(Notification("news"))

    async with Database.open(url_at(primary)) as db:
        with pytest.raises(DatabaseDown):
            await db.atomically(notify_too_late)


async def test_connections_to_a_server_that_takes_no_writes_are_replaced(primary):
    await ask(primary, "CREATE ROLE demoted LOGIN")
    await ask(primary, "ALTER ROLE demoted SET default_transaction_read_only = on")
    async with Database.open(url_at(primary).replace("risiti@", "demoted@"), 3) as db:
        await asyncio.gather(*(db.execute("SELECT pg_sleep(0.05)") for _ in range(3)))
        await ask(primary, "ALTER ROLE demoted RESET ALL")  # As when the name of the host moves to the new primary.

        with pytest.raises(DatabaseDown):
            await db.execute("CREATE TEMPORARY TABLE written ()")

        await asyncio.gather(*(db.execute(f"CREATE TEMPORARY TABLE written_{n} ()") for n in range(3)))


async def test_nothing_is_answered_or_sent_on_the_strength_of_rows_that_no_standby_has(primary, tmp_path):
    async with open_world(worker=False, database_url=url_at(primary), data_dir=tmp_path) as world:
        merchant = await world.merchant()
        mpesa, _ = await merchant.connect("mpesa"), await merchant.customer("AB102")
        await mpesa.confirm("UAA1000001", 400, "AB102")
        payout = await merchant.post("/v1/payouts", payout_form(mpesa), key="out")
        now = world.clock.now()
        lanes = await leases.lanes(world.db, now)
        await configure(primary, "synchronous_standby_names", "absent")
        # Commits begin to wait only when the checkpointer has read the setting too.
        await ask(primary, "CHECKPOINT")

        repeats = [
            asyncio.create_task(mpesa.confirm("UAA1000001", 400, "AB102")),
            asyncio.create_task(merchant.post("/v1/payouts", payout_form(mpesa), key="out")),
            asyncio.create_task(leases.claim(world.db, dict.fromkeys(lanes, 1), now, now)),
        ]
        try:
            await eventually(lambda: ask(primary, f"SELECT ({_WAITING_FOR_STANDBY}) = {len(repeats)}"))
            assert not any(each.done() for each in repeats)
        finally:
            await configure(primary, "synchronous_standby_names", "")

        _, replayed, claimed = await asyncio.gather(*repeats)
        assert replayed == payout
        assert payout["id"] in [job.subject_id for job in claimed]


def prepare(folder, *addresses):
    return subprocess.run([ROOT / "deploy/patroni/prepare", folder, *addresses], capture_output=True, text=True)


MACHINES = ("192.0.2.11", "192.0.2.12", "192.0.2.13")


def test_the_recipe_gives_each_machine_its_own_files_and_never_overwrites_them(tmp_path):
    folder = tmp_path / "cluster"

    assert prepare(folder, *MACHINES, "198.51.100.0/24").returncode == 0

    assert folder.stat().st_mode & 0o077 == 0
    assert [file for file in folder.glob("db*/*") if re.search("@[A-Z0-9_]+@", file.read_text())] == []
    settings = yaml.safe_load((folder / "db2/patroni.yml").read_text())
    assert (settings["name"], settings["postgresql"]["listen"]) == ("db2", "192.0.2.12:5432")
    password = (folder / "risiti.env").read_text().partition("//risiti:")[2].partition("@")[0]
    assert f"PASSWORD '{password}'" in (folder / "db3/create-database").read_text()
    assert "exists" in prepare(folder, *MACHINES, "198.51.100.0/24").stderr


@pytest.mark.parametrize(
    ("addresses", "said"),
    [
        (MACHINES, "five arguments"),
        (("db1", *MACHINES[1:], "198.51.100.0/24"), "db1 is not an IPv4 address"),
        ((MACHINES[1], *MACHINES[1:], "198.51.100.0/24"), "must differ"),
        ((*MACHINES, "198.51.100.7"), "is not a network"),
    ],
)
def test_the_recipe_refuses_wrong_addresses_and_writes_nothing(tmp_path, addresses, said):
    assert said in prepare(tmp_path / "cluster", *addresses).stderr
    assert not (tmp_path / "cluster").exists()
