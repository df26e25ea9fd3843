"""Known values are planted where a provider might put them, and then searched for."""

import json
import re
from datetime import UTC, datetime
from urllib.parse import parse_qs, urlencode
from xml.etree import ElementTree

import pytest

from risiti.features.trials.scrubbing import Scrubber
from risiti.rails.blanking import without_secrets
from risiti.rails.exchanges import Exchange
from risiti.rails.registry import RAILS
from tests.support.trials import Departing, Walker

KEY, TOKEN, URL_SECRET = "sk_test_9f8e7d6c5b4a", "eyJhbGciOi.J9abc/def+ghi", "0f1e2d3c4b5a69788796a5b4c3d2e1f0"
SECRETS = {
    "password": "hunter2",
    "accessToken": "tok-4471-zz",
    "pin": "8642",
    "HashVal": "c2lnbmVkIGJ5IGJhbms",
    "authorization_code": "AUTH_q1w2e3r4",
    "quoted": f"Bad key {KEY}",
    "echo": f"You sent {TOKEN}",
    "link": f"https://pay.example/hooks/con_1a/{URL_SECRET}/stk",
}
PERSONAL = {
    "first_name": "Wanjiru",
    "surname": "Li",
    "anything": "Ọlábísí O'Kwenya",
    "MSISDN": "254712345678",
    "contact": "+254 733 908 172",
    "note": "Paid by ATIENO ADHIAMBO 0798765432, zawadi.m@gmail.com, from 41.90.64.177 or 2c0f:fe38:2405::7a1",
    "nuban": "3098127645",
    "last4": "4081",
    "pan_masked": "539983******8381",
    "spaced": "5399 8316 1234 7729",
    "address": "27 Muthithi Road",
    "date_of_birth": "1987-06-05",
    "amount_note": "For Kiprotich",
    "type": "Gift from Chebet",
}
PLANTED = [
    *("wanjiru", "ọlábísí", "kwenya", "345678", "908172", "atieno", "adhiambo"),
    *("765432", "zawadi", "gmail", "41.90.64", "fe38", "3098127645", "4081"),
    *("539983", "8381", "7729", "muthithi", "1987", "kiprotich", "chebet"),
]
HIDDEN = ["hunter2", "tok-4471", "8642", "c2lnbmVk", "q1w2e3r4", "9f8e7d6c", "J9abc", URL_SECRET]
FORMATS = {
    "json": json.dumps,
    "json in a string": lambda fields: json.dumps({"data": [{"metadata": json.dumps(fields)}]}),
    "json cut short": lambda fields: json.dumps(fields, ensure_ascii=False)[:-2],
    "pairs": lambda fields: json.dumps({"Item": [{"Name": name, "Value": value} for name, value in fields.items()]}),
    "form": urlencode,
    "xml": lambda fields: "<s:E><B>{}</B></s:E>".format("".join(f"<{k}>{v}</{k}>" for k, v in fields.items())),
    "cdata": lambda fields: "<E>{}</E>".format("".join(f"<{k}><![CDATA[{v}]]></{k}>" for k, v in fields.items())),
    "attributes": lambda fields: "<E {}/>".format(" ".join(f'{k}="{v}"' for k, v in fields.items())),
}


def found(values, text):
    """Stand-ins are random, so a short number counts only where it stands alone."""
    text = json.dumps(text, ensure_ascii=False).lower()
    short = {each for each in values if each.isdigit() and len(each) < 6}
    return [each for each in values if re.search(rf"\b{each}\b" if each in short else re.escape(each.lower()), text)]


@pytest.fixture(autouse=True)
def fixed_key(monkeypatch):
    monkeypatch.setattr("risiti.features.trials.stand_ins.token_bytes", bytes)


@pytest.mark.parametrize("written", FORMATS.values(), ids=FORMATS)
def test_no_secret_is_left_to_store(written):
    kind = RAILS["paystack"]
    rail, body = kind.__new__(kind), written(SECRETS)
    rail.credentials = kind.credentials_form(secret_key=KEY)
    headers = {"Authorization": f"Bearer {TOKEN}", "X-Anything": "hunter2", "Location": SECRETS["link"]}
    parts = {"our_headers": headers, "their_headers": headers, "our_body": body, "their_body": body}
    url = f"https://provider.example/a?{urlencode(SECRETS)}"
    exchange = Exchange(kind="call", at=datetime.now(UTC), method="GET", url=url, status=200, **parts)
    assert found(HIDDEN, str(exchange)) == HIDDEN

    assert found(HIDDEN, str(without_secrets(exchange, rail))) == []


@pytest.mark.parametrize(
    "written", [*FORMATS.values(), lambda fields: " ".join(fields.values())], ids=[*FORMATS, "text"]
)
def test_no_personal_detail_is_left_in_a_body(written):
    body = written(PERSONAL)
    assert len(found(PLANTED, body)) > 15

    assert found(PLANTED, Scrubber([body]).body(body)) == []


def test_no_personal_detail_is_left_in_a_url_or_in_the_name_of_a_field():
    scrubber = Scrubber([])
    url = scrubber.url(f"https://provider.example/v1/holder/254712345678/zawadi.m@gmail.com?{urlencode(PERSONAL)}")

    assert url.startswith("https://provider.example/v1/holder/254712")
    assert found(PLANTED, [url, scrubber.body(json.dumps({"0712345678": 1, "Wanjiru Atieno": 254712345678}))]) == []


def test_a_value_has_one_stand_in_of_its_own_shape_and_what_a_rail_reads_stays():
    kept = '"amount": 1500.50, "ResultCode": 1032, "status": "NEW_ONE", "TransTime": "20260310120000"'
    body = f'{{{kept}, "phone": 254712345678, "code2": "UCE1AAA001", "name": "Grace Pending", "why": "Grace Pending"}}'
    xml, form = "<a><b>UCE1AAA001~0712345678~MPESAC2B_400222</b></a>", "x=%2B254712345678"
    scrubber = Scrubber([body])

    scrubbed = scrubber.body(body)

    fields = json.loads(scrubbed)
    phone, code = str(fields["phone"]), fields["code2"]
    assert kept in scrubbed
    assert re.fullmatch(r"254712(?!345678)\d{6} UCE\d(?!AAA001)[A-Z]{3}\d{3}", f"{phone} {code}")
    assert ElementTree.fromstring(scrubber.body(xml))[0].text == f"{code}~0{phone[3:]}~MPESAC2B_400222"
    assert parse_qs(scrubber.body(form)) == {"x": [f"+{phone}"]}
    assert fields["name"] == fields["why"] != "Grace Pending"  # A name is replaced even where it is an ordinary word.


def test_plain_headers_the_names_of_parameters_and_a_banks_code_stay():
    headers = {"content-type": "text/xml; charset=utf-8", "content-length": "127", "date": "Thu, 31 Dec 2026 20:04 GMT"}
    fields = {
        "ResultParameter": [{"Key": "B2CRecipientIsRegisteredCustomer", "Value": None}],
        "recipient": {"bank_code": "MPESA"},
    }
    scrubber = Scrubber([])

    assert (scrubber.headers(headers), json.loads(scrubber.body(json.dumps(fields)))) == (headers, fields)
    assert found(PLANTED, scrubber.headers({"location": "/payers/wanjiru"})) == []


async def test_the_file_holds_nothing_of_the_other_payers_in_a_listing(merchant, paystack, monkeypatch):
    def with_details(body):
        for row in body["data"] if isinstance(body["data"], list) else ():
            row["customer"] = {**row["customer"], **PERSONAL}
            row["metadata"] = PERSONAL | SECRETS | {"quoted": paystack.credentials["secret_key"], "echo": ""}

    await merchant.customer("3098127645")
    await paystack.simulator.deposit(paystack.account, 77_700, "3098127645", "NAFULA WEKESA")
    Departing(paystack, monkeypatch).replies("/transaction", with_details)
    walker = await Walker.start(paystack, email="zawadi.m@gmail.com")
    await walker.walk(("payment", "pull"))

    file = await merchant.get(f"{walker.path}/file")

    ours = [paystack.credentials["secret_key"], paystack.id, paystack.charges[0].id, merchant.url, "nafula", "wekesa"]
    assert found([*PLANTED, *HIDDEN, *ours], file) == []
    assert "'minor': 77700" in str(file["readings"])
