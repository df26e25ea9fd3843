"""Conformance: each bank's sample, through the real route, and the acknowledgement that it expects."""

import json
from datetime import date
from xml.etree.ElementTree import canonicalize

import pytest

from risiti.rails.bank import bank_key
from risiti.testing.sandbox.bank import signing
from tests.support.helpers import sample

_AGREED = {"username": "sample-user", "password": "sample-password", "secret_key": "sample-secret"}
_KCB = {"preset": "kcb", "account_number": "1000000001", "other_numbers": ["7000001"]}
_EQUITY = {"preset": "equity", "account_number": "0100000000001"}
_COOP = {"preset": "coop", "account_number": "01100000000100"}
_NCBA = {"preset": "ncba", "account_number": "2000000001", "other_numbers": ["000666"]}
_SECOND, _MINUTE, _DAY = "2026-03-14T07:15:30Z", "2026-03-14T07:15:00Z", "2026-03-13T21:00:00Z"

# Number, shillings, reference, time, name, and the end of the phone number.
SAMPLES = {
    "kcb_account_ipn.json": (_KCB, ("FT26073AAA01", 3000, "INV-1004", _MINUTE, "Baraka Mfano", 4)),
    "kcb_till_ipn.json": (_KCB, ("UCE3CC0001", 1200, "INV-1005", _SECOND, "CHAUSIKU MFANO", 5)),
    "jenga_ipn_checkout.json": (_EQUITY, ("600000000001", 400, "INV106", _SECOND, "Daudi Mfano", 6)),
    "jenga_ipn_paybill.json": (_EQUITY, ("UCE4DD0001", 750, None, _DAY, "Eshe Mfano", 7)),
    "coop_ipn_credit.json": (_COOP, ("UCE2BB0001", 2500, "INV-1003", _DAY, "GATHONI MFANO", 2)),
    "ncba_paybill_ipn.json": (_NCBA, ("UCE5EE0001", 650, "INV1008", _SECOND, "HAMISI MFANO", 9)),
    "ncba_account_ipn.xml": (_NCBA, ("FTC260314AAAB", 1800, "INV1009", _MINUTE, "IMANI MFANO", 10)),
}
ACKS = {
    "kcb_account_ipn.json": "kcb_account_ack.json",
    "kcb_till_ipn.json": "kcb_till_ack.json",
    "coop_ipn_credit.json": "coop_ack.json",
    "ncba_paybill_ipn.json": "ncba_paybill_ack.json",
    "ncba_account_ipn.xml": "ncba_account_ack.xml",
}


async def hear(merchant, name):
    connection, body = await merchant.connect("bank", credentials=_AGREED | SAMPLES[name][0]), sample(f"banks/{name}")
    reply = await connection.hook(
        body, headers=signing.kcb_signature(body) if "kcb" in name else signing.basic(_AGREED)
    )
    assert reply.status == 200
    return connection, reply


@pytest.mark.parametrize("name", SAMPLES)
async def test_a_sample_gives_its_receipt_and_its_acknowledgement(merchant, name):
    _, reply = await hear(merchant, name)

    (receipt,), (notice,) = await merchant.all("receipts"), await merchant.all("notices")
    number, shillings, reference, at, payer, phone = SAMPLES[name][1]
    assert (receipt["number"], receipt["amount_minor"], receipt["currency"]) == (number, shillings * 100, "KES")
    assert (receipt["account_reference"], receipt["occurred_at"]) == (reference, at)
    assert (receipt["payer_name"], receipt["payer_phone"]) == (payer, f"+2547000000{phone:02}")
    if name in ACKS:
        ack = sample(f"banks/{ACKS[name]}").decode().replace("evt_0001", notice["id"]).replace("evt_0002", notice["id"])
        read = canonicalize if name.endswith(".xml") else json.loads
        assert read(reply.body.decode()) == read(ack)


@pytest.mark.parametrize(
    ("name", "bank_id"), [("kcb_account_ipn.json", "FT26073AAA01"), ("jenga_ipn_paybill.json", "S0000701")]
)
async def test_a_statement_row_comes_to_the_key_of_its_notice(world, merchant, name, bank_id):
    connection, _ = await hear(merchant, name)

    view = await world.engine.connections.by_id(connection.id)
    key = bank_key(view.rail.context.account, bank_id, date(2026, 3, 14))

    assert await world.db.fetchval("SELECT count(*) FROM receipt_keys WHERE key = $1", key) == 1


async def test_kcbs_unsigned_question_is_answered_and_books_nothing(merchant):
    connection = await merchant.connect("bank", credentials=_KCB)
    await merchant.customer("INV1004", name="Baraka Mfano")

    reply = await connection.hook(sample("banks/kcb_validation_request.json"))

    (notice,) = await merchant.all("notices")
    ours = {"transactionID": notice["id"], "billAmount": "0.00", "billType": "PARTIAL"}
    assert reply.json == json.loads(sample("banks/kcb_validation_response.json")) | ours
    assert await merchant.all("receipts") == []
