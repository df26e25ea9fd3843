"""The address guard: as a pure function, and against our own loopback server."""

from ipaddress import ip_network

import pytest

from risiti.infra.net import guard, proxies

NOT_PUBLIC = """
    127.0.0.1 0.0.0.0 10.1.2.3 172.16.0.1 192.168.1.1 169.254.169.254 100.64.0.1 224.0.0.1 255.255.255.255
    :: ::1 fe80::1 fd00::1 ff02::1 ::ffff:127.0.0.1 64:ff9b::a00:1 2002:7f00:1:: ::127.0.0.1"""


@pytest.mark.parametrize("address", NOT_PUBLIC.split())
def test_an_address_that_is_not_public_is_blocked(address):
    with pytest.raises(guard.Blocked):
        guard.check(address, ())


def test_public_and_allowed_addresses_pass():
    assert all(map(guard.is_public, ["196.201.214.200", "2a00:1450::1", "::ffff:196.201.214.200"]))
    assert guard.within("::ffff:10.1.2.3", [ip_network("10.0.0.0/8")])


@pytest.mark.parametrize(
    ("peer", "forwarded", "sender"),
    [
        ("203.0.113.9", ["1.1.1.1"], "203.0.113.9"),
        ("10.0.0.1", ["1.1.1.1, 203.0.113.9", "10.0.0.2"], "203.0.113.9"),
        ("10.0.0.1", ["203.0.113.9:5000"], "203.0.113.9"),
        ("::ffff:10.0.0.1", ["[2001:db8::1]:443"], "2001:db8::1"),
        ("10.0.0.1", ["1.1.1.1, unknown"], None),
        ("10.0.0.1", [], "10.0.0.1"),
    ],
)
def test_the_sender_is_the_nearest_untrusted_hop(peer, forwarded, sender):
    assert proxies.sender(peer, forwarded, [ip_network("10.0.0.0/8")]) == sender


@pytest.mark.settings(allow_networks="")
async def test_loopback_is_refused_on_saving_and_again_on_connecting(world, merchant):
    for host in ("127.0.0.1", "localhost", "2130706433"):
        reply = await merchant.request("POST", "/v1/endpoints", {"url": world.shop.url.replace("127.0.0.1", host)})
        assert (reply.status, reply.json["errors"][0]["field"]) == (422, "url")

    assert (await world.command("tenant", "allow", "127.0.0.0/8", "--tenant", merchant.tenant.id))[0] == 0
    await merchant.post("/v1/endpoints", {"url": world.shop.url, "types": ["order.cancelled"]})
    assert (await (await world.merchant()).request("POST", "/v1/endpoints", {"url": world.shop.url})).status == 422
    await world.db.execute("UPDATE tenants SET allow_networks = '{}'")
    await merchant.post(f"/v1/orders/{(await merchant.order('A-1'))['id']}/cancel")
    await world.until_idle()

    (job,) = await merchant.all("jobs", kind="webhook.deliver")
    assert "not a public address" in job["history"][0]["note"]
    assert world.shop.deliveries == []
