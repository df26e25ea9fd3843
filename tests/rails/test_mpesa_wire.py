"""The M-Pesa rail alone: what it sends to Daraja, and what it makes of each answer."""

import json
from base64 import b64decode
from dataclasses import replace
from datetime import UTC, datetime, timedelta
from types import SimpleNamespace

import pytest
from cryptography import x509
from cryptography.hazmat.primitives import hashes, serialization
from cryptography.hazmat.primitives.asymmetric import padding, rsa

from risiti.common.fields import parse
from risiti.common.money import Money
from risiti.errors import Invalid
from risiti.rails.calls import ProviderError, Throttled
from risiti.rails.mpesa import Mpesa
from risiti.rails.notice import Failure, Movement, Paid, Pending, Unreadable
from risiti.rails.rail import Context, Webhook
from risiti.rails.safaricom import NAIROBI
from risiti.rails.sending import Destination, NoRecord, Original, Transfer
from tests.support import bodies
from tests.support.helpers import sample

HOOKS = "https://pay.example.com/hooks/0123456789abcdef0123456789abcdef"
CREDENTIAL = "RVhBTVBMRS1OT1QtQS1SRUFMLUNSRURFTlRJQUw="
CREDENTIALS = {"consumer_key": "k", "consumer_secret": "s", "shortcode": "600100", "passkey": "p"}
OPERATOR = {"initiator_name": "exampleapi", "security_credential": CREDENTIAL}
OUR_ID = "7d3f0c1e5a9b4c2d8e6f000000000001"
PHONE = Destination(phone="+254700000004")
ORIGINAL = Original("UCE1AAA002", ("stk:ws_CO_1", "mpesa:UCE1AAA002"), Money(200_000, "KES"))
ACCEPTED = {"ResponseCode": "0", "OriginatorConversationID": "theirs"}
NO_RECORDS = {"ResponseCode": "1001"}


def at(hour, minute=0, second=0):
    return datetime(2026, 3, 14, hour, minute, second, tzinfo=NAIROBI)


def wire(name):
    return json.loads(sample(f"mpesa/{name}.json"))


class Daraja:
    """Gives the answers in turn, each a body or (status, body), and keeps what it was sent."""

    def __init__(self, *answers, **credentials):
        self.answers, self.paths, self.sent = list(answers), [], []
        context = Context(
            account="a",
            base_url=None,
            live=False,
            callback_url=lambda topic, attempt_id=None: "/".join(filter(None, (HOOKS, topic, attempt_id))),
            http=self,
            tokens=self,
            clock=SimpleNamespace(now=lambda: at(23)),
            settings=None,
        )
        self.rail = Mpesa(parse(Mpesa.credentials_form, CREDENTIALS | OPERATOR | credentials), context)

    async def get(self, identity, fetch, rejected=None):
        return "token"

    async def request(self, method, url, headers, json):
        self.paths.append(url.partition(".co.ke")[2])
        self.sent.append(json)
        answer = self.answers.pop(0)
        status, body = answer if isinstance(answer, tuple) else (200, answer)
        return SimpleNamespace(status=status, headers={}, body=bodies.encoded(body))

    async def listed(self, since, until):
        async def turn():
            pass

        return [notice async for page in self.rail.listing(since, until, turn) for notice in page]


def read(topic, body, **credentials):
    return Daraja(**credentials).rail.receive(Webhook(topic, bodies.encoded(body), {}, attempt_id="out_1"))


def transfer(shillings=3000, destination=None, **more):
    fields = {"original": None, "reason": None, "provider_reference": OUR_ID, "provider_id": None} | more
    return Transfer(
        id="PO2001", amount=Money(shillings * 100, "KES"), destination=destination, created_at=at(9), **fields
    )


def result(code, *values, **more):
    entries = {"ResultParameter": [{"Key": key, "Value": value} for key, value in values]}
    return {"Result": {"ResultCode": code, "TransactionID": "UCE1AAA099", "ResultParameters": entries, **more}}


def status(**values):
    parties = {"DebitPartyName": "254700000001 - A", "CreditPartyName": "600100 - US"}
    return result(
        0, *({"TransactionStatus": "Completed", "ReceiptNo": "UCE1AAA001", "Amount": 10} | parties | values).items()
    )


def row(code, **more):
    kind = {"transactiontype": "c2b-pay-bill-debit", "trxDate": "2026-03-14T10:00:00+03:00"}
    return {"transactionId": code, "amount": "10", **kind, **more}


def page(*rows):
    return {"ResponseCode": "1000", "Response": [list(rows)]}


def gist(money):
    return money.leg, money.keys, money.amount.minor, money.fee_minor, money.occurred_at


# Pull


async def test_the_sample_pull():
    daraja = Daraja(wire("pull_query_response"), wire("pull_query_response_empty"))

    first, second = await daraja.listed(at(0), at(11, 59, 59))

    assert daraja.sent == [wire("pull_query_request"), wire("pull_query_request") | {"OffSetValue": "2"}]
    assert gist(first.says) == ("in", ("mpesa:UCE1AAA001",), 150_000, 0, at(10, 15, 22))
    assert (second.says.account_reference, second.says.payer_phone) == ("inv 1002", "+254700000002")


@pytest.mark.parametrize(
    "answer",
    [
        NO_RECORDS | {"Response": [[]]},
        {"ResponseCode": "1000", "Response": [[]]},
        {"ResponseCode": "1000", "Transaction": "[[]]"},
        (500, {"ResponseMessage": "The short code does not have any available transactions"}),
    ],
)
async def test_the_ways_of_saying_that_nothing_was_paid(answer):
    assert await Daraja(answer).listed(at(9), at(12)) == []


@pytest.mark.parametrize(
    "answer",
    [
        (500, {"errorCode": "500.003.1001"}),
        (503, b"<html>"),
        b"<html>",
        {"ResponseCode": "1000"},
        {"ResponseCode": "1005"},
    ],
)
async def test_an_error_is_not_an_empty_pull(answer):
    with pytest.raises(ProviderError):
        await Daraja(answer).listed(at(9), at(12))


async def test_a_pull_reaches_back_48_hours_and_ends_if_the_offset_is_ignored():
    nested = {"ResponseCode": "1000", "Response": [[row("UCE1AAA001")], [row("UCE1AAA002")]]}
    daraja = Daraja(nested, nested)

    assert len(await daraja.listed(at(0) - timedelta(days=9), at(12))) == 2
    assert daraja.sent[0]["StartDate"] == "2026-03-12 23:00:00"


async def test_only_payments_in_a_pull_are_income_and_a_bad_row_stops_no_other():
    rows = page(
        row("UCE1AAA001", transactiontype="merchant-to-organization-settlement"),
        row("UCE1AAA002", amount="ten"),
        row("UCE1AAA003", transactiontype="something-new"),
        row("UCE1AAA004", transactiontype="c2b-paybill-debi", msisdn=700000001),
    )

    settlement, bad, new, good = await Daraja(rows, NO_RECORDS).listed(at(9), at(12))

    assert (settlement.says, type(bad.says), "something-new" in new.doubt.summary) == (None, Unreadable, True)
    assert (good.doubt, good.says.payer_phone) == (None, "+254700000001")


@pytest.mark.parametrize(
    ("since", "until", "span"),
    [(at(9), at(11), (at(10), None)), (at(12), at(14), (at(13), None)), (at(0), at(22), (at(10), at(13)))],
)
async def test_a_time_in_z_is_read_by_the_window_or_else_spans_both_readings(since, until, span):
    (notice,) = await Daraja(page(row("UCE1AAA001", trxDate="2026-03-14T10:00:00Z")), NO_RECORDS).listed(since, until)

    assert (notice.says.occurred_at, notice.says.occurred_until) == span


async def test_pull_is_registered_as_daraja_documents_it():
    daraja = Daraja(wire("pull_register_response"), nominated_number="0700000009")

    assert "Pull is registered" in await daraja.rail.register_listing()
    assert daraja.sent == [wire("pull_register_request")]


async def test_a_refused_pull_registration_is_an_error():
    daraja = Daraja({"ResponseStatus": "1002", "ResponseDescription": "No"}, nominated_number="0700000009")

    with pytest.raises(ProviderError, match="refused to register Pull"):
        await daraja.rail.register_listing()


@pytest.mark.parametrize(
    ("payer", "account", "is_money", "doubted"),
    [("600200", "", False, False), ("", "", True, True), ("", "INV1001", True, False)],
)
def test_a_sweep_from_our_till_is_not_income_and_another_business_may_pay(payer, account, is_money, doubted):
    kind = "Organization To Organization Transfer"
    body = bodies.confirmation("UCE1AAA001", 10, account, "600100", TransactionType=kind, MSISDN=payer)

    notice = read("confirm", body, till_number="600200")

    assert (isinstance(notice.says, Movement), bool(notice.doubt)) == (is_money, doubted)


# Requests made as the operator


@pytest.mark.parametrize(
    ("name", "path", "topic", "payout"),
    [
        ("b2c_v3_request", "b2c/v3/paymentrequest", "b2c", transfer(3000, PHONE)),
        ("b2c_v1_request", "b2c/v1/paymentrequest", "b2c", transfer(3000, PHONE, provider_reference="v1-po-1")),
        (
            "b2b_paybill_request",
            "b2b/v1/paymentrequest",
            "b2b",
            transfer(4000, Destination(paybill="600300", account="ACC3001"), reason="Supplier"),
        ),
        (
            "b2b_buygoods_request",
            "b2b/v1/paymentrequest",
            "b2b",
            transfer(4000, Destination(till="600400"), reason="#Supplier&"),
        ),
        ("reversal_request", "reversal/v1/request", "reversal", transfer(2000, original=ORIGINAL, reason="Paid twice")),
    ],
)
async def test_a_send_is_the_sample(name, path, topic, payout):
    daraja, expected = Daraja(wire("initiator_call_response")), wire(name)
    expected.pop("Requester", None)  # Optional, and only for paying on a customer's behalf.
    if name == "b2b_buygoods_request":
        expected["AccountReference"] = "PO2001"  # The portal lists it for a till too.

    sent = await daraja.rail.send(payout, None)

    urls = {"ResultURL": f"{HOOKS}/{topic}/PO2001", "QueueTimeOutURL": f"{HOOKS}/{topic}-timeout/PO2001"}
    assert (daraja.paths, daraja.sent) == ([f"/mpesa/{path}"], [expected | urls])
    assert sent.provider_id == "0a1b-4c2d-8e3f-00000000aaaa00013"
    assert daraja.rail.deduplicates(payout) == daraja.rail.can_query_payout(payout) == (name == "b2c_v3_request")


async def test_status_queries_are_the_samples():
    daraja = Daraja(ACCEPTED, ACCEPTED, ACCEPTED)

    await daraja.rail.look_up("UCE1AAA001", "lkp_1")
    await daraja.rail.query_payout(transfer(3000, PHONE))
    await daraja.rail.query_payout(transfer(original=ORIGINAL, provider_id="theirs"))

    ours = dict.fromkeys(("ResultURL", "QueueTimeOutURL", "Occasion"))
    assert daraja.sent[0] | ours == wire("status_request_by_receipt") | ours
    assert daraja.sent[1] | ours == wire("status_request_by_originator_id") | ours
    assert daraja.sent[2]["OriginalConversationID"] == "theirs"
    assert [each["ResultURL"].split("/")[-2] for each in daraja.sent] == ["lookup", "status", "reversal-status"]


def test_a_payout_made_under_v1_is_not_resent_after_a_change_to_v3():
    old, new = Daraja(b2c_version="v1").rail, Daraja().rail

    assert not new.deduplicates(transfer(3000, PHONE, provider_reference=old.payout_reference("0" * 28)))
    assert old.deduplicates(transfer(3000, PHONE, provider_reference=new.payout_reference("0" * 28)))


@pytest.mark.parametrize(
    ("status", "name", "kind"),
    [
        (500, "b2c_http500_duplicate_id", "unknown"),
        (400, "error_http400_invalid_field", "config"),
        (404, "error_http404_invalid_token", "config"),
        (429, "error_http429_spike_arrest", "provider"),
    ],
)
async def test_a_sample_error_has_its_class(status, name, kind):
    with pytest.raises(ProviderError) as caught:
        await Daraja(*[(status, wire(name))] * 2).rail.send(transfer(3000, PHONE), None)

    assert (caught.value.failure.kind, isinstance(caught.value, Throttled)) == (kind, status == 429)


@pytest.mark.parametrize(
    ("status", "body", "code"),
    [
        (429, {"fault": {"faultstring": "Spike arrest violation. Allowed rate : 5pm"}}, "spike_arrest"),
        (404, {"errorCode": "404.001.03", "errorMessage": "Invalid Access Token"}, "invalid_token"),
    ],
)
async def test_a_refusal_by_darajas_gateway_shows_that_nothing_was_sent(status, body, code):
    with pytest.raises(ProviderError) as caught:
        await Daraja((status, body), (status, body)).rail.send(transfer(3000, PHONE), None)

    assert (caught.value.failure.code, caught.value.may_have_acted) == (code, False)


async def test_the_sample_replies_of_v3_and_of_bill_manager():
    names = ("b2c_v3_response", "billmanager_optin_response", "billmanager_cancel_response_conflict")
    rail = Daraja(*map(wire, names), wire("billmanager_invoice_response")).rail

    assert (await rail.send(transfer(3000, PHONE), None)).provider_id == OUR_ID
    assert await rail.bill_manager.opt_in("a@example.com", "+254700000009", True) == "AG_0000000000_000000001EX"
    with pytest.raises(ProviderError, match="cannot be cancelled"):
        await rail.bill_manager.cancel("BILL1001")
    await rail.bill_manager.cancel("BILL1002")


async def test_a_password_is_encrypted_under_an_expired_certificate():
    key, name = rsa.generate_private_key(65537, 2048), x509.Name.from_rfc4514_string("CN=example")
    dates = datetime(2015, 1, 1, tzinfo=UTC), datetime(2016, 1, 1, tzinfo=UTC)
    certificate = x509.CertificateBuilder(name, name, key.public_key(), 1, *dates).sign(key, hashes.SHA256())
    pem = certificate.public_bytes(serialization.Encoding.PEM).decode().replace("\n", "\r\n")
    daraja = Daraja(ACCEPTED, security_credential=None, initiator_password="Secret-1", certificate=pem)

    await daraja.rail.send(transfer(3000, PHONE), None)

    credential = daraja.sent[0]["SecurityCredential"]
    assert key.decrypt(b64decode(credential), padding.PKCS1v15()) == b"Secret-1"
    echo = Webhook("b2c-timeout", bodies.encoded(result(1, ("SecurityCredential", credential))), {})
    assert credential[:40].encode() not in daraja.rail.receive(echo).body


@pytest.mark.parametrize(
    ("credentials", "words"),
    [
        ({"initiator_password": "p"}, "set the other to null"),
        ({"security_credential": None, "initiator_password": "p"}, "needs certificate"),
        ({"certificate": "not one"}, "BEGIN CERTIFICATE"),
    ],
)
def test_unclear_operator_credentials_are_refused(credentials, words):
    with pytest.raises(Invalid, match=words):
        Daraja(**credentials)


@pytest.mark.parametrize(
    ("minor", "destination", "words"),
    [
        (900, PHONE, "at least KES 10"),
        (1050, PHONE, "whole shillings"),
        (25_000_100, PHONE, "at most"),
        (1000, Destination(phone="+2348031234567"), "Kenyan"),
        (1000, Destination(bank_code="058", account="1"), "a phone, a paybill or a till"),
        (1000, Destination(till="12"), "5 to 8 digits"),
        (1000, Destination(till="600100"), "own number"),
        (1000, Destination(paybill="600300", account="A" * 14), "13"),
    ],
)
def test_a_payout_that_daraja_would_refuse_or_round_is_refused_first(minor, destination, words):
    with pytest.raises(Invalid, match=words):
        Daraja().rail.vet_payout(Money(minor, "KES"), destination)


def test_a_refund_is_whole_and_needs_the_code_and_an_operator():
    rail = Daraja().rail
    rail.vet_refund(ORIGINAL.amount, ORIGINAL)

    with pytest.raises(Invalid, match="only the whole"):
        rail.vet_refund(Money(100_000, "KES"), ORIGINAL)
    with pytest.raises(Invalid, match="no M-Pesa code"):
        rail.vet_refund(ORIGINAL.amount, replace(ORIGINAL, keys=("stk:ws_CO_1",)))
    with pytest.raises(Invalid, match="initiator_name"):
        Daraja(security_credential=None).rail.vet_refund(ORIGINAL.amount, ORIGINAL)


# Results


@pytest.mark.parametrize(
    ("topic", "name", "expected"),
    [
        ("b2c", "b2c_result_success", ("out", ("mpesa:UCE1AAA003",), 300_000, 0, at(12, 30, 5))),
        ("b2b", "b2b_result_success", ("out", ("mpesa:UCE1AAA011",), 400_000, 0, at(13))),
        ("reversal", "reversal_result_success", ("reversal", ("mpesa:UCE1AAA004",), 200_000, 0, at(14))),
        ("status", "status_result_b2c_completed", ("out", ("mpesa:UCE1AAA003",), 300_000, 900, at(12, 30, 5))),
        ("lookup", "status_result_b2c_completed", ("out", ("mpesa:UCE1AAA003",), 300_000, 900, at(12, 30, 5))),
        ("lookup", "status_result_c2b_completed", ("in", ("mpesa:UCE1AAA001",), 150_000, 0, at(10, 15, 22))),
    ],
)
def test_a_sample_result_of_money(topic, name, expected):
    notice = read(topic, sample(f"mpesa/{name}.json"))

    assert gist(notice.says) == expected
    assert notice.says.reverses == (("mpesa:UCE1AAA002",) if topic == "reversal" else ())
    assert notice.asked == name.startswith("status")


@pytest.mark.parametrize(
    ("topic", "name", "expected"),
    [
        ("b2c", "b2c_result_failure", (Failure, "config", "2001", True)),
        ("b2b", "b2b_result_failure_single_parameter", (Failure, "config", "2001", True)),
        ("reversal", "reversal_result_failure", (Failure, "config", "R000002", False)),
        ("lookup", "status_result_not_found", (Failure, "unknown", "2032", False)),
        ("status", "status_result_not_found", (NoRecord, "unknown", "2032", False)),
        ("status", "b2c_result_failure", (Pending, "unknown", "2001", True)),
        ("b2c-timeout", "b2c_queue_timeout_request_echo", (Pending, "unknown", "queue_timeout", False)),
    ],
)
def test_a_sample_result_of_no_money(topic, name, expected):
    says = read(topic, sample(f"mpesa/{name}.json")).says

    failure = says.last_try if isinstance(says, Pending) else says
    assert (type(says), failure.kind, failure.code, failure.halts) == expected


@pytest.mark.parametrize("code", [15, 17, 19, 2026, "R000001", 100000000, 100000004, 100000100, 424242])
def test_a_code_that_is_no_definite_no_ends_nothing(code):
    assert isinstance(read("reversal", result(code)).says, Pending)


def test_a_result_with_more_to_follow_ends_nothing():
    assert [type(read("b2c", result(code, ResultType=1)).says) for code in (0, 1)] == [Pending, Pending]


@pytest.mark.parametrize("topic", ["b2b", "reversal"])
def test_a_success_without_parameters_is_paid(topic):
    says = read(topic, result(0)).says

    assert (type(says), says.keys) == (Paid, ("mpesa:UCE1AAA099",))
    assert isinstance(read(topic, result(0, TransactionID="UCE0000000")).says, Unreadable)


def test_charges_add_up():
    charges = ("DebitPartyCharges", "Business Pay Bill Charge|KES|22.40&Excise|KES|4.48")

    assert read("b2b", result(0, ("Amount", "10.0"), charges)).says.fee_minor == 2688


@pytest.mark.parametrize(
    "echo", [OPERATOR | {"ResultURL": HOOKS}, f"<a><credential>{CREDENTIAL}</credential>".encode(), b""]
)
def test_a_time_out_may_have_any_body_and_keeps_no_secret(echo):
    notice = read("b2b-timeout", echo)

    assert notice.says.last_try.kind == "unknown"
    assert CREDENTIAL.encode() not in notice.body
    assert HOOKS.encode() not in notice.body


@pytest.mark.parametrize(
    ("values", "why"),
    [
        ({"TransactionStatus": "Declined"}, "declined"),
        ({"TransactionStatus": "Initiated"}, "initiated"),
        ({"CreditPartyName": "6001009 - ANOTHER"}, "not_ours"),
        ({"CreditPartyName": "700200 - 600100"}, "not_ours"),
        ({"DebitPartyName": "600100 - US"}, "own_transfer"),
        ({"ReasonType": "Pay Utility Reversal"}, "reversal"),
    ],
)
def test_a_look_up_says_why_it_books_nothing(values, why):
    assert read("lookup", status(**values)).says.code == why


@pytest.mark.parametrize(("account", "leg"), [("MMF Account For Customer", "in"), ("Utility Account", "out")])
def test_a_status_that_names_two_debit_parties(account, leg):
    body = status(CreditPartyName=None, DebitAccountType=account)
    body["Result"]["ResultParameters"]["ResultParameter"].append({"Key": "DebitPartyName", "Value": "600100 - US"})

    assert read("lookup", body).says.leg == leg


def test_what_a_status_says_of_a_payout():
    states = {"Declined": Failure, "Expired": Failure, "Pending Authorized": Pending, "Something New": Pending}
    paid_out = status(DebitPartyName="600100 - US", CreditPartyName="254700000001 - A")

    assert {state: type(read("status", status(TransactionStatus=state)).says) for state in states} == states
    assert isinstance(read("reversal-status", paid_out).says, Paid)
    assert isinstance(read("status", status()).says, Unreadable)  # Money in, which no payout is.
