"""What the simulators of Daraja and Tuma refuse, where no published client would send it."""

from base64 import b64encode
from datetime import timedelta

import aiohttp
import pytest

from risiti.testing.sandbox.server import open_sandbox

URL, PHONE, STAMP = "http://127.0.0.1/result", "254700000001", "20260314101500"
OPERATOR = {"Initiator": "api", "SecurityCredential": "x", "Remarks": "Test", "PartyA": 600100}
OPERATOR |= {"ResultURL": URL, "QueueTimeOutURL": URL}
PUSH = {"BusinessShortCode": 600100, "Timestamp": int(STAMP), "TransactionType": "CustomerPayBillOnline", "Amount": 1.0}
PUSH |= {"Password": b64encode(f"600100key{STAMP}".encode()).decode(), "CallBackURL": URL, "AccountReference": 7}
PUSH |= {"PartyA": int(PHONE), "PhoneNumber": int(PHONE), "PartyB": 600100, "TransactionDesc": None}
B2B = {"CommandID": "BusinessPayBill", "Amount": 50, "PartyB": 600300, "AccountReference": "A1", **OPERATOR}
B2B |= {"SenderIdentifierType": 4, "RecieverIdentifierType": 4}
STATUS = {"CommandID": "TransactionStatusQuery", "IdentifierType": 4, "OriginalConversationID": "a", **OPERATOR}
PULL = {"ShortCode": 600100, "StartDate": "2026-03-14 00:00:00", "EndDate": "2026-03-15 00:00:00", "OffSetValue": 0}
CALLS = [
    (
        "/mpesa/stkpush/v1/processrequest",
        PUSH,
        {
            "Amount": [0, 1.5, -1, True, None],
            "PhoneNumber": ["0700000001", "254200000001", [PHONE]],
            "AccountReference": [None, "A" * 13, "A&B"],
            "TransactionDesc": ["A" * 14],
            "Timestamp": ["20261314101500"],
            "CallBackURL": ["shop", "https:///path"],
        },
    ),
    (
        "/mpesa/b2b/v1/paymentrequest",
        B2B,
        {
            "PartyB": [12, "zzz"],
            "RecieverIdentifierType": [2, None],
            "AccountReference": [None, "A" * 14],
            "Requester": ["12"],
            "Remarks": [None, "A", "A" * 101],
            "Occassion": ["A" * 101],
        },
    ),
    ("/mpesa/transactionstatus/v1/query", STATUS, {"OriginalConversationID": [None]}),
    ("/pulltransactions/v1/query", PULL, {"EndDate": ["2026-02-30 00:00:00", "2026-03-15"]}),
]


@pytest.fixture
async def sandbox():
    async with open_sandbox() as sandbox:
        for simulator in sandbox.simulators.values():
            simulator.plan.drop = 1
        yield sandbox


@pytest.fixture
async def http():
    async with aiohttp.ClientSession() as http:
        yield http


@pytest.fixture
async def daraja(sandbox, http):
    url, login = sandbox.simulators["mpesa"].url, {"Authorization": "Basic " + b64encode(b"key:secret").decode()}
    reply = await http.get(f"{url}/oauth/v1/generate?grant_type=client_credentials", headers=login)
    http.headers["Authorization"] = f"Bearer {(await reply.json())['access_token']}"

    async def post(path, body):
        return (await (await http.post(url + path, json=body)).json()).get("errorMessage")

    return post


@pytest.mark.parametrize(("path", "good", "bad"), CALLS, ids=[path for path, _, _ in CALLS])
async def test_daraja_takes_numbers_for_text_and_names_a_bad_field(daraja, path, good, bad):
    assert await daraja(path, good) is None
    assert await daraja(path, [good]) == "Invalid Request Payload"
    for name, values in bad.items():
        for value in values:
            assert await daraja(path, good | {name: value}) == f"Bad Request - Invalid {name}", value


async def test_a_daraja_token_lasts_an_hour(sandbox, daraja, monkeypatch):
    clock = sandbox.simulators["mpesa"].clock
    later = clock.now() + timedelta(hours=1)
    monkeypatch.setattr(type(clock), "now", lambda _: later)

    assert await daraja("/pulltransactions/v1/query", PULL) == "Invalid Access Token"


async def test_tuma_names_a_bad_field_and_passes_on_mpesas_limit(sandbox, http):
    tuma, good = sandbox.simulators["tuma"], {"amount": 250_001.0, "phone": int(PHONE), "callback_url": URL}

    async def post(path, body):
        return await (await http.post(tuma.url + path, json=body)).json()

    assert (await post("/auth/token", {"api_key": "key"}))["message"] == "Invalid email"
    http.headers["Authorization"] = "Bearer " + (await post("/auth/token", tuma.new_credentials()))["data"]["token"]
    for name, value in [("amount", 0.5), ("phone", f"+{PHONE}"), ("callback_url", None), ("description", "A" * 256)]:
        assert await post("/payment/stk-push", good | {name: value}) == {"success": False, "message": f"Invalid {name}"}
    assert (await post("/payment/stk-push", good))["success"]
    await tuma.until_idle()

    assert ([charge.decline_code for charge in tuma.charges.values()], tuma.money) == (["3"], [])
