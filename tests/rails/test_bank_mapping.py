"""A tenant's own mapping, and the small parts that every mapping is made of."""

import hmac
import json
import re
from datetime import date, timedelta
from xml.etree.ElementTree import fromstring

import pytest

from risiti.common.fields import parse
from risiti.errors import Invalid
from risiti.rails.bank import bank_key
from risiti.rails.bank.credentials import BankCredentials
from risiti.rails.bank.mapping import PRESETS
from risiti.rails.bank.replies import Reply
from risiti.rails.bank.values import holds, time_span
from risiti.rails.bank_narrations import find_mpesa_code
from tests.support.helpers import ROOT


def mapping(proofs=({"scheme": "url"},), posting=(), **feed):
    feed = {"name": "credit", "posting": {"id": "id", "amount": "sum", **dict(posting)}, **feed}
    return {"proofs": list(proofs), "feeds": [feed]}


async def test_the_manuals_mapping_books_a_credit(merchant):
    example, notice = re.findall(r"```json\n(.*?)```", (ROOT / "docs/reference/rails/banks.md").read_text(), re.DOTALL)
    connection = await merchant.connect("bank", credentials={"preset": None, **json.loads(example)})

    refused = await connection.hook(notice.encode(), headers={"X-Api-Key": "other"})
    reply = await connection.hook(notice.encode(), headers={"X-Api-Key": connection.credentials["token"]})

    (receipt,) = await merchant.all("receipts")
    assert (refused.status, reply.json) == (401, {"ref": "TX901", "status": "accepted"})
    assert (receipt["number"], receipt["amount_minor"], receipt["account_reference"]) == ("UCE7GG0001", 150_000, "A-1")


async def test_a_form_under_an_hmac_is_read_and_redacted(merchant):
    own = mapping([{"scheme": "hmac", "header": "X-Sign"}], {"currency": {"constant": "UGX"}}, format="form")
    connection = await merchant.connect("bank", credentials={"preset": None, "mapping": own | {"redact": ["pin"]}})
    body = b"id=T1&pin=4321&sum=5000"
    signature = hmac.digest(connection.credentials["secret_key"].encode(), body, "sha256").hex()

    assert (await connection.hook(body + b"0", headers={"X-Sign": signature})).status == 401
    assert (await connection.hook(body, headers={"X-Sign": signature})).status == 200

    (receipt,), (notice,) = await merchant.all("receipts"), await merchant.all("notices")
    assert (receipt["amount_minor"], receipt["currency"]) == (5000, "UGX")
    assert notice["body"] == "id=T1&pin=[redacted]&sum=5000"


@pytest.mark.parametrize(
    ("credentials", "words"),
    [
        ({}, "either a preset or a mapping"),
        ({"preset": "kcb", "mapping": mapping()}, "either a preset or a mapping"),
        ({"preset": "family"}, "coop, equity, kcb, ncba"),
        ({"preset": "kcb"}, "need public_key"),
        ({"preset": "kcb", "public_key": "not a key"}, "RSA public key"),
        ({"preset": "coop"}, "username and password, or token"),
        ({"preset": "ncba", "username": "a", "password": "b"}, "need secret_key"),
        ({"preset": "ncba", "secret_key": "a"}, "need username and password"),
        ({"mapping": mapping(proofs=[])}, "needs proofs"),
        ({"mapping": mapping(posting={"debit_wen": {"type": "D"}})}, "not a known field"),
        ({"mapping": mapping(posting={"id": "(a+)+$"})}, "is not in the right form"),
        ({"mapping": mapping(posting={"time": "at"})}, "needs time_formats"),
        ({"mapping": mapping(posting={"time_formats": ["%Y%m%d%d"]})}, "once"),
        ({"mapping": mapping(posting={"time_formats": ["%H:%M"]})}, "the year"),
        ({"mapping": mapping(reply={"body": '{"id": ${body.id}}'})}, "where text belongs"),
        ({"mapping": mapping(reply={"format": "xml", "body": "<a ${body.id}/>"})}, "where text belongs"),
        ({"mapping": mapping(reply={"body": '"${password}"'})}, "may hold only"),
    ],
)
def test_credentials_that_cannot_work_are_refused_with_the_cause(credentials, words):
    with pytest.raises(Invalid, match=words):
        parse(BankCredentials, {"account_number": "100", **credentials}, "credentials")


def test_an_echoed_value_stays_text():
    typed = "\"}, \\ '/><b>&amp; ${account}"
    ours, document = {"account": "100"}, {"id": typed}.get

    as_json = Reply(body='{"id": "${body.id}"}').answer(ours, document)
    as_xml = fromstring(Reply(format="xml", body="<a b='${body.id}'>${body.id}</a>").answer(ours, document).body)

    assert json.loads(as_json.body) == {"id": typed}
    assert (as_xml.text, as_xml.attrib, len(as_xml)) == (typed, {"b": typed}, 0)


def test_a_pattern_that_would_stall_a_regular_expression_gets_its_answer():
    assert not holds({"text": ["*a" * 29 + "*b"]}, {"text": "a" * 60_000}.get)


@pytest.mark.parametrize(
    ("preset", "text", "start", "length"),
    [
        ("kcb", "202603141015", "10:15:00", timedelta(minutes=1)),
        ("kcb", "20260314101530", "10:15:30", None),
        ("kcb", "2026031410153", None, None),
        ("coop", "2026-03-14+03:00", "00:00:00", timedelta(days=1)),
        ("coop", "2026-03-14T10:15:30", "10:15:30", None),
        ("equity", "2026-03-14 00:00:00.0", "00:00:00", timedelta(days=1)),
        ("equity", None, None, None),
    ],
)
def test_a_time_spans_what_is_not_known_of_it(preset, text, start, length):
    begins, ends = time_span(text, PRESETS[preset].feeds[0].posting.time_formats)

    assert (begins and begins.isoformat()) == (start and f"2026-03-14T{start}+03:00")
    assert (ends and ends - begins) == length


@pytest.mark.parametrize(
    "narration",
    [
        "UCE2BB0001~254700000002~01100000000100~MPESAC2B_400200~A PAYER",
        "254700000002~UCE2BB0001~00999#INV1000001~MPESAC2B_400222~CHRISTOPHE",
        "UCE2BB0001~Fees~254700000002~INV1000001",
        "UCE2BB0001\n~00999#~254700000002~\nMPESAC2B_400222~",
        "Mobi 522522 MPESA UCE2BB0001 254700000004 BARA /",
        "MPS 254700000008 UCE2BB0001 000888#INV1007 A PAYER",
        "mps uce2bb0001 a payer",
        "254700000008 UCE2BB0001 A PAYER",
    ],
)
def test_a_code_is_found_where_banks_put_it(narration):
    assert find_mpesa_code(narration) == "UCE2BB0001"


@pytest.mark.parametrize(
    "narration",
    [
        "REF1234567",
        "MPESA REF1234567",
        "INV1000001~254700000002",
        "MPS 254700000008 WASHINGTON MFANO",
        "MPS 254700000008 000888#REF1234567 A PAYER",
        "PESALINK~REF1234567~A PAYER~0100000000001",
        "MPS 254700000008 UCE0000000 A PAYER",
    ],
)
def test_a_name_a_reference_or_a_placeholder_is_no_code(narration):
    assert find_mpesa_code(narration) is None


def test_only_a_short_reference_is_keyed_with_its_day():
    one, other = date(2026, 3, 14), date(2026, 3, 15)

    assert bank_key("a", " s0000701", one) == bank_key("a", "S0000701", one) != bank_key("a", "S0000701", other)
    assert bank_key("a", "FT26073AAA01", one) == bank_key("a", "FT26073AAA01", other) != bank_key("b", "FT26073AAA01")
