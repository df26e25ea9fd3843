"""Each place that a gateway pays gets what it needs. Any other is refused before money is reserved."""

from dataclasses import replace

import pytest

from risiti.common.money import Money
from risiti.errors import Invalid
from risiti.rails import corridors
from risiti.rails.calls import ProviderError
from risiti.rails.destination import Destination
from risiti.rails.flutterwave.destinations import wire_fields
from risiti.rails.registry import RAILS
from risiti.testing.sandbox import banks
from tests.support.gateways import GATEWAYS
from tests.support.money_out import assert_books_agree, pay_out, payout_form, wait_out
from tests.support.replay import transfer

SENDER = {"sender_name": "Duka", "sender_country": "ke", "sender_phone": "254700000009", "sender_address": "Nairobi"}
PHONES = {"GH": "0551234987", "KE": "0712345678", "UG": "0772123456", "TZ": "0754123456"}
DETAILS = {"name": "Ama Owusu", "first_name": "Ama", "last_name": "Owusu", "email": "ama@example.com"}
DETAILS |= {"contact_phone": "0831234567", "address": "1 Long Street", "till": "123456", "paybill": "400200"}
WALLET = {"phone": "0551234987", "network": "mtn", "name": "Ama Owusu"}
BANK = {"bank_code": "040100", "account": "0123456789", "name": "Ama Owusu"}


def refused(provider, currency, to, amount_minor=100):
    rail = RAILS[provider]
    with pytest.raises(Invalid) as refusal:
        corridor, to = corridors.locate(rail.corridors, rail.title, currency, Destination(**to), "KE")
        corridor.vet(Money(amount_minor, currency), to)
    return " ".join(field.removeprefix("destination.") for field, _ in refusal.value.problems)


@pytest.mark.parametrize(
    ("provider", "currency", "to", "fields"),
    [
        ("paystack", "UGX", WALLET, "currency"),
        ("paystack", "ZAR", WALLET, "destination"),
        ("paystack", "GHS", {"phone": "0551234987"}, "network"),
        ("paystack", "GHS", WALLET | {"network": "orange"}, "network"),
        ("paystack", "KES", {"phone": "0733123456", "network": "airtel"}, "network"),
        ("paystack", "GHS", WALLET | {"phone": "+254712345678"}, "phone"),
        ("paystack", "GHS", WALLET | {"phone": "0302345678"}, "phone"),  # A landline.
        ("paystack", "GHS", BANK | {"branch_code": "1"}, "branch_code"),
        ("paystack", "GHS", BANK | {"network": "mtn"}, "network"),
        ("paystack", "GHS", BANK | {"country": "KE"}, "country"),
        ("paystack", "GHS", BANK | {"bank_code": "zzz"}, "bank_code"),
        ("paystack", "GHS", BANK | {"account": "12"}, "account"),
        ("paystack", "GHS", {"bank_code": "MTN", "account": "12"}, "account"),
        ("paystack", "KES", {"bank_code": "MPTILL", "account": "123456"}, "bank_code"),
        ("flutterwave", "USD", BANK, "currency"),
        ("flutterwave", "GHS", BANK, "branch_code"),
        ("flutterwave", "GHS", {"phone": "0551234987", "network": "mtn"}, "name"),
        ("flutterwave", "KES", {"phone": "0712345678", "name": "A"}, "network"),
        ("flutterwave", "KES", {"till": "123456"}, "destination"),
        ("flutterwave", "XOF", BANK | {"branch_code": "1"}, "country"),
        ("flutterwave", "ZAR", BANK, "first_name last_name email contact_phone address"),
        ("monnify", "GHS", BANK, "currency"),
    ],
)
def test_a_refusal_names_its_fields(provider, currency, to, fields):
    assert refused(provider, currency, to) == fields


def test_a_fraction_is_refused_where_only_whole_units_move():
    assert refused("flutterwave", "GHS", WALLET, 150) == "amount_minor"
    assert refused("paystack", "KES", {"phone": "0712345678"}, 150) == "amount_minor"


@pytest.mark.parametrize("provider", ["paystack", "flutterwave"])
async def test_every_corridor_pays_with_just_the_fields_that_the_api_lists(world, merchant, provider):
    line = await merchant.connect(provider, credentials=SENDER if provider == "flutterwave" else None)
    path, count = f"/v1/connections/{line.id}", 0
    for corridor in (await merchant.get(f"{path}/corridors"))["data"]:
        country = corridor["country"]
        known = DETAILS | {"phone": PHONES.get(country), "country": country, "account": "0123456789"}
        if corridor["kind"] == "bank":
            code = known["bank_code"] = (await merchant.get(f"{path}/banks?country={country}"))["data"][0]["code"]
            for branch in (await merchant.get(f"{path}/banks/{code}/branches?country={country}"))["data"]:
                known["branch_code"] = branch["code"]
        for network in corridor["networks"] or [None]:
            to = {name: (known | {"network": network})[name] for name in corridor["needs"]}
            await pay_out(line, 500_000, currency=corridor["currency"], destination=to)
            count += 1
    await world.until_idle()

    assert [each["status"] for each in await merchant.all("payouts")] == ["completed"] * count
    await assert_books_agree(line)
    sent = [each.request for each in line.simulator.payouts]
    if provider == "paystack":
        details = (each["details"] for each in line.simulator.outgoing.recipients[line.account].values())
        named = [{name: each[name] for name in ("bank_code", "account_number")} for each in details]
        assert {"bank_code": "VOD", "account_number": "0551234987"} in named
        assert "0123456789" in [each.get("account_reference") for each in sent]
    else:
        (mpesa,) = [each for each in sent if each["account_bank"] == "MPS"]
        assert (mpesa["account_number"], mpesa["amount"]) == ("254712345678", 5000)
        assert mpesa["meta"] == {"sender": "Duka", "sender_country": "KE", "mobile_number": "254700000009"}
        assert {each["amount"] for each in sent if each["currency"] in ("UGX", "RWF", "XOF", "XAF")} == {500_000}


async def test_refusals_and_limits_reserve_nothing(merchant, mpesa):
    flutterwave = await merchant.connect("flutterwave")
    await merchant.post("/v1/limits", {"currency": "GHS", "daily_minor": 400_000})
    kenyan = {"phone": "0712345678", "name": "A"}
    for line, currency, to, field in (
        (flutterwave, "KES", kenyan | {"network": "mpesa"}, "connection"),  # It lacks the sender's details.
        (flutterwave, "GHS", BANK, "destination.branch_code"),
        (mpesa, "KES", kenyan | {"network": "airtel"}, "destination.network"),
        (mpesa, "KES", kenyan | {"branch_code": "1"}, "destination.branch_code"),
    ):
        reply = await merchant.request("POST", "/v1/payouts", payout_form(line, currency=currency, destination=to))
        assert (reply.status, reply.json["errors"][0]["field"]) == (422, field)
    assert (await merchant.all("payouts"), await merchant.all("entries")) == ([], [])

    # This is how the gateways' own guides name a wallet.
    as_bank = {"bank_code": "MTN", "account": "233551234987", "name": "Ama Owusu"}
    shouted = WALLET | {"network": "MTN"}
    payout = await pay_out(flutterwave, currency="GHS", destination=as_bank)
    over = await merchant.request("POST", "/v1/payouts", payout_form(flutterwave, currency="GHS", destination=shouted))

    assert payout["destination"] == WALLET | {"phone": "+233551234987"}
    assert (over.status, over.json["type"].endswith("over-limit")) == (409, True)


@pytest.mark.parametrize("provider", GATEWAYS)
async def test_banks_are_listed_and_a_failed_look_up_proves_nothing(world, merchant, provider):
    line = await merchant.connect(provider)

    async def listed():
        return await merchant.request("GET", f"/v1/connections/{line.id}/banks?country=ng")

    async def holder(**to):
        form = {
            "connection": line.id,
            "currency": "NGN",
            "destination": {"bank_code": "058", "account": "0123456789"} | to,
        }
        found = await merchant.post("/v1/account-names", form)
        assert (found["status"] == "failed") == ("does not show" in found["message"])
        return found["status"], found["name"], found["matches"]

    assert {each["code"]: each["name"] for each in (await listed()).json["data"]} == banks.BANKS["NG"]
    assert await holder() == ("found", "RECIPIENT", None)
    assert await holder(name="Recipient") == ("found", "RECIPIENT", True)
    assert await holder(name="Someone Else") == ("found", "RECIPIENT", False)
    assert await holder(account="0000000000") == await holder(bank_code="999") == ("failed", None, None)

    unknown_bank = await pay_out(line, destination={"bank_code": "999", "account": "0123456789"})
    await wait_out(world, rounds=2)
    assert ((await merchant.fresh("payouts", unknown_bank))["status"], line.money) == ("failed", [])

    await world.db.execute("UPDATE bank_lists SET listed = $1", [{"code": "1", "name": "Kept"}])
    assert len((await listed()).json["data"]) == 1
    await world.db.execute("UPDATE bank_lists SET fetched_at = fetched_at - interval '1 day'")
    assert len((await listed()).json["data"]) == len(banks.BANKS["NG"])

    await merchant.patch(f"/v1/connections/{line.id}", {"credentials": {"secret_key": "wrong"}})
    await world.db.execute("UPDATE bank_lists SET fetched_at = fetched_at - interval '1 day'")
    assert len((await listed()).json["data"]) == len(banks.BANKS["NG"])
    await world.db.execute("DELETE FROM bank_lists")
    assert ((await listed()).status, await holder()) == (502, ("failed", None, None))


@pytest.mark.parametrize("provider", GATEWAYS)
async def test_a_nigerian_account_has_ten_digits_and_its_bank_a_code(merchant, provider):
    line = await merchant.connect(provider)

    for field, typed in (
        ("account", "12345"),
        ("account", "012345678O"),
        ("bank_code", "GTBank"),
        ("bank_code", "9PSB"),
    ):
        form = payout_form(line, destination=dict(line.simulator.destination) | {field: typed})
        reply = await merchant.request("POST", "/v1/payouts", form)
        assert (reply.status, reply.json["errors"][0]["field"]) == (422, f"destination.{field}")

    assert (await merchant.all("payouts"), await merchant.all("entries")) == ([], [])


@pytest.mark.parametrize(("currency", "bank_code"), [("GHS", "040100"), ("NGN", "035A"), ("NGN", "MFB50094")])
async def test_paystack_still_pays_a_bank(merchant, paystack, currency, bank_code):
    payout = await pay_out(paystack, currency=currency, destination={"bank_code": bank_code, "account": "0123456789"})

    await merchant.becomes("payouts", payout, "completed")
    assert [(moved.amount_minor, moved.currency) for moved in paystack.money] == [(300_000, currency)]


@pytest.mark.parametrize("provider", GATEWAYS)
async def test_a_simulator_refuses_what_its_provider_would(world, merchant, provider):
    line = await merchant.connect(provider)
    rail = (await world.engine.connections.by_id(line.id)).rail
    wrong = [("NGN", "zzz", "0123456789"), ("NGN", "058", "12")]
    if provider == "flutterwave":  # These lack a branch, the sender, the recipient's details and a name.
        wrong += [("GHS", "040100", "0123456789"), ("KES", "68", "0123456789"), ("ZAR", "632005", "0123456789")]
        wrong += [("GHS", "MTN", "233551234987"), ("USD", "058", "0123456789")]

    for currency, code, number in wrong:
        to = Destination(bank_code=code, account=number)
        payout = replace(transfer(rail.payout_reference("0" * 28)), amount=Money(100_000, currency), destination=to)
        with pytest.raises(ProviderError) as refusal:
            await rail.send(payout, await rail.prepare_payout(payout))
        assert not refusal.value.may_have_acted

    assert line.simulator.payouts == []


def test_a_wallet_that_was_stored_as_a_bank_is_sent_as_it_was_stored():
    credentials = RAILS["flutterwave"].credentials_form(secret_key="key", secret_hash="hash")

    sent = wire_fields(credentials, "ZMW", Destination(bank_code="MPS", account="260961234567", name="Mwila"))

    assert {name: value for name, value in sent.items() if value} == {
        "account_bank": "MPS",
        "account_number": "260961234567",
        "beneficiary_name": "Mwila",
    }
