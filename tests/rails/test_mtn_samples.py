"""Conformance: MTN's sample bodies, as callbacks and as the replies of a server on loopback."""

import json
from dataclasses import replace

import pytest

from risiti.common.money import Money
from risiti.rails.calls import ProviderError
from risiti.rails.mtn import forms
from risiti.rails.notice import Hint, Pending
from risiti.rails.sending import Destination, NeverReceived, Original
from tests.support.helpers import sample
from tests.support.replay import attempt, replaying, transfer

KEYS = {"api_user": "user", "api_key": "key", "collection_key": "c", "disbursement_key": "d"}
COLLECTED = "3f6c1a52-8d47-4b0e-9a31-5c2e7d90b614"
ORIGINAL = Original("31800450127", ("mtn-ug:31800450127", f"mtn:{COLLECTED}"), Money(25_000, "UGX"))
PAYMENT = replace(attempt(COLLECTED), amount=ORIGINAL.amount, phone="+256770000101", order_reference="Order #1042")
PAYOUT = replace(
    transfer("c4e72b19-06d3-4a85-9b7e-2f51a8c630de"),
    amount=Money(40_000, "UGX"),
    destination=Destination(phone="+256770000105"),
    reason="Order 1042",
)
REFUND = replace(
    transfer("7d2a90f6-e418-4c57-a3b9-18c6f04e5b72", original=ORIGINAL), amount=Money(5000, "UGX"), reason="Refund 1042"
)


@pytest.fixture
async def mtn():
    async with replaying("mtn", **KEYS, target_environment="mtnuganda") as replay:
        yield replay


def body(name):
    return sample(f"mtn/{name}.json")


async def said(mtn, name, subject=PAYMENT):
    mtn.replies["*"] = body(name)
    (notice,) = await (mtn.rail.query if subject is PAYMENT else mtn.rail.query_payout)(subject)
    return notice.says


def gist(money):
    return money.leg, money.keys[0], money.amount


def test_our_requests_are_the_samples():
    for name, subject, form_of in [
        ("requesttopay_request", PAYMENT, forms.of_payment),
        ("transfer_request", PAYOUT, forms.of_payout),
        ("refund_request", REFUND, forms.of_payout),
    ]:
        assert form_of(subject) | {"externalId": subject.provider_reference} == json.loads(body(name))


async def test_payments(mtn):
    paid = await said(mtn, "status_successful")
    assert (paid.leg, paid.keys, paid.amount, paid.payer_phone) == ("in", ORIGINAL.keys, ORIGINAL.amount, PAYMENT.phone)
    hint = mtn.read(body("callback_successful")).says
    assert isinstance(hint, Hint) and [each.says for each in await mtn.rail.verify(hint.handle)] == [paid]
    assert await said(mtn, "status_pending") == Pending()

    no_pin = await said(mtn, "status_failed_reason_string")
    no_wallet = await said(mtn, "status_failed_reason_object")
    assert (no_pin.kind, "PIN" in no_pin.message) == ("decline", True)
    assert (no_wallet.kind, no_wallet.code) == ("decline", "PAYER_NOT_FOUND")

    async with replaying("mtn", **KEYS, target_environment="mtnghana") as ghana:
        assert gist(await said(ghana, "status_successful_numbers")) == ("in", "mtn-gh:61200450871", Money(1250, "GHS"))


async def test_payouts_and_refunds(mtn):
    assert gist(await said(mtn, "transfer_successful", PAYOUT)) == ("out", "mtn-ug:31800451903", PAYOUT.amount)
    assert (await said(mtn, "transfer_failed", PAYOUT)).kind == "config"
    refund = await said(mtn, "refund_successful", REFUND)
    assert (*gist(refund), refund.reverses) == ("reversal", "mtn-ug:31800452266", REFUND.amount, ORIGINAL.keys)


async def test_the_token_and_the_balance(mtn):
    mtn.replies = {"/collection/token/": body("token"), "*": body("balance")}

    token = await mtn.rail.api.bearer("collection").fetch()

    assert (token.value, token.lasts_seconds) == ("example-token", 3000)
    assert await mtn.rail.api.balance("collection") == Money(1_250_000, "UGX")


async def test_a_wallets_holder(mtn):
    path = "/disbursement/v1_0/accountholder/msisdn/256770000105/active"
    mtn.replies = {path: body("account_active"), "*": body("basicuserinfo")}

    assert await mtn.rail.wallet_holder("+256770000105") == "Amina Example"


async def test_errors(mtn):
    for name, status, kind in [
        ("error_duplicate", 409, "unknown"),
        ("error_target_environment", 500, "config"),
        ("error_internal", 500, "unknown"),
    ]:
        mtn.replies["*"] = status, body(name)
        with pytest.raises(ProviderError) as raised:
            await mtn.rail.collect(PAYMENT)
        assert raised.value.failure.kind == kind

    mtn.replies["*"] = 404, body("error_not_found")
    assert await mtn.rail.query(PAYMENT) == []
    with pytest.raises(NeverReceived):
        await mtn.rail.query_payout(PAYOUT)
