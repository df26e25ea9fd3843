"""What is particular to MySQL and MariaDB."""

import asyncio
from datetime import timedelta
from ipaddress import ip_network

import pytest

from risiti.features.access import backends
from risiti.features.access.health import Unreachable
from risiti.features.access.radius import connecting
from tests.features.access.isp import Isp
from tests.features.access.test_setup import DATABASES, refusal
from tests.support.freeradius import stock
from tests.support.mariadb import open_mysql_tables

LOOPBACK = [ip_network("127.0.0.1/32")]


async def test_a_database_is_tried_before_it_is_saved_and_cannot_be_shared(world, merchant, mariadb):
    schema = stock("schema.sql", "mysql") + "ALTER TABLE radcheck ENGINE = MyISAM"
    tables = await world.stack.enter_async_context(open_mysql_tables(mariadb, world.clock, schema))
    empty = await world.stack.enter_async_context(open_mysql_tables(mariadb, world.clock, "SELECT 1"))
    for wrong, words in [
        (empty.form, "lacks FreeRADIUS's schema"),
        ({"password": "wröng ✓"}, "Access denied"),
        ({"tls": "require"}, "does not offer TLS"),
    ]:
        status, detail = await refusal(merchant, DATABASES, tables.form | wrong)
        assert status == 422 and words in detail, detail

    ours, other = await merchant.post(DATABASES, tables.form), await world.merchant()

    assert (ours["kind"], ours["port"]) == ("mysql", mariadb.port)
    assert await tables.pool.fetch("SELECT username FROM radcheck") == [{"username": "risiti identity"}]
    assert (await refusal(other, DATABASES, tables.form | {"host": "127.1"}))[0] == 409
    assert (await merchant.post(f"{DATABASES}/{ours['id']}/check"))["ok"]
    await tables.pool.execute("DELETE FROM radcheck")
    assert "Another database" in str(await merchant.post(f"{DATABASES}/{ours['id']}/check"))


async def test_text_stays_text_and_a_session_keeps_its_time_and_spelling(world, merchant, mariadb):
    isp = await Isp.open(merchant, mariadb)
    subscription, password = await isp.subscriber("amina"), "x'); DELETE FROM radcheck; -- %s $1"
    await merchant.post(f"/v1/subscriptions/{subscription['id']}/password", {"password": password})
    await isp.tables.start_session("192.0.2.1", "s1", "AMINA", "")

    session = await (await backends.of_tenant(world.engine, merchant.tenant.id)).find_session("amina", 1)

    assert (await isp.tables.attributes("amina"))["Cleartext-Password"] == password
    assert (session.login, session.address, session.nas_address) == ("AMINA", None, "192.0.2.1")
    assert abs(session.started_at - world.clock.now()) < timedelta(minutes=1)


async def test_the_guard_comes_first_and_something_else_at_the_port_gives_a_clear_error():
    callers = []

    async def greet(reader, writer):
        callers.append(writer)
        writer.write(b"\x05\0\0\0hello")
        writer.close()

    async with await asyncio.start_server(greet, "127.0.0.1", 0) as listener:
        where = {"host": "127.0.0.1", "port": listener.sockets[0].getsockname()[1], "database": "billing", "tls": "off"}
        server = connecting.Server(kind="mysql", user="u", password="p", **where)
        for allowed, words, calls in (([], "not a public address", 0), (LOOPBACK, "The billing database at", 1)):
            with pytest.raises(Unreachable, match=words):
                async with connecting.connect(server, allowed, "billing database"):
                    pass
            assert len(callers) == calls
