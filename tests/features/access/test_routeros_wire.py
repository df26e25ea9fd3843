"""The simulated router against another's client, and our client against routers that misbehave."""

import asyncio
import ssl
from ipaddress import ip_network

import librouteros
import pytest
from librouteros.exceptions import TrapError

from risiti.features.access import speeds
from risiti.features.access.health import Unreachable
from risiti.features.access.mikrotik import api
from risiti.testing.sandbox.routeros import open_routeros

LOOPBACK = [ip_network("127.0.0.1/32")]
# On both sides of each change in the size of a word's length.
COMMENTS = ["x" * (size - len("=comment=")) for size in (0x7F, 0x80, 0x3FFF, 0x4000, 0x1FFFFF, 0x200000)]


def connect(router, port=None):
    account = api.Account(router.fingerprint, router.user, router.password)
    return api.connect(api.Target("127.0.0.1", port or router.port, LOOPBACK), account)


@pytest.mark.parametrize("version", ["6.49", "7.20"])
async def test_librouteros_can_drive_the_simulator(version):
    tls = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
    tls.check_hostname, tls.verify_mode = False, ssl.CERT_NONE

    def drive(router, session):
        where = {"host": "127.0.0.1", "port": router.port, "username": router.user, "ssl_wrapper": tls.wrap_socket}
        with pytest.raises(TrapError, match="invalid user name or password"):
            librouteros.connect(**where, password="wrong")
        client = librouteros.connect(**where, password=router.password)
        secrets, active = client.path("ppp", "secret"), client.path("ppp", "active")
        assert list(secrets) == []
        id = secrets.add(name="amina", password="a=b", service="pppoe")
        for comment in COMMENTS:
            secrets.update(**{".id": id, "disabled": True, "comment": comment})
            assert [(each["password"], each["disabled"], each["comment"]) for each in secrets] == [
                ("a=b", True, comment)
            ]
        with pytest.raises(TrapError, match="does not match any value of profile"):
            secrets.update(**{".id": id, "profile": "none"})
        assert list(client.rawCmd("/ppp/active/print", "=.proplist=.id", "?name=amina")) == [{".id": session}]
        active.remove(session)
        with pytest.raises(TrapError, match="no such item"):
            active.remove(session)
        client.close()

    async with open_routeros(version) as router:
        hers, his = await router.connect("amina"), await router.connect("baraka")
        await asyncio.to_thread(drive, router, hers[".id"])
        assert router.sessions == [his]


@pytest.mark.parametrize("version", ["6.49", "7.20"])
async def test_our_client_carries_any_value_whole_and_goes_on_after_a_refusal(version):
    known = "122f7070702f6163746976652f72656d6f7665073d2e69643d2a3100"  # As librouteros encodes it.
    assert api.sentence(["/ppp/active/remove", "=.id=*1"]).hex() == known
    async with open_routeros(version) as router, connect(router) as client:
        assert await client.find("/ppp/secret", "name") == []
        id = (await client.run("/ppp/secret/add", {"name": "1001"}))["ret"]
        with pytest.raises(api.Trap, match="already exists"):
            await client.run("/ppp/secret/add", {"name": "1001"})
        for comment in [*COMMENTS, "=disabled=yes\n/system/reboot", "Caf\udce9"]:
            await client.run("/ppp/secret/set", {".id": id, "comment": comment})
            assert await client.find("/ppp/secret", "comment", {"name": "1001"}) == [{"comment": comment}]


@pytest.mark.parametrize(
    ("reply", "said"),
    [
        (b"\xef\xff\xff\xff", "does not answer as RouterOS"),
        (b"\xf8", "does not answer as RouterOS"),
        (b"\x02hi\0", "does not answer as RouterOS"),
        (b"\x06!fatal\x03bye\0", "closed the connection"),
        (b"\x05!do", "closed the connection"),
        (b"\x05!done\x07=ret=ab\0", "older than 6.43"),
    ],
)
async def test_a_strange_answer_is_put_in_plain_words(reply, said):
    async def answer(reader, writer):
        await reader.read(100)
        writer.write(reply)
        writer.close()

    async with open_routeros() as router, await asyncio.start_server(answer, "127.0.0.1", 0, ssl=router.tls) as server:
        with pytest.raises(Unreachable, match=said):
            async with connect(router, server.sockets[0].getsockname()[1]):
                pass


def test_a_speed_is_the_same_however_it_is_spelt():
    assert all(speeds.gives(each, "5000k/5000k") for each in ("5M", "5M/5000000", "5000K/5M 8M/8M 4M/4M 8/8"))
    assert not any(speeds.gives(each, "5000k/10000k") for each in (None, "", "10M/5M", "5M", "fast"))
    assert not speeds.gives("5M/10M", "5000k/10000k 8M/16M")
