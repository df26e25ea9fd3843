"""What is pawaPay's own: many countries on one connection, its replies, and callbacks that prove nothing."""

from dataclasses import replace
from uuid import uuid4

import pytest
from yarl import URL

from risiti.common.money import Money
from risiti.errors import Invalid
from risiti.rails.calls import ProviderError
from risiti.rails.notice import Concern, Hint, Pending, Unreadable
from risiti.rails.pawapay import account, records
from risiti.rails.pawapay.operators import OPERATORS
from risiti.rails.sending import Destination, NeverReceived, Original
from risiti.rails.wire import Field
from risiti.testing.sandbox.pawapay import markets
from tests.support.console import Visitor, signed_in
from tests.support.merchant import send
from tests.support.money_out import assert_books_agree, paid_in, pay_out, payout_form, wait_out
from tests.support.replay import attempt, replaying, transfer

ID = "8c41d7e2-35a9-4f60-b1d8-92e07a6c4f13"
PROMPT = replace(attempt(ID), amount=Money(5000, "RWF"), phone="+250780000301")
PAYOUT = replace(transfer(ID), amount=Money(5000, "RWF"), destination=Destination(phone="+250780000303"))


@pytest.fixture
async def replay():
    async with replaying("pawapay", api_token="token") as replay:
        replay.replies["/v2/predict-provider"] = {"provider": "MTN_MOMO_RWA"}
        yield replay


@pytest.fixture
async def pawapay(merchant):
    return await merchant.connect("pawapay")


def record(provider="MTN_MOMO_RWA", phone="250780000301", **more):
    payer = {"type": "MMO", "accountDetails": {"phoneNumber": phone, "provider": provider}}
    return {"depositId": ID, "status": "COMPLETED", "amount": "5000.00", "currency": "RWF", "payer": payer} | more


def rejected(code, message="No."):
    return {"status": "REJECTED", "failureReason": {"failureCode": code, "failureMessage": message}}


async def call(connection, path, body):
    """As another system on the same account would."""
    headers = {"Authorization": f"Bearer {connection.credentials['api_token']}"}
    url = f"{connection.simulator.url}/v2/{path}"
    return await send(connection.merchant.world.http, "POST", url, json=body, headers=headers)


# What can be carried


def test_the_rail_and_the_simulator_agree_on_each_operators_decimals():
    theirs = {(name, currency) for it in markets.MARKETS for name in it.providers for currency in it.currencies}

    assert {name for name, _ in theirs} == set(OPERATORS)
    for name, currency in theirs:
        for kind in ("deposit", "payout", "refund"):
            one_cent = Money(1, currency)
            is_taken = markets.has_decimals(name, currency, kind) or one_cent.major == 1
            assert OPERATORS[name].takes(one_cent, kind) == is_taken, (name, currency, kind)


async def test_a_prompt_is_refused_for_the_field_that_is_wrong(replay):
    for minor, currency, phone, field in [
        (100, "EUR", None, "currency"),
        (1050, "KES", None, "amount_minor"),
        (1050, "TZS", "+255754000001", "amount_minor"),  # Vodacom takes no cents, and Airtel does.
        (1050, "CDF", "+243811000001", "amount_minor"),
        (5000, "RWF", "+256771000301", "phone"),
        (5000, "XAF", "+23566123456", "phone"),  # Chad has the currency, and no pawaPay.
        (5000, "XOF", "+22674123456", "phone"),  # Orange needs a one-time code there.
        (1000, "KES", "+254733000001", "phone"),  # Airtel.
        (1000, "KES", "+254202222222", "phone"),  # A landline.
    ]:
        with pytest.raises(Invalid) as refusal:
            replay.rail.vet(Money(minor, currency), phone)
        assert refusal.value.problems[0][0] == field, (currency, phone)

    replay.rail.vet(Money(1050, "TZS"), "+255784000001")
    replay.rail.vet(Money(1050, "USD"), "+243811000001")


async def test_a_refund_follows_the_decimals_of_its_deposits_operator(replay):
    def vet(minor, paid_minor, *keys):
        replay.rail.vet_refund(Money(minor, "TZS"), Original(None, keys, Money(paid_minor, "TZS")))

    vet(150, 1000, f"pawapay:{ID}", "airtel-tz:MP260314.0915.A10427")
    vet(150, 1050, f"pawapay:{ID}")
    for keys in [(f"pawapay:{ID}", "mpesa-tz:UCE1AAA001"), (f"pawapay:{ID}",), ("airtel-tz:MP260314.0915.A10427",)]:
        with pytest.raises(Invalid):
            vet(150, 1000, *keys)


async def test_one_connection_collects_and_pays_out_in_many_countries_to_the_cent(world, merchant, pawapay):
    wallets = [
        (5001, "UGX", "0772 000001", "256772000001", "MTN_MOMO_UGA", "5001"),
        (5001, "RWF", "0730000001", "250730000001", "AIRTEL_RWA", "5001"),
        (1050, "GHS", "0201000001", "233201000001", "VODAFONE_GHA", "10.5"),
        (100_001, "TZS", "0784000001", "255784000001", "AIRTEL_TZA", "1000.01"),
        (10_000, "ZMW", "0961000001", "260961000001", "MTN_MOMO_ZMB", "100"),
        (5001, "XAF", "+237671000001", "237671000001", "MTN_MOMO_CMR", "5001"),
        (5001, "XAF", "+242061000001", "242061000001", "MTN_MOMO_COG", "5001"),
        (5001, "XOF", "+2250701000001", "2250701000001", "ORANGE_CIV", "5001"),
    ]
    for minor, currency, typed, number, operator, amount in wallets:
        await pawapay.pay(minor, currency=currency, phone=typed)
        pawapay.simulator.approve(pawapay.charges[-1])
        await pay_out(pawapay, minor, currency=currency, destination={"phone": typed})
        await world.until_idle()
        asked, sent = pawapay.charges[-1].request, pawapay.simulator.payouts[-1].request
        assert asked["payer"] == sent["recipient"]
        assert asked["payer"]["accountDetails"] == {"phoneNumber": number, "provider": operator}
        assert asked["amount"] == sent["amount"] == amount

    booked = [(each["amount_minor"], each["currency"]) for each in await merchant.all("receipts")]
    assert booked == [wallet[:2] for wallet in wallets for _ in ("in", "out")]
    assert await merchant.open_reviews() == []


async def test_what_cannot_be_carried_is_refused_before_money_is_reserved(merchant, pawapay):
    for minor, currency, destination, field, words in [
        (5000, "XAF", {"phone": "671000001"}, "destination.phone", "must start with +"),
        (5000, "XOF", {"phone": "0701000001"}, "destination.phone", "must start with +"),
        (5000, "RWF", {"phone": "+25078"}, "destination.phone", "not a phone number"),
        (5000, "RWF", {"till": "123456"}, "destination", "only to a phone"),
        (5000, "ZAR", {"phone": "0831234567"}, "currency", "pawaPay takes"),
        (1050, "TZS", {"phone": "0754000001"}, "amount_minor", "whole TZS"),
        (1050, "TZS", {"phone": "0784000001", "network": "mpesa"}, "amount_minor", "whole TZS"),
        (5000, "RWF", {"phone": "0780000303", "network": "orange"}, "destination.network", "mtn, airtel"),
        (
            5000,
            "GHS",
            {"phone": "0201000001", "network": "vodafone"},
            "destination.network",
            "from mtn, airteltigo, telecel.",
        ),
        (1050, "TZS", {"phone": "0754000001", "network": "vodacom"}, "destination.network", "from airtel."),
    ]:
        form = payout_form(pawapay, minor, currency=currency, destination=destination)
        reply = await merchant.request("POST", "/v1/payouts", form)
        assert (reply.status, reply.json["errors"][0]["field"], words in reply.json["detail"]) == (422, field, True)

    prompt = await merchant.request("POST", "/v1/payments", pawapay.form(currency="XAF", phone="671000001"))
    assert (prompt.status, "must start with +" in prompt.json["detail"]) == (422, True)
    assert await merchant.all("entries") == pawapay.simulator.payouts == pawapay.charges == []


async def test_a_payout_may_name_the_network_that_its_number_moved_to(world, pawapay):
    await pay_out(
        pawapay, 1050, currency="KES", destination={"phone": "0733000001", "network": "mpesa"}, reason="Wägé!"
    )
    await world.until_idle()

    sent = pawapay.simulator.payouts[0].request
    assert (sent["recipient"]["accountDetails"]["provider"], sent["customerMessage"]) == ("MPESA_KEN", "Wage")
    await assert_books_agree(pawapay)


async def at_pay_page(world, pawapay, amount_minor, currency):
    merchant = pawapay.merchant
    await merchant.patch("/v1/pay-page", {"enabled": True, "connections": [pawapay.id], "by_account": False})
    order, payer = await merchant.order("O-1", amount_minor, currency), await Visitor.arrive(world)
    path = URL((await merchant.post(f"/v1/orders/{order['id']}/link"))["url"]).path
    return payer, path, await payer.get(path)


async def test_the_pay_page_names_no_network_where_the_payer_may_be_on_several(world, merchant, pawapay):
    payer, path, page = await at_pay_page(world, pawapay, 1050, "GHS")

    prompted = await payer.send(page.form(path), {"phone": "020 100 0001"})
    pawapay.simulator.approve(charge := pawapay.charges[0])

    assert ("MTN" in page.text + prompted.text, charge.payer, charge.amount_minor) == (False, "233201000001", 1050)
    await merchant.becomes("orders", (await merchant.all("orders"))[0], "paid")


async def test_a_prompt_may_name_the_network_that_its_number_moved_to(merchant, pawapay):
    moved = {"currency": "KES", "phone": "0733000001"}
    mtn = await merchant.connect("mtn")
    for form, choices in [
        (pawapay.form(1000, currency="XOF", phone="+221771000001", network="wave"), "from free, orange."),
        (mtn.form(network="airtel"), "from mtn."),
    ]:
        refused = await merchant.request("POST", "/v1/payments", form)
        assert (refused.json["errors"][0]["field"], choices in refused.json["detail"]) == ("network", True)
    assert (await merchant.request("POST", "/v1/payments", pawapay.form(1000, **moved))).status == 422

    payment = await pawapay.pay(1000, **moved, network="MPesa")

    assert (payment["network"], pawapay.charges[0].request["payer"]["accountDetails"]["provider"]) == (
        "mpesa",
        "MPESA_KEN",
    )


async def test_the_pay_page_shows_how_to_write_a_number_where_countries_share_the_currency(world, merchant, pawapay):
    payer, path, page = await at_pay_page(world, pawapay, 5000, "XAF")

    refused = await payer.send(page.form(path), {"phone": "677123456"})
    await payer.send(refused.form(path), {"phone": "+237 677123456"})

    assert ("+237 for Cameroon" in page.text, "as in +237 6" in page.text) == (True, True)
    assert ("must be a mobile number. Start with" in refused.text, "currency" in refused.text) == (True, False)
    assert [charge.payer for charge in pawapay.charges] == ["237677123456"]


async def test_an_owner_pays_a_wave_wallet_from_the_console(world, merchant, pawapay):
    owner, new = await signed_in(merchant), "/console/payouts/new?to=phone"

    async def preview(phone):
        typed = {"destination.phone": phone, "destination.network": "wave"}
        return await owner.submit(new, "Continue", typed, amount="700", currency="XOF")

    assert "must start with +" in (await preview("771000001")).text
    await owner.send((await preview("+221771000001")).form("Send XOF 700"))
    await world.until_idle()

    assert pawapay.simulator.payouts[0].request["recipient"]["accountDetails"]["provider"] == "WAVE_SEN"
    await assert_books_agree(pawapay)


async def test_a_statement_books_what_was_missed_and_nothing_twice(world, merchant, pawapay):
    await paid_in(pawapay)
    pawapay.simulator.plan.drop = 1
    await call(pawapay, "deposits", {key: value for key, value in record(amount="70").items() if key != "status"})
    pawapay.simulator.approve(pawapay.charges[-1])
    columns = {"date": "Creation Date", "id": "Transaction ID", "amount": "Amount"}
    mapping = await merchant.post("/v1/mappings", {"name": "pawaPay", "currency": "RWF", "columns": columns})

    file = pawapay.simulator.statement(pawapay.account)
    await merchant.post("/v1/statements", data=file, params={"connection": pawapay.id, "mapping": mapping["id"]})
    await world.until_idle()

    await assert_books_agree(pawapay)


# Replies


async def test_a_refusal_is_final_only_in_pawapays_own_words(replay):
    for reply, kind in [
        (rejected("PROVIDER_TEMPORARILY_UNAVAILABLE"), "provider"),
        (rejected("AMOUNT_OUT_OF_BOUNDS"), "decline"),
        (rejected("PAWAPAY_WALLET_OUT_OF_FUNDS"), "config"),
        (rejected("REFUND_IN_PROGRESS"), "provider"),
        (rejected("INVALID_STATE", "A refund is already in progress"), "provider"),
        (rejected("INVALID_STATE", "It was already refunded"), "config"),
        ({"status": "REJECTED", "rejectionReason": {"rejectionCode": "INVALID_PHONE_NUMBER"}}, "decline"),
        ((400, rejected("UNSUPPORTED_PARAMETER")), "config"),
        ((403, {"failureReason": {"failureCode": "DEPOSITS_NOT_ALLOWED"}}), "config"),
        ((429, b""), "provider"),
        (rejected("UNKNOWN_ERROR"), "unknown"),
        ((500, rejected("INVALID_AMOUNT")), "unknown"),
        ({"status": "DUPLICATE_IGNORED"}, "unknown"),
        ({"status": "SOMETHING_NEW"}, "unknown"),
        ((403, b"<html>Forbidden</html>"), "unknown"),
        (b"<html>", "unknown"),
    ]:
        replay.replies["*"] = reply
        with pytest.raises(ProviderError) as error:
            await replay.rail.collect(PROMPT)
        assert error.value.failure.kind == kind, reply


async def test_nothing_is_sent_if_the_predicted_operator_cannot_be_had_or_cannot_take_it(replay):
    replay.replies["*"] = {"status": "ACCEPTED"}
    cents = replace(PROMPT, amount=Money(1050, "TZS"), phone="+255784000001")
    for prediction, kind in [({"provider": "TIGO_TZA"}, "decline"), ((502, b""), "provider"), ({}, "provider")]:
        replay.replies["/v2/predict-provider"] = prediction or b"{}"
        with pytest.raises(ProviderError) as error:
            await replay.rail.collect(cents)
        assert error.value.failure.kind == kind


async def test_only_not_found_under_200_means_that_a_payout_never_arrived(replay):
    replay.replies["*"] = {"status": "NOT_FOUND"}
    with pytest.raises(NeverReceived):
        await replay.rail.query_payout(PAYOUT)

    for reply in [(404, {"status": "NOT_FOUND"}), {"status": "FOUND", "data": record(payoutId=str(uuid4()))}, b"[]"]:
        replay.replies["*"] = reply
        with pytest.raises(ProviderError):
            await replay.rail.query_payout(PAYOUT)


def test_the_operators_id_is_a_key_only_if_it_is_a_networks_code():
    def read(provider, number, **more):
        return records.read("deposit", Field(record(provider, providerTransactionId=number, **more))).says

    assert read("MPESA_KEN", "uce1aaa001").keys == (f"pawapay:{ID}", "mpesa:UCE1AAA001")
    assert read("ORANGE_CMR", "MP260314.0915.A10427").keys[1] == "orange-cm:MP260314.0915.A10427"
    assert read("VODACOM_TZA", "UCE1AAA001").keys[1] == "mpesa-tz:UCE1AAA001"
    for provider, number in [("AIRTEL_RWA", "airtel.money.id.7"), ("MPESA_KEN", None), ("NEW_ONE", "1234567")]:
        money = read(provider, number)
        assert (money.keys, money.network, money.number) == ((f"pawapay:{ID}",), None, number or ID)
    assert read("AIRTEL_TZA", None, phone="2550784000001").payer_phone == "+255784000001"
    assert read("AIRTEL_TZA", None, phone="n/a", amount="5000.0000").amount == Money(5000, "RWF")
    with pytest.raises(ValueError, match="decimal places"):
        read("MTN_MOMO_UGA", None, amount="5000.50", currency="UGX")


def test_each_result_has_its_class():
    def says(status, code=None):
        return records.read("deposit", Field(record(status=status, failureReason={"failureCode": code}))).says

    codes = ["INSUFFICIENT_BALANCE", "PAYMENT_IN_PROGRESS", "MANUALLY_CANCELLED", "UNSPECIFIED_FAILURE", "NEW", None]
    assert [says("FAILED", code).kind for code in codes] == ["decline"] * 2 + ["config"] + ["provider"] * 3
    assert {says(status) for status in ("ACCEPTED", "PROCESSING", "IN_RECONCILIATION")} == {Pending(in_flight=True)}


async def test_a_callback_gives_only_an_id_to_ask_about(replay):
    assert replay.read(record()).says == Hint(f"deposit:{ID}")
    assert replay.read(record(status="PROCESSING")).says is None
    assert isinstance(replay.read(record(depositId="../wallet-balances")).says, Unreadable)
    assert b"secret" not in replay.read({"statementId": ID, "downloadUrl": "https://files.example/secret"}).body


def test_the_wallets_of_one_currency_add_up():
    wallets = [("XAF", "100.30"), ("XAF", "200.30"), ("ZMW", "-1.5")]
    answer = Field({"balances": [{"currency": currency, "balance": major} for currency, major in wallets]})

    assert [(it.currency, it.spendable_minor) for it in account.balances(answer)] == [("XAF", 301), ("ZMW", -150)]
    with pytest.raises(ProviderError):
        account.balances(Field({}))


# With the books


async def test_a_callback_books_only_what_this_accounts_status_call_confirms(world, merchant, pawapay):
    payment, other = await pawapay.pay(), await merchant.connect("pawapay", webhooks=False)
    theirs = await call(other, "deposits", {k: v for k, v in record(amount="5000").items() if k != "status"})
    pawapay.simulator.approve(other.charges[0])

    for id in (pawapay.charges[0].id, theirs.json["depositId"]):
        assert (await pawapay.hook(record(depositId=id))).status == 200
    await world.advance(seconds=30)
    assert ((await merchant.fresh("payments", payment))["status"], await merchant.all("receipts")) == ("processing", [])


async def test_a_prompt_is_asked_about_for_as_long_as_pawapay_is_finding_out(world, merchant, pawapay):
    slow, ignored = await pawapay.pay(), await pawapay.pay(phone="+250780000302")
    pawapay.simulator.plan.drop = 1
    pawapay.simulator.reconciling.add(pawapay.charges[0].id)
    await world.advance(hours=3)
    assert [(await merchant.fresh("payments", it))["status"] for it in (slow, ignored)] == ["processing", "failed"]

    pawapay.simulator.approve(pawapay.charges[0])
    await world.advance(minutes=31)
    assert (await merchant.fresh("payments", slow))["status"] == "completed"


async def test_an_mpesa_code_that_a_clerk_entered_is_not_booked_again(world, merchant, pawapay):
    customer = await merchant.customer("AB102")
    pawapay.simulator.plan.drop = 1
    payment = await pawapay.pay(100_000, currency="KES", phone="0700000301", customer="AB102")
    pawapay.simulator.approve(pawapay.charges[0])
    entry = {"amount_minor": 100_000, "currency": "KES", "customer": "AB102", "mpesa_code": pawapay.money[0].number}
    await merchant.post("/v1/receipts", entry | {"connection": pawapay.id})

    await world.advance(minutes=1)

    assert (await merchant.fresh("payments", payment))["status"] == "completed"
    assert (len(await merchant.all("receipts")), await merchant.credit(customer)) == (1, 100_000)


async def test_two_deposits_stay_two_if_their_operator_repeats_a_code(world, merchant, pawapay, monkeypatch):
    monkeypatch.setattr(pawapay.simulator, "_operators_id", lambda _: "24100870356")

    for order in ("A-1", "A-2"):
        await pawapay.pay(order=order)
        pawapay.simulator.approve(pawapay.charges[-1])
        await world.until_idle()

    assert [order["status"] for order in await merchant.all("orders")] == ["paid", "paid"]
    await assert_books_agree(pawapay)


async def test_refunds_of_one_deposit_take_turns_and_one_from_elsewhere_goes_to_review(world, merchant, pawapay):
    receipt, simulator = await paid_in(pawapay, order="A-1"), pawapay.simulator
    simulator.plan.payout = "waits"
    for _ in range(2):
        await merchant.post("/v1/refunds", {"receipt": receipt["id"], "amount_minor": 2000})
    await world.until_idle()
    (first,), simulator.plan.payout = simulator.payouts, "pays"
    simulator.end_payout(first, "paid")
    await wait_out(world, rounds=2)
    assert [each["status"] for each in await merchant.all("refunds")] == ["completed"] * 2

    refund = {"refundId": str(uuid4()), "depositId": pawapay.charges[0].id, "amount": "1000", "currency": "RWF"}
    await call(pawapay, "refunds", refund)
    await world.until_idle()

    (review,) = await merchant.open_reviews()
    assert (review["kind"], review["amount_minor"]) == ("concern", 1000)
    assert (await merchant.fresh("receipts", receipt))["reversed_minor"] == 4000
    assert isinstance(records.read("refund", Field(record(refundId=ID))).says, Concern)


async def test_a_payout_from_an_empty_wallet_fails_and_another_countrys_does_not_pay_it(world, merchant, pawapay):
    pawapay.simulator.overdraws = False
    await paid_in(pawapay, 9000, currency="XAF", phone="+237671000001")

    for phone in ("+242061000001", "+237671000002"):
        await pay_out(pawapay, 5000, currency="XAF", destination={"phone": phone})
        await world.until_idle()

    congo, cameroon = await merchant.all("payouts")
    assert (congo["failure"]["code"], cameroon["status"]) == ("PAWAPAY_WALLET_OUT_OF_FUNDS", "completed")
    await assert_books_agree(pawapay)


@pytest.mark.settings(worker=False)
async def test_the_check_finds_required_signatures_and_callbacks_that_go_elsewhere(merchant):
    pawapay = await merchant.connect("pawapay", webhooks=False)
    pawapay.simulator.signed_only.add(pawapay.account)

    check = await merchant.post(f"/v1/connections/{pawapay.id}/check")

    assert {each["name"] for each in check["findings"] if not each["ok"]} == {"signatures", "callbacks"}


@pytest.mark.settings(worker=False)
async def test_the_simulator_refuses_what_pawapay_does(pawapay):
    good = {key: value for key, value in record(amount="5000").items() if key != "status"}
    wave = record("WAVE_SEN", "221771000001")["payer"]
    for change, status, code in [
        ({"amount": "5000.50"}, 400, "INVALID_PARAMETER"),
        ({"amount": 5000}, 400, "INVALID_PARAMETER"),
        ({"depositId": "pay-1"}, 400, "INVALID_PARAMETER"),
        ({"customerMessage": "A-1 order"}, 400, "INVALID_PARAMETER"),
        ({"callbackUrl": "https://shop.example"}, 400, "UNSUPPORTED_PARAMETER"),
        ({"metadata": [{"a": "1"}, {"a": "2"}]}, 400, "DUPLICATE_METADATA_FIELD"),
        ({"payer": wave, "currency": "XOF"}, 400, "MISSING_PARAMETER"),
        ({"amount": "5000.5"}, 200, "INVALID_AMOUNT"),
        ({"amount": "20000001"}, 200, "AMOUNT_OUT_OF_BOUNDS"),
        (
            {"payer": record("MTN_MOMO_ZMB", "260961000301")["payer"], "currency": "ZMW", "amount": "0.5"},
            200,
            "AMOUNT_OUT_OF_BOUNDS",
        ),
        ({"currency": "UGX"}, 200, "INVALID_CURRENCY"),
        ({"payer": record("MTN")["payer"]}, 200, "INVALID_PROVIDER"),
        ({"payer": record(phone="+250780000301")["payer"]}, 200, "INVALID_PHONE_NUMBER"),
    ]:
        reply = await call(pawapay, "deposits", good | change)
        assert (reply.status, reply.json["failureReason"]["failureCode"]) == (status, code), change

    assert [(await call(pawapay, "deposits", good)).json["status"] for _ in "12"] == ["ACCEPTED", "DUPLICATE_IGNORED"]
    assert len(pawapay.charges) == 1
    assert (await call(pawapay, "predict-provider", {"msisdn": "250780000301"})).status == 400
