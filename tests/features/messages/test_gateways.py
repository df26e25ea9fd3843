"""Each SMS adapter against a simulator that shares no code with it, and against replies that no simulator gives."""

import json
from datetime import UTC, datetime
from ipaddress import ip_network

import pytest

from risiti.features.messages.gateways import GATEWAYS
from risiti.features.messages.gateways.gateway import Letter, Reach
from risiti.infra.net.http import Clients, Reply
from risiti.testing.sandbox.server import open_sandbox

NAMES = sorted(GATEWAYS.keys() - {"smtp"})
PHONE = "+254711000102"
AWKWARD = 'Nyambura "M" &to=254799999999&mobile=254799999999", "to": "x"} 100% ñ ₦\r\nsecond line'


@pytest.fixture
async def sandbox():
    async with open_sandbox() as sandbox:
        yield sandbox


def adapter(simulator, **changes):
    return GATEWAYS[simulator.name].model_validate(simulator.channel()["credentials"] | changes)


async def send(simulator, text="Hello", to=PHONE, timeout_seconds=30, **changes):
    async with Clients.open(timeout_seconds) as http:
        reach = Reach(http, (ip_network("127.0.0.0/8"),), timeout_seconds, simulator.url)
        return await adapter(simulator, **changes).send(Letter("msg_1", to, "", text, datetime.now(UTC)), reach)


@pytest.mark.parametrize("name", NAMES)
async def test_a_text_arrives_as_written_at_one_number(sandbox, name):
    outcome = await send(sandbox.sms[name], AWKWARD)

    (text,) = sandbox.sms.sent
    assert (text.gateway, text.to, text.text) == (name, PHONE, AWKWARD)
    assert (outcome.result, outcome.detail) == ("sent", text.id)


@pytest.mark.parametrize("name", NAMES)
async def test_each_refusal_is_recognised_and_classed(sandbox, name):
    simulator = sandbox.sms[name]
    (secret,) = adapter(simulator).secrets
    results = [(await send(simulator, **change)).result for change in ({secret: "wrong-key"}, {"sender": "OTHER"})]
    for setting, value in (("credit", 0), ("blacklist", [PHONE]), ("request", "outage")):
        setattr(simulator.plan, setting, value)
        results.append((await send(simulator)).result)

    assert results == ["config", "config", "credit", "recipient", "outage"]
    assert simulator.sent == []


@pytest.mark.parametrize("name", NAMES)
async def test_a_number_that_no_phone_has_and_an_empty_text_are_refused(sandbox, name):
    simulator = sandbox.sms[name]

    assert {(await send(simulator, to=to)).result for to in (PHONE[:-1], "+254201000102", "+23480312")} == {"recipient"}
    assert (await send(simulator, " ")).result == "config"
    assert simulator.sent == []


async def test_the_simulators_take_every_choice_that_a_channel_offers(sandbox):
    choices = [("africastalking", {"sender": None}), ("termii", {"route": "generic"})]
    choices += [("bulksmsnigeria", {"route": "otp"})]
    choices += [("hostpinnacle", {"password": None, "api_key": sandbox.sms["hostpinnacle"].key})]

    assert [(await send(sandbox.sms[name], **choice)).result for name, choice in choices] == ["sent"] * 4


@pytest.mark.parametrize("name", NAMES)
async def test_a_reply_without_the_mark_of_success_is_never_taken_as_sent(sandbox, name):
    gateway = adapter(sandbox.sms[name])
    odd = [b"", b"<html>OK</html>", b"{}", b"[]", b"null", b"7", b"[[]]", b"\xff", b"[" * 9999, b'{"data": "x"}']

    assert {gateway.outcome_of(Reply(200, {}, body)).result for body in odd} == {"unknown"}
    by_status = {status: gateway.outcome_of(Reply(status, {}, b"")).result for status in (302, 401, 402, 429, 500, 504)}
    assert by_status == {302: "config", 401: "config", 402: "credit", 429: "outage", 500: "unknown", 504: "unknown"}


@pytest.mark.parametrize(
    ("name", "body", "result"),
    [
        ("termii", {"message": "Insufficient balance"}, "credit"),
        ("termii", {"message": "Queued"}, "unknown"),
        ("termii", {"message_id": 3017544054459083819856413, "message": "Successfully Sent"}, "sent"),
        ("advanta", {"responses": [{"response-code": "200", "messageid": 8290842}]}, "sent"),
        ("advanta", {"respose-code": 4090}, "outage"),
        ("bulksmsnigeria", {"data": {"status": "success", "message_id": "a"}}, "sent"),
        ("bulksmsnigeria", {"status": "error", "code": "BSNG-2012"}, "unknown"),
        ("africastalking", {"SMSMessageData": {"Recipients": [{"statusCode": 409}]}}, "recipient"),
        ("infobip", {"messages": [{"messageId": "a", "status": {"groupId": 2}}]}, "recipient"),
        ("talksasa", {"status": "success", "data": []}, "sent"),
        ("twilio", {"sid": "SM1", "status": "failed", "error_code": 21610}, "recipient"),
        ("twilio", {"code": 21212, "message": "The 'From' number is not a valid phone number."}, "config"),
    ],
)
async def test_other_shapes_inside_a_200(sandbox, name, body, result):
    assert adapter(sandbox.sms[name]).outcome_of(Reply(200, {}, json.dumps(body).encode())).result == result


async def test_africas_talkings_sandbox_user_has_its_own_host(sandbox):
    hosts = [adapter(sandbox.sms["africastalking"], username=name).url[0] for name in ("sandbox", "mfanonet")]
    assert hosts == ["api.sandbox.africastalking.com", "api.africastalking.com"]


async def test_a_gateway_that_hangs_may_have_sent(sandbox):
    sandbox.sms["termii"].plan.request = "hangs"

    assert (await send(sandbox.sms["termii"], timeout_seconds=2)).result == "unknown"


async def test_a_secret_that_a_refusal_quotes_is_not_kept(sandbox):
    simulator = sandbox.sms["advanta"]
    honest = simulator.reply

    def quoting(*args):
        reply = honest(*args)
        reply.text = reply.text.replace("Sender ID", f"\\u0000{simulator.key}")
        return reply

    simulator.reply = quoting

    assert (await send(simulator, sender="OTHER")).detail == "1001  [secret] is not registered"
