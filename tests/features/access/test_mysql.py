"""What is particular to MySQL and MariaDB."""

import asyncio
import json
from datetime import UTC, datetime, timedelta
from ipaddress import ip_network

import pytest
from cryptography import x509
from cryptography.hazmat.primitives import hashes, serialization
from cryptography.hazmat.primitives.asymmetric import ec

from risiti.features.access import backends
from risiti.features.access.health import Unreachable
from risiti.features.access.radius import connecting, mysql
from risiti.idempotency.keys import fingerprint
from tests.features.access.isp import Isp
from tests.features.access.test_setup import DATABASES, refusal
from tests.support.freeradius import stock
from tests.support.mariadb import open_mysql_tables, running_mariadb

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


async def test_a_password_cannot_be_guessed_back_from_a_stored_request(world, merchant, mariadb):
    isp = await Isp.open(merchant, mariadb)
    path = f"/v1/subscriptions/{(await isp.subscriber('amina'))['id']}/password"
    replies = [await merchant.request("POST", path, {"password": each}, key="k") for each in ("1234", "1234", "5678")]
    await merchant.request("POST", DATABASES, isp.tables.form)
    await merchant.post("/v1/channels", channel := next(iter(world.sandbox.sms.values())).channel())

    assert [each.status for each in replies] == [200, 200, 422]
    stored = {each for (each,) in await world.db.fetch("SELECT fingerprint FROM risiti_idempotency_keys")}
    guesses = {fingerprint(json.dumps(body).encode()) for body in ({"password": "1234"}, isp.tables.form, channel)}
    assert stored and not stored & guesses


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


def certificate_for(host, folder):
    key, name = ec.generate_private_key(ec.SECP256R1()), x509.Name.from_rfc4514_string(f"CN={host}")
    dates = datetime(2020, 1, 1, tzinfo=UTC), datetime(2120, 1, 1, tzinfo=UTC)
    certificate = x509.CertificateBuilder(name, name, key.public_key(), 1, *dates).sign(key, hashes.SHA256())
    pem, plain = serialization.Encoding.PEM, serialization.NoEncryption()
    file = folder / "server.pem"
    file.write_bytes(key.private_bytes(pem, serialization.PrivateFormat.PKCS8, plain) + certificate.public_bytes(pem))
    return file


async def test_tls_encrypts_and_verify_needs_a_trusted_certificate_with_the_name(tmp_path, monkeypatch):
    file = certificate_for("localhost", tmp_path)
    async with (
        running_mariadb(f"--ssl-cert={file}", f"--ssl-key={file}") as mariadb,
        open_mysql_tables(mariadb, None, "SELECT 1") as tables,
    ):

        async def ask(tls, host="localhost", query="SHOW SESSION STATUS LIKE 'Ssl_version'"):
            server = connecting.Server(**tables.form | {"tls": tls, "host": host})
            async with connecting.connect(server, LOOPBACK) as db:
                return (await db.fetchrow(query))["Value"]

        assert await ask("off") == "" and (await ask("require")).startswith("TLS")
        with pytest.raises(Unreachable, match=r"cannot be verified \(self.signed"):
            await ask("verify")
        monkeypatch.setenv("SSL_CERT_FILE", str(file))
        assert (await ask("verify")).startswith("TLS")
        with pytest.raises(Unreachable, match=r"cannot be verified \(IP address mismatch"):
            await ask("verify", "127.0.0.1")

        monkeypatch.setattr(mysql, "_LARGEST_REPLY", 2**20)
        for tls in ("off", "require"):
            with pytest.raises(Unreachable, match="reply is larger than 1 MB"):
                await ask(tls, query="SELECT REPEAT('x', 1000) AS Value FROM seq_1_to_3000")


async def test_a_server_gets_no_file_and_cannot_put_a_password_in_an_error_or_the_log(mariadb, tmp_path, caplog):
    (file := tmp_path / "private").write_text("private")
    async with open_mysql_tables(mariadb, None, "CREATE TABLE words (word varchar(20) UNIQUE)") as tables:
        async with connecting.connect(connecting.Server(**tables.form), LOOPBACK) as db:
            with pytest.raises(Unreachable):
                await db.execute("LOAD DATA LOCAL INFILE $1 INTO TABLE words", str(file))
            await db.execute("INSERT INTO words VALUES ($1)", "hunter2")
            assert await db.fetchval("SELECT $1 + 0", "hunter2") == 0  # The server warns, and quotes it.
            with pytest.raises(Unreachable, match="Duplicate entry") as refused:
                await db.execute("INSERT INTO words VALUES ($1)", "hunter2")
        assert await tables.pool.fetch("SELECT word FROM words") == [{"word": "hunter2"}]
    assert "hunter2" not in caplog.text + str(refused.value)
