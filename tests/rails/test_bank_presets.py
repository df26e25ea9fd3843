"""The four presets: who is believed, and what is credited."""

import json
from base64 import b64encode

import pytest
from cryptography.hazmat.primitives import serialization
from cryptography.hazmat.primitives.asymmetric import rsa

from risiti.testing.sandbox.bank import signing
from risiti.testing.sandbox.bank.notices import ncba_envelope

FEEDS = {
    "kcb_account": {"preset": "kcb"},
    "kcb_till": {"preset": "kcb", "other_numbers": ["7000001"]},
    "equity_ipn": {"preset": "equity"},
    "coop_ipn": {"preset": "coop"},
    "ncba_paybill": {"preset": "ncba", "other_numbers": ["000666"]},
    "ncba_account": {"preset": "ncba"},
}


@pytest.fixture(scope="module")
def another_key():
    return rsa.generate_private_key(65537, 2048)


def public_pem(key):
    form = serialization.PublicFormat.SubjectPublicKeyInfo
    return key.public_key().public_bytes(serialization.Encoding.PEM, form).decode()


async def unsent(merchant, feed, **credentials):
    """A connection, and a notice of KES 2,500 that its bank has yet to send."""
    connection = await merchant.connect("bank", credentials=FEEDS[feed] | credentials)
    connection.simulator.plan.drop = 1
    connection.simulator.land(connection.account, "UCE2BB0001", 250_000, "A-1")
    return connection, connection.simulator.callbacks[-1]


def soap(connection, **changes):
    fields = {"TransType": "220", "TransID": "FTC1", "TransTime": "2603141015", "TransAmount": "100.00"}
    fields |= {"AccountNr": connection.account, "Narrative": "A-1", "Status": "SUCCESS"}
    return ncba_envelope(connection.credentials, fields | changes)


async def kinds_in_review(merchant):
    assert await merchant.all("receipts") == []
    return [review["kind"] for review in await merchant.open_reviews()]


@pytest.mark.parametrize("feed", FEEDS)
async def test_each_deposit_is_credited_once_to_its_customer(world, merchant, feed):
    connection, customer = await merchant.connect("bank", credentials=FEEDS[feed]), await merchant.customer("A-1")
    connection.simulator.plan.copies = 3

    moved = [await connection.simulator.deposit(connection.account, 250_050, "a 1") for _ in range(2)]
    await world.until_idle()

    assert {receipt["number"] for receipt in await merchant.all("receipts")} == {each.number for each in moved}
    assert (await merchant.credit(customer), await merchant.open_reviews()) == (500_100, [])
    notices = await merchant.all("notices")
    assert {notice["kind"] for notice in notices} - {"kcb_validation"} == {feed}
    assert not any(connection.credentials["password"] in notice["body"] for notice in notices)


@pytest.mark.parametrize("feed", FEEDS)
async def test_a_notice_under_other_credentials_is_refused(merchant, another_key, feed):
    connection, notice = await unsent(merchant, feed)
    changed = {"password": "another", "public_key": public_pem(another_key)}
    await merchant.patch(f"/v1/connections/{connection.id}", {"credentials": changed})

    for body, headers in [(notice.body, notice.headers), (notice.body, {}), (b"{", {}), (b"", {})]:
        reply = await connection.hook(body, headers=headers)
        assert (reply.status, b"OK" in reply.body) == (401, False)  # NCBA takes those two letters for a yes.

    assert await merchant.all("notices") == []


@pytest.mark.parametrize("feed", ["kcb_account", "kcb_till", "ncba_paybill", "ncba_account"])
async def test_a_changed_amount_breaks_the_signature_or_hash(merchant, feed):
    connection, notice = await unsent(merchant, feed)

    assert (await connection.hook(notice.body.replace(b"2500.00", b"9500.00"), headers=notice.headers)).status == 401


async def test_either_of_kcbs_two_keys_is_accepted(merchant, another_key):
    keys = {"public_key": public_pem(another_key), "next_public_key": signing.kcb_public_key()}
    connection, notice = await unsent(merchant, "kcb_account", **keys)

    assert (await connection.hook(notice.body, headers=notice.headers)).status == 200
    assert (await connection.hook(notice.body, headers={"Signature": "not base64"})).status == 401


async def test_a_private_key_is_refused(merchant, another_key):
    pem = another_key.private_bytes(
        serialization.Encoding.PEM, serialization.PrivateFormat.PKCS8, serialization.NoEncryption()
    )
    credentials = {"preset": "kcb", "account_number": "100", "public_key": public_pem(another_key) + pem.decode()}

    reply = await merchant.request("POST", "/v1/connections", {"provider": "bank", "credentials": credentials})

    assert (reply.status, b"private key" in reply.body) == (422, True)


async def test_coop_takes_whichever_proof_was_agreed_and_no_empty_one(merchant):
    login, notice = await unsent(merchant, "coop_ipn", password="agreed")
    token, _ = await unsent(merchant, "coop_ipn", token="agreed", username=None, password=None)

    for connection, headers, status in [
        (login, {"username": "bank", "password": "agreed"}, 200),
        (login, {"username": "other", "password": "agreed"}, 401),
        (login, {"Authorization": "Bearer "}, 401),
        (token, {"Authorization": "Bearer agreed"}, 200),
        (token, {"Authorization": "Bearer other"}, 401),
        (token, {"Authorization": "Basic " + b64encode(b"None:").decode()}, 401),
    ]:
        assert (await connection.hook(notice.body, headers=headers)).status == status, headers


@pytest.mark.parametrize(
    ("feed", "changes", "reviews"),
    [
        ("coop_ipn", {"CREDIT": "DEBIT"}, []),
        ("coop_ipn", {"CREDIT": "DEBIT", "UCE2BB0001": "REVERSED : UCE2BB0001"}, ["concern"]),
        ("coop_ipn", {"CREDIT": "HOLD"}, ["contradiction"]),
        ("coop_ipn", {'"AcctNo": "': '"AcctNo": "9'}, ["foreign_account"]),
        ("coop_ipn", {"AcctNo": "Other"}, ["foreign_account"]),
        ("coop_ipn", {"2500.00": "25,00"}, ["unreadable"]),
        ("equity_ipn", {"SUCCESS": "FAILED"}, []),
        ("equity_ipn", {"SUCCESS": "PENDING"}, ["contradiction"]),
        ("equity_ipn", {'"C"': '"D"'}, []),
        ("kcb_account", {"2500.00": "-2500.00"}, []),
        ("kcb_till", {"7000001": "7000002"}, ["foreign_account"]),
    ],
)
async def test_only_a_successful_credit_to_our_account_is_booked(merchant, feed, changes, reviews):
    connection, notice = await unsent(merchant, feed)
    body = notice.body
    for old, new in changes.items():
        body = body.replace(old.encode(), new.encode())

    for _ in range(2):
        assert (await connection.hook(body, headers=notice.headers | signing.kcb_signature(body))).status == 200

    assert await kinds_in_review(merchant) == reviews


@pytest.mark.parametrize(
    ("changes", "reviews"),
    [
        ({"TransAmount": "-100.00"}, []),
        ({"TransAmount": "-100.00", "Narrative": "Reversal of FTC0"}, ["concern"]),
        ({"Status": "FAILED"}, []),
    ],
)
async def test_ncbas_debits_and_failures_are_acknowledged_and_not_booked(merchant, changes, reviews):
    connection = await merchant.connect("bank", credentials={"preset": "ncba"})

    assert b"<Result>OK</Result>" in (await connection.hook(soap(connection, **changes))).body

    assert await kinds_in_review(merchant) == reviews


@pytest.mark.parametrize(
    "spoil",
    [
        lambda body: body.replace(b"A-1", b"A & B"),
        lambda body: body.replace(b"A-1", b"A & B").replace(b"<Password>", b'<Password type="string">'),
        lambda body: b'<!DOCTYPE a [<!ENTITY b "A-1">]>' + body.replace(b"A-1", b"&b;"),
        lambda body: body + b" " * 70_000,
    ],
)
async def test_xml_that_is_not_read_is_kept_without_its_secrets(merchant, spoil):
    connection = await merchant.connect("bank", credentials={"preset": "ncba"})

    assert b"<Result>OK</Result>" in (await connection.hook(spoil(soap(connection)))).body

    (notice,) = await merchant.all("notices")
    assert connection.credentials["password"] not in notice["body"]
    assert "<HashVal>[redacted]</HashVal>" in notice["body"]
    assert await kinds_in_review(merchant) == ["unreadable"]


async def test_ncbas_two_feeds_of_one_posting_give_one_receipt(merchant):
    connection, notice = await unsent(merchant, "ncba_paybill")

    await connection.hook(soap(connection, TransID=json.loads(notice.body)["FTRef"], TransAmount="2500.00"))
    await connection.hook(notice.body)

    assert [receipt["number"] for receipt in await merchant.all("receipts")] == ["UCE2BB0001"]


async def test_kcb_turns_an_unknown_account_away_only_if_asked_to(merchant):
    lenient = await merchant.connect("bank", credentials={"preset": "kcb"})
    strict = await merchant.connect("bank", credentials={"preset": "kcb", "reject_unknown_accounts": True})
    await merchant.customer("A-1")

    assert await lenient.simulator.deposit(lenient.account, 100, "B-2")
    assert await strict.simulator.deposit(strict.account, 200, "A-1")
    assert await strict.simulator.deposit(strict.account, 300, "B-2") is None
    await merchant.world.until_idle()
