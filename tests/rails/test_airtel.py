"""What is Airtel Money's own: refusals under HTTP 200, results with no amount, signing, and a PIN that locks."""

import json
from dataclasses import replace

import pytest

from risiti.common.money import Money
from risiti.errors import Invalid
from risiti.rails.airtel import forms
from risiti.rails.calls import ProviderError, Refused
from risiti.rails.networks import AIRTEL
from risiti.rails.notice import Failure, Paid, Pending, Unreadable
from risiti.rails.sending import Destination
from tests.support.money_out import assert_books_agree, paid_in, pay_out, payout_form, wait_out
from tests.support.replay import attempt, replaying, transfer

PIN = "A" * 171 + "="
KEYS = {"client_id": "id", "client_secret": "secret", "country": "ZM", "encrypted_pin": PIN}
PROMPT = replace(attempt("c011" + "0" * 28), amount=Money(15_050, "ZMW"), phone="+260970000201")
PAYOUT = replace(transfer("d15b" + "0" * 28), amount=Money(8000, "ZMW"), destination=Destination(phone="+260970000202"))


def refusal(code, message="No", under="response_code"):
    return {"status": {under: code, "success": False, "message": message}}


def about(status, code, **more):
    return {"data": {"transaction": {"status": status, **more}}, "status": {"response_code": code, "success": True}}


@pytest.fixture
async def airtel():
    async with replaying("airtel", **KEYS) as replay:
        yield replay


async def test_only_a_listed_refusal_shows_that_a_request_did_nothing(airtel):
    either = [
        (refusal("ESB000033", under="result_code"), "decline"),
        ((400, {"status_code": "ROUTER006", "status_message": "Invalid country"}), "config"),
        ((403, {"message": "IP address not allowed"}), "config"),
        ((403, {"message": "You cannot consume this service"}), "config"),
        ((403, {"error": "invalid_token"}), "config"),
        ((404, {"message": "no Route matched with those values"}), "provider"),
        ((429, b""), "provider"),
        ((400, {"status_code": "ROUTER117"}), "unknown"),
        ((500, {"status_code": "ROUTER006"}), "unknown"),
        (refusal("ESB000001", under="result_code"), "unknown"),
        (refusal("DP00999999999"), "unknown"),
        ({"status": {"response_code": "DP00999999999", "result_code": "ESB000011", "success": False}}, "unknown"),
        (b"<html>", "unknown"),
    ]
    prompts = [
        (refusal("DP00800001004"), "decline"),
        (refusal("DP00800001010"), "config"),
        (refusal("ESB000041", under="result_code"), "unknown"),
        (refusal("DP00800001006"), "unknown"),
        (about("TF", "DP008001021"), "decline"),
        ((400, b"<html>A proxy's page</html>"), "unknown"),
    ]
    payouts = [
        (refusal("DP00900001012"), "decline"),
        (refusal("DP00900001007"), "config"),
        (refusal("DP00900001011"), "unknown"),
        (about("TF", "DP00900001017"), "unknown"),
        (about("TA", "DP00900001001"), "unknown"),
        (about("TS", "DP00900001001", id="another"), "unknown"),
    ]
    calls = {lambda: airtel.rail.collect(PROMPT): prompts, lambda: airtel.rail.send(PAYOUT, None): payouts}
    for call, own in calls.items():
        for reply, kind in either + own:
            airtel.replies["*"] = reply
            with pytest.raises(ProviderError) as raised:
                await call()
            failure = raised.value.failure
            assert (failure.kind, failure.halts, isinstance(raised.value, Refused)) == (kind, False, False), reply


async def test_the_status_outranks_the_code_and_a_refused_enquiry_ends_nothing(airtel):
    async def says(reply):
        airtel.replies["*"] = reply
        return (await airtel.rail.query(PROMPT))[0].says

    paid = await says(about("TS", "DP00800001006", airtel_money_id="airtel.money.id.7"))
    assert paid == Paid(keys=(f"airtel:{PROMPT.provider_reference}",), network="airtel-zm")
    for status in ("TF", "TE"):
        failed = await says(about(status, "DP00800001001", airtel_money_id="MP260314.0931.B20558"))
        assert (type(failed), failed.kind) == (Failure, "decline")
    assert await says(about("TI", "DP00800001001")) == Pending()
    assert await says(about("TA", "DP00800001000")) == await says(refusal("DP00800001024")) == Pending(in_flight=True)
    for reply in (refusal("DP00800001002"), about("Success.", "DP00800001001"), (503, about("TS", "DP00800001001"))):
        with pytest.raises(ProviderError):
            await says(reply)
    assert isinstance(airtel.read({"transaction": {"id": "../refund"}}).says, Unreadable)


@pytest.mark.parametrize(
    ("country", "phone", "msisdn", "minor", "written"),
    [
        ("ZM", "+260970000201", "970000201", 100_005, "1000.05"),
        ("TZ", "+255684123456", "684123456", 1_000_000, "10000"),
        ("UG", "+256752123456", "752123456", 5000, "5000"),
        ("CG", "+242051234567", "051234567", 1000, "1000"),
        ("NE", "+22796123456", "96123456", 25, "25"),
    ],
)
def test_a_prompt_has_an_exact_number_and_no_country_code(country, phone, msisdn, minor, written):
    network = AIRTEL[country]
    asked = replace(PROMPT, amount=Money(minor, network.currency), phone=phone, order_reference="é-1")

    body = forms.of_prompt(asked, network)

    assert f'"amount":{written},'.encode() in body
    assert (json.loads(body)["subscriber"]["msisdn"], json.loads(body)["reference"]) == (msisdn, "Refe1")


async def test_an_account_serves_one_country_at_one_host():
    async with replaying("airtel", **KEYS | {"country": "ke", "country_host": True}) as kenya:
        assert kenya.rail.credentials.host(live=True) == "https://openapi.airtelkenya.com"
        for amount, phone, said in [
            (Money(1050, "KES"), None, "whole shillings"),
            (Money(1000, "UGX"), None, "takes KES only"),
            (Money(1000, "KES"), "+256752123456", "a mobile number in Kenya"),
        ]:
            with pytest.raises(Invalid, match=said):
                kenya.rail.vet(amount, phone)
    for wrong in ({"country": "GH"}, {"encrypted_pin": "1234"}, {"country": "NE", "country_host": True}):
        with pytest.raises(ValueError, match=r"must be|can have"):
            kenya.rail.credentials_form(**KEYS | wrong)


async def test_a_callback_books_only_what_an_enquiry_confirms_and_for_the_sum_that_was_asked(world, merchant):
    connection = await merchant.connect("airtel", credentials={"message_signing": True})
    simulator, payment = connection.simulator, await connection.pay(15_050)
    (charge,) = connection.charges
    claim = {"transaction": {"id": charge.id, "status_code": "TS", "message": "Payment of ZMW 9,999 is successful"}}

    simulator.call_back(connection.webhook_url, claim)
    await world.until_idle()
    assert ((await merchant.fresh("payments", payment))["status"], await merchant.all("receipts")) == ("processing", [])

    simulator.tokens.clear()  # Airtel's tokens last three minutes.
    simulator.approve(charge)
    # The portal has one URL for an application, so another system's payments come here too.
    others = {"account": connection.account, "amount_minor": 700, "currency": "ZMW", "payer": "260970000999"}
    simulator.approve(simulator.open_charge(id="shop-17", request={}, **others))
    await world.until_idle()

    (receipt,), (review,) = await merchant.all("receipts"), await merchant.open_reviews()
    assert (receipt["amount_minor"], receipt["payment"]) == (15_050, payment["id"])
    assert connection.money[1].number in review["summary"]
    again = {"amount_minor": 15_050, "currency": "ZMW", "code": receipt["number"].lower()}
    assert (await merchant.post("/v1/receipts", again))["id"] == receipt["id"]


async def test_a_wrong_pin_is_sent_once_and_payouts_wait_for_the_right_one(world, merchant):
    connection = await merchant.connect("airtel", credentials={"encrypted_pin": "wrong" + PIN})
    async with world.db.transaction() as tx:
        await tx.execute("LOCK provider_tokens")  # So that all three are accepted before any is sent.
        payouts = [await pay_out(connection) for _ in range(3)]
    await wait_out(world, rounds=2)

    async def statuses():
        return sorted([(await merchant.fresh("payouts", each))["status"] for each in payouts])

    refused = await merchant.request("POST", "/v1/payouts", payout_form(connection))
    assert (connection.simulator.wrong_pins, await statuses()) == (1, ["failed", "pending", "pending"])
    assert (refused.status, "refused the PIN" in refused.json["detail"]) == (409, True)
    await paid_in(connection)

    await merchant.patch(f"/v1/connections/{connection.id}", {"credentials": {"encrypted_pin": PIN}})
    await wait_out(world, rounds=2)
    assert await statuses() == ["completed", "completed", "failed"]
    await assert_books_agree(connection)


@pytest.mark.parametrize("provider", ["airtel", "mtn", "pawapay"])
async def test_money_booked_from_a_status_call_shows_that_the_connection_works(world, merchant, provider):
    connection = await merchant.connect(provider)
    connection.simulator.plan.drop = 1
    await connection.pay()

    async def kinds():
        return [each["kind"] for each in (await merchant.get("/v1/attention"))["data"]]

    assert "connection.no_notice" in await kinds()
    connection.simulator.approve(connection.charges[0])
    await wait_out(world, rounds=1)

    assert (len(await merchant.all("receipts")), "connection.no_notice" in await kinds()) == (1, False)
