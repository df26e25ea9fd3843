"""Setting up a RADIUS database and routers."""

import asyncio
import json
import ssl
from datetime import UTC, datetime, timedelta
from ipaddress import ip_network

import pytest
from cryptography import x509
from cryptography.hazmat.primitives import hashes, serialization
from cryptography.hazmat.primitives.asymmetric import ec

from risiti.tenants import tenants
from risiti.tenants.keys import operator_of
from risiti.testing.sandbox.radius_tables import on_loopback, open_radius_tables
from risiti.testing.sandbox.router import open_router

DATABASES = "/v1/radius_databases"


@pytest.fixture
async def tables(world, cluster):
    async with open_radius_tables(cluster, world.clock) as tables:
        yield tables


async def refusal(merchant, path, form, method="POST"):
    reply = await merchant.request(method, path, form)
    return reply.status, reply.json.get("detail")


async def test_two_tenants_cannot_share_a_database_however_it_is_spelt(world, merchant, tables, cluster):
    ours, other = await merchant.post(DATABASES, tables.form), await world.merchant()
    async with on_loopback(cluster, tables.name, "other") as port:
        respelt = tables.form | {"host": "127.1", "port": port, "password": "other"}
        status, detail = await refusal(other, DATABASES, respelt)
        assert status == 409 and "cannot be shared" in detail

        await merchant.patch(f"{DATABASES}/{ours['id']}", {"enabled": False})
        await other.post(DATABASES, respelt)

    assert (await refusal(merchant, f"{DATABASES}/{ours['id']}", {"enabled": True}, "PATCH"))[0] == 409
    assert (await other.request("GET", f"{DATABASES}/{ours['id']}")).status == 404


async def test_a_database_is_tried_before_it_is_saved(world, merchant, tables):
    own = await world.db.fetchval("SELECT current_database()")
    for wrong, words in [
        ({"database": own}, "Risiti's own"),
        ({"database": "postgres"}, "lacks FreeRADIUS's schema"),
        ({"password": "wrong"}, "password authentication failed"),
        ({"password": ""}, "password"),
        ({"tls": "verify"}, "does not offer TLS"),
        ({"host": "postgresql://radius@127.0.0.1/radius"}, "host"),
        ({"host": "a..b"}, "does not name a host"),
    ]:
        status, detail = await refusal(merchant, DATABASES, tables.form | wrong)
        assert status == 422 and words in detail, detail
    await tables.pool.execute(f"REVOKE INSERT ON radreply FROM {tables.name}")
    assert "permission denied for table radreply" in (await refusal(merchant, DATABASES, tables.form))[1]
    assert await merchant.all("radius_databases") == []
    assert await tables.pool.fetchval("SELECT count(*) FROM radcheck") == 0


async def test_secrets_are_sealed_never_shown_and_not_sent_to_a_new_address(world, isp, merchant):
    router = await isp.router()
    rows = [await world.db.fetch(f"TABLE {table}") for table in ("routers", "radius_databases", "audit", "jobs")]
    seen = json.dumps([await merchant.all("routers"), await merchant.all("radius_databases")])
    seen += str([dict(row) for each in rows for row in each])
    assert router.secret not in seen and isp.tables.password not in seen

    status, detail = await refusal(merchant, f"{DATABASES}/{isp.database['id']}", {"host": "127.1"}, "PATCH")
    assert status == 422 and detail.startswith("password")


@pytest.mark.settings(worker=False)
async def test_the_machines_own_postgresql_settings_are_not_used(world, merchant, tables, monkeypatch):
    async with world.db.transaction(), world.db.transaction():
        pass  # Risiti's own pool, which does read them, now has the connections that it needs.
    with monkeypatch.context() as patch:
        for name in ("PGPASSWORD", "PGSSLMODE", "PGSSLNEGOTIATION", "PGTARGETSESSIONATTRS", "PGGSSLIB", "PGSSLCERT"):
            patch.setenv(name, tables.password)
        assert (await merchant.request("POST", DATABASES, tables.form | {"password": "wrong"})).status == 422
        assert (await merchant.request("POST", DATABASES, tables.form)).status == 201


def certificate_for_localhost(file):
    key, now = ec.generate_private_key(ec.SECP256R1()), datetime.now(UTC)
    name = x509.Name.from_rfc4514_string("CN=localhost")
    builder = x509.CertificateBuilder(name, name, key.public_key(), 1, now - timedelta(1), now + timedelta(1))
    names = x509.SubjectAlternativeName([x509.DNSName("localhost")])
    pem, plain = serialization.Encoding.PEM, serialization.NoEncryption()
    certificate = builder.add_extension(names, critical=False).sign(key, hashes.SHA256()).public_bytes(pem)
    file.write_bytes(certificate + key.private_bytes(pem, serialization.PrivateFormat.PKCS8, plain))
    return str(file)


async def test_tls_checks_the_name_and_offers_no_certificate_of_this_machine(merchant, tables, tmp_path, monkeypatch):
    file, offered = certificate_for_localhost(tmp_path / "localhost.pem"), []
    context = ssl.create_default_context(ssl.Purpose.CLIENT_AUTH, cafile=file)
    context.load_cert_chain(file)
    context.verify_mode = ssl.CERT_OPTIONAL

    async def handshake(reader, writer):
        await reader.readexactly(8)
        writer.write(b"S")
        await writer.start_tls(context)
        if await reader.read(1):  # It trusts us, and has begun to log in.
            offered.append(writer.get_extra_info("peercert"))
        writer.close()

    async def trusts(host, tls):
        before = len(offered)
        await refusal(merchant, DATABASES, tables.form | {"host": host, "tls": tls, "port": port})
        return len(offered) > before

    monkeypatch.setenv("PGSSLCERT", file)
    async with await asyncio.start_server(handshake, "127.0.0.1", 0) as server:
        port = server.sockets[0].getsockname()[1]
        assert (await trusts("localhost", "verify"), await trusts("localhost", "require")) == (False, True)
        monkeypatch.setenv("SSL_CERT_FILE", file)
        assert (await trusts("localhost", "verify"), await trusts("127.0.0.1", "verify")) == (True, False)
    assert offered == [None, None]


@pytest.mark.settings(allow_networks="")
async def test_the_guard_runs_on_saving_and_again_on_connecting(world, merchant, tables):
    router = await world.stack.enter_async_context(open_router(tables))
    forms = {DATABASES: tables.form, "/v1/routers": router.form}

    async def allow(*networks):
        await tenants.allow(world.db, operator_of(merchant.tenant).actor, networks, world.clock.now())

    for path, form in forms.items():
        status, detail = await refusal(merchant, path, form)
        assert status == 422 and "not a public address" in detail
    await allow(ip_network("127.0.0.1/32"))
    saved = {path: await merchant.post(path, form) for path, form in forms.items()}
    await allow()
    for path, row in saved.items():
        check = await merchant.post(f"{path}/{row['id']}/check")
        assert not check["ok"] and "not a public address" in check["findings"][0]["message"]
    assert router.datagrams == []


async def test_another_database_at_the_same_address_is_not_written(world, isp):
    await world.db.execute("UPDATE radius_databases SET identity = 'the one that was there'")

    await isp.subscriber("amina", password=None)

    assert "Another database answers" in (await isp.notes("radius.login"))[0]
    assert await isp.tables.attributes("amina") == {}


async def test_a_routers_check_finds_a_wrong_secret_and_touches_no_session(isp, merchant, impatient):
    router = await isp.router(secret="mistyped")
    path, session = f"/v1/routers/{router.view['id']}", await router.connect("amina")
    assert "wrong secret" in (await merchant.post(f"{path}/check"))["findings"][0]["message"]

    changed = await merchant.patch(path, {"secret": router.secret, "name": "Tower"})

    assert (changed["name"], changed["port"], changed["method"]) == ("Tower", router.port, "disconnect")
    assert (await merchant.post(f"{path}/check"))["ok"]
    assert router.sessions == [session]
    assert (await refusal(merchant, "/v1/routers", router.form))[0] == 409
    assert (await refusal(merchant, path, {"port": None}, "PATCH"))[0] == 422
    assert (await refusal(merchant, "/v1/routers/rtr_0", {}, "PATCH"))[0] == 404
