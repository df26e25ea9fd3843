"""Conformance: Airtel's sample bodies, as callbacks and as the replies of a server on loopback."""

import json
from dataclasses import replace

import pytest

from risiti.common.money import Money
from risiti.rails.airtel import forms, signing
from risiti.rails.calls import ProviderError
from risiti.rails.notice import Hint, Paid, Pending
from risiti.rails.sending import Destination, NeverReceived
from tests.support.helpers import sample
from tests.support.replay import attempt, replaying, transfer

PAID, FAILED, SENT = (
    "6e1f0b7c94d2483aa5c7310e8f2b9d46",
    "d48a27c05be14f96837c1a60e9f5b2d3",
    "92c7e5a1f0364b8d9e24d7b3a1c6058f",
)
PROMPT = replace(attempt(PAID), amount=Money(15_050, "ZMW"), phone="+260970000201", order_reference="Order #1042")
PAYOUT = replace(
    transfer(SENT), amount=Money(8000, "ZMW"), destination=Destination(phone="+260970000202"), reason="Payout 77"
)


def body(name):
    return sample(f"airtel/{name}.json")


@pytest.fixture
async def airtel():
    async with replaying("airtel", client_id="id", client_secret="s", country="ZM", encrypted_pin="A" * 172) as replay:
        yield replay


async def test_requests_are_written_as_the_samples_are(airtel):
    network, payout = airtel.rail.network, json.loads(body("disbursement_v2_request"))

    assert forms.of_prompt(PROMPT, network) == body("push_request")
    assert json.loads(forms.of_payout(PAYOUT, network, payout["pin"])) == payout
    assert signing.signature(body("push_request"), bytes(range(32)), bytes(range(16))).endswith("fem3Mu7IRQ==")

    airtel.replies = {"/auth/oauth2/token": body("token"), "*": body("encryption_keys")}
    token, key = await airtel.rail.api._fetch_token(), await airtel.rail.api._fetch_key()
    assert (token.value, token.lasts_seconds, signing.public_key(key.value).key_size) == ("example-token", 180, 2048)


async def test_a_prompt_is_paid_only_when_an_enquiry_says_so(airtel):
    async def asked(name, id=PAID):
        airtel.replies["*"] = body(name)
        return [each.says for each in await airtel.rail.query(replace(PROMPT, provider_reference=id))]

    airtel.replies["*"] = body("push_accepted")
    assert (await airtel.rail.collect(PROMPT)).provider_reference == PAID
    assert [airtel.read(body(name)).says for name in ("callback_paid", "callback_failed")] == [Hint(PAID), Hint(FAILED)]
    assert (await asked("enquiry_pending"), await asked("enquiry_not_found")) == ([Pending()], [])
    code = "MP260314.0915.A10427"
    paid = Paid(keys=(f"airtel-zm:{code}", f"airtel:{PAID}"), number=code, network="airtel-zm")
    assert await asked("enquiry_paid") == [paid]
    (failed,) = await asked("enquiry_failed", FAILED)
    assert (failed.kind, failed.message) == ("decline", "The Airtel Money PIN was wrong.")


async def test_a_payouts_reply_and_its_enquiry_have_one_key(airtel):
    airtel.replies["*"] = body("disbursement_paid")
    (reply,) = (await airtel.rail.send(PAYOUT, None)).notices
    airtel.replies["*"] = body("disbursement_enquiry_paid")
    (asked,) = await airtel.rail.query_payout(PAYOUT)

    assert reply.says == Paid(keys=(f"airtel:{SENT}",), number="CI260314.1002.H30671")
    assert asked.says == replace(reply.says, number=None)
    airtel.replies["*"] = body("enquiry_not_found")
    with pytest.raises(NeverReceived):
        await airtel.rail.query_payout(PAYOUT)


@pytest.mark.parametrize(
    ("name", "status", "kind", "halts"),
    [
        ("disbursement_ambiguous", 200, "unknown", False),
        ("disbursement_duplicate", 200, "unknown", False),
        ("disbursement_bad_pin", 200, "config", True),
        ("error_router", 400, "config", False),
        ("error_token", 401, "config", False),
    ],
)
async def test_each_refusal_has_its_class(airtel, name, status, kind, halts):
    airtel.replies["*"] = status, body(name)

    with pytest.raises(ProviderError) as raised:
        await airtel.rail.send(PAYOUT, None)

    assert (raised.value.failure.kind, raised.value.failure.halts) == (kind, halts)


async def test_the_reply_to_a_call_that_risiti_does_not_make_is_never_taken_for_a_payment(airtel):
    for name in ("refund_response", "balance", "user", "transactions"):
        airtel.replies["*"] = body(name)
        with pytest.raises(ProviderError) as raised:
            await airtel.rail.query(PROMPT)
        assert raised.value.may_have_acted
