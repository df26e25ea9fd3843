"""Setting channels up, and email against a real SMTP server."""

import json
from ipaddress import ip_network

import pytest

from risiti.infra.audit import Actor
from risiti.tenants import tenants


async def refused_field(merchant, method, path, body):
    reply = await merchant.request(method, path, body)
    assert reply.status == 422, reply.body
    return reply.json["errors"][0]["field"]


async def try_mail(merchant, credentials, to="owner@example.com"):
    channel = await merchant.post("/v1/channels", {"gateway": "smtp", "credentials": credentials})
    return await merchant.post(f"/v1/channels/{channel['id']}/test", {"to": to})


async def test_a_channel_is_tested_and_changed_and_never_shows_its_secret(world, merchant, sms):
    path = f"/v1/channels/{sms.id}"
    wrong = await merchant.patch(path, {"name": "Main", "credentials": {"api_key": "a-wrong-key"}})
    assert (wrong["name"], wrong["settings"]) == ("Main", {"username": "sandbox", "sender": "RISITI"})
    assert (await merchant.post(f"{path}/test", {"to": "0711 000 102"}))["result"] == "config"
    assert (await merchant.get(path))["last_failure"] == {"result": "config", "detail": "HTTP 401"}

    assert (await merchant.patch(path, {"credentials": {"api_key": f" {sms.key}\n"}}))["last_failure"] is None
    assert (await merchant.post(f"{path}/test", {"to": "0711 000 102"}))["result"] == "sent"
    assert [text.to for text in sms.sent] == ["+254711000102"]
    stored = await world.db.fetch(
        "SELECT channels::text, sealed FROM channels UNION ALL SELECT audit::text, '' FROM audit"
    )
    assert sms.key not in json.dumps(await merchant.all("channels")) + repr([tuple(row) for row in stored])
    assert (await (await world.merchant()).request("POST", f"{path}/test", {"to": "0711000102"})).status == 404


async def test_a_wrong_channel_is_refused_by_field(world, merchant, mail_server):
    form, mail = world.sandbox.sms["termii"].channel(), (await mail_server()).credentials
    cases = [
        ("gateway", form | {"gateway": "pigeon"}),
        ("base_url", form | {"base_url": None}),  # A test tenant texts no real phone.
        ("credentials.api_key", form | {"credentials": {"sender": "RISITI"}}),
        ("credentials.api_key", form | {"credentials": {"sender": "RISITI", "api_key": "a\r\nX: y"}}),
        ("credentials.host", form | {"credentials": form["credentials"] | {"host": "localhost/path"}}),
        ("credentials", {"gateway": "smtp", "credentials": mail | {"security": "none"}}),
        ("credentials.certificate", {"gateway": "smtp", "credentials": mail | {"certificate": "é"}}),
        ("credentials.sender", {"gateway": "smtp", "credentials": mail | {"sender": "Us <a@example.com>"}}),
    ]
    for field, body in cases:
        assert await refused_field(merchant, "POST", "/v1/channels", body) == field
    assert await refused_field(await world.merchant(live=True), "POST", "/v1/channels", form) == "base_url"


async def test_a_new_address_gets_no_secret_that_was_not_sent_again(world, merchant, sms, mailbox, mail_server):
    moves = {
        sms.id: {"base_url": world.sandbox.sms["termii"].url},
        mailbox.id: {"credentials": {"port": (await mail_server()).credentials["port"]}},
    }
    for id, move in moves.items():
        assert await refused_field(merchant, "PATCH", f"/v1/channels/{id}", move) == "credentials"
    await merchant.patch(f"/v1/channels/{sms.id}", moves[sms.id] | {"credentials": {"api_key": "another"}})


@pytest.mark.settings(allow_networks="")
async def test_the_guard_checks_on_saving_and_again_on_connecting(world, merchant, mail_server):
    sms, mailbox = world.sandbox.sms["termii"], await mail_server()
    forms = {"base_url": sms.channel(), "credentials.host": {"gateway": "smtp", "credentials": mailbox.credentials}}
    for field, form in forms.items():
        assert await refused_field(merchant, "POST", "/v1/channels", form) == field

    operator = Actor.engine(merchant.tenant.id)
    await tenants.allow(world.db, operator, [ip_network("127.0.0.0/8")], world.clock.now())
    saved = [await merchant.post("/v1/channels", form) for form in forms.values()]
    await tenants.allow(world.db, operator, [], world.clock.now())
    for channel, to in zip(saved, ("0711000102", "owner@example.com"), strict=True):
        outcome = await merchant.post(f"/v1/channels/{channel['id']}/test", {"to": to})
        assert "is not a public address" in outcome["detail"]
    assert (sms.requests, mailbox.mails) == (0, [])


async def test_mail_goes_over_starttls_tls_or_neither(merchant, mail_server):
    for security in ("starttls", "tls", "none"):
        mailbox = await mail_server(security)
        assert await try_mail(merchant, mailbox.credentials | {"sender_name": "Mũthoni, Ltd"}) == {
            "result": "sent",
            "detail": "Queued",
        }
        assert mailbox.mails[0]["From"].addresses[0].display_name == "Mũthoni, Ltd"


async def test_mail_is_not_sent_to_a_server_that_cannot_prove_its_name(merchant, mail_server):
    for security in ("starttls", "tls"):
        mailbox = await mail_server(security)
        for change in ({"certificate": None}, {"host": "127.0.0.1"}):
            outcome = await try_mail(merchant, mailbox.credentials | change)
            assert (outcome["result"], "certificate" in outcome["detail"]) == ("config", True), outcome
        assert mailbox.mails == []
    plain = await mail_server("none")
    assert (await try_mail(merchant, plain.credentials | {"security": "starttls"}))["result"] == "config"
    assert plain.mails == []


async def test_a_mail_servers_refusals_are_classed(merchant, mail_server):
    mailbox = await mail_server()
    assert (await try_mail(merchant, mailbox.credentials | {"password": "wrong"}))["result"] == "config"
    assert (await try_mail(merchant, mailbox.credentials, "=?utf-8?q?=0A?=@example.com"))["result"] == "recipient"
    refusals = {"550 5.1.1 No such user": "recipient", "554 5.7.1 Relay denied": "config", "451 Try later": "outage"}
    for refusal, result in refusals.items():
        mailbox.refusal = refusal
        assert await try_mail(merchant, mailbox.credentials) == {"result": result, "detail": refusal}
    mailbox.refusal, mailbox.hangs_up = None, True
    assert (await try_mail(merchant, mailbox.credentials))["result"] == "unknown"
