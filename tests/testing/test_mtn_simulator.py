"""The MTN simulator on its own: a client that someone else wrote works against it, and it refuses what MTN does."""

import asyncio
from uuid import uuid4

import aiohttp
import pytest
import requests
from momo_openapi import AuthenticationError, Collection, Disbursement, MomoAPIError, MomoConfig

from risiti.testing.sandbox.server import open_sandbox
from tests.support.merchant import send

PAYER = {"partyIdType": "MSISDN", "partyId": "256770000101"}
FORM = {"amount": "500", "currency": "UGX", "externalId": "1", "payer": PAYER, "payerMessage": "A", "payeeNote": "A"}


@pytest.fixture
async def mtn():
    async with open_sandbox() as sandbox:
        yield sandbox.simulators["mtn"]


@pytest.fixture
def session(mtn):
    """It ignores proxies, and has no adapter for any URL but the simulator's."""
    with requests.Session() as session:
        session.trust_env = False
        session.adapters.clear()
        session.mount(f"{mtn.url}/", requests.adapters.HTTPAdapter())
        yield session


def published(kind, mtn, session, credentials, currency="UGX"):
    names = (f"{kind.product}_key", "api_user", "api_key", "target_environment")
    return kind(MomoConfig(*map(credentials.get, names), base_url=mtn.url, currency=currency), session=session)


async def test_a_published_client_collects_pays_out_and_reads_both_balances(mtn, session):
    credentials, notes = mtn.new_credentials(), {"payer_message": "Order 7", "payee_note": "Order 7"}
    collection, disbursement = (published(kind, mtn, session, credentials) for kind in (Collection, Disbursement))
    mtn.plan.payer = "waits"
    mtn.top_up(mtn.account_of(credentials), 50_000)

    asked = await asyncio.to_thread(collection.request_to_pay, 25_000, "256770000101", "order-7", **notes)
    assert (await asyncio.to_thread(collection.get_transaction_status, asked))["status"] == "PENDING"
    mtn.approve(mtn.charges[asked])
    sent = await asyncio.to_thread(disbursement.transfer, 40_000, "256770000105", "wages-7", **notes)
    await mtn.until_idle()

    for client, reference, moved in zip((collection, disbursement), (asked, sent), mtn.money, strict=True):
        result = await asyncio.to_thread(client.get_transaction_status, reference)
        told = result["status"], result["financialTransactionId"], int(result["amount"])
        assert told == ("SUCCESSFUL", moved.number, moved.amount_minor)
    balances = [await asyncio.to_thread(client.get_balance) for client in (collection, disbursement)]
    assert balances == [{"availableBalance": amount, "currency": "UGX"} for amount in ("25000", "10000")]

    with pytest.raises(MomoAPIError) as repeated:
        await asyncio.to_thread(disbursement.transfer, 40_000, "256770000105", "wages-7", reference_id=sent, **notes)
    with pytest.raises(MomoAPIError) as unknown:
        await asyncio.to_thread(collection.get_transaction_status, sent)
    assert (repeated.value.status_code, unknown.value.status_code, len(mtn.money)) == (409, 404, 2)
    with pytest.raises(AuthenticationError):
        await asyncio.to_thread(published(Collection, mtn, session, credentials | {"api_key": "wrong"}).get_balance)


async def test_a_sandbox_user_has_euros_one_callback_host_and_numbers_that_fail(mtn, session):
    user, headers = str(uuid4()), {"Ocp-Apim-Subscription-Key": "key"}
    async with aiohttp.ClientSession(headers=headers | {"X-Reference-Id": user}) as http:
        hosts = [{"providerCallbackHost": host} for host in ("127.0.0.1", "localhost", "localhost")]
        made = [(await send(http, "POST", f"{mtn.url}/v1_0/apiuser", json=host)).status for host in hosts]
        key = (await send(http, "POST", f"{mtn.url}/v1_0/apiuser/{user}/apikey")).json["apiKey"]
    credentials = {"collection_key": "key", "api_user": user, "api_key": key, "target_environment": "sandbox"}
    client = published(Collection, mtn, session, credentials, "EUR")
    assert made == [400, 201, 409]

    ends = []
    for ending in ("49", "51", "53", "64"):
        reference = await asyncio.to_thread(client.request_to_pay, "1.50", f"467331234{ending}", "order-7")
        await mtn.until_idle()
        result = await asyncio.to_thread(client.get_transaction_status, reference)
        ends.append(result.get("reason", result["status"]))
    assert ends == ["SUCCESSFUL", "APPROVAL_REJECTED", "PENDING", "TRANSFER_TYPE_UNKNOWN"]

    for code, wrong in {"INVALID_CURRENCY": {"currency": "UGX"}, "CALLBACK_URL": {"callback_url": mtn.url}}.items():
        with pytest.raises(MomoAPIError, match=code):
            await asyncio.to_thread(client.request_to_pay, 1, "46733123449", "order-7", **wrong)


async def test_it_refuses_what_mtn_does_and_prompts_nobody(mtn, session):
    credentials = mtn.new_credentials()
    clients = [published(kind, mtn, session, credentials) for kind in (Collection, Disbursement)]
    token, other_token = [await asyncio.to_thread(client.get_access_token) for client in clients]
    right = {"Authorization": f"Bearer {token}", "Ocp-Apim-Subscription-Key": credentials["collection_key"]}
    right |= {"X-Target-Environment": "mtnuganda", "X-Reference-Id": str(uuid4())}
    cases = [
        (400, {"X-Reference-Id": "order-7"}, {}),
        (400, {"X-Callback-Url": ""}, {}),
        (400, {}, {"payerMessage": "Fish & chips"}),
        (400, {}, {"payeeNote": "Amina's"}),
        (400, {}, {"payeeNote": "a" * 161}),
        (400, {}, {"amount": "500.5"}),
        (400, {}, {"amount": "0"}),
        (400, {}, {"payer": PAYER | {"partyId": "+256770000101"}}),
        (200, {}, {"payeeNote": "<b>"}),
        (401, {"Authorization": f"Bearer {other_token}"}, {}),
        (401, {"Ocp-Apim-Subscription-Key": credentials["disbursement_key"]}, {}),
        (403, {"User-Agent": "python-requests/2"}, {}),
        (500, {"X-Target-Environment": "mtnghana"}, {"currency": "GHS"}),
        (500, {}, {"currency": "EUR"}),
        (500, {}, {"payerMessage": ""}),
    ]
    url = f"{mtn.url}/collection/v1_0/requesttopay"

    async with aiohttp.ClientSession() as http:
        for status, headers, form in cases:
            reply = await send(http, "POST", url, headers=right | headers, json=FORM | form)
            assert (reply.status, mtn.charges) == (status, {}), (headers, form)
        accepted = await send(http, "POST", url, headers=right, json=FORM)

    assert (accepted.status, accepted.body, len(mtn.charges)) == (202, b"", 1)
