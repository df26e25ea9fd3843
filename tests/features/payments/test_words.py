"""The merchant's words, as each provider gets them."""

import json

WORDS = {"order": "A-1", "description": 'Crème "brûlée" & <tea> 🎉', "customer": "AC-1"}


async def test_each_provider_gets_the_words_that_it_has_a_place_for(merchant):
    await merchant.customer("AC-1", name="Adébáyọ̀ Okon Eze")

    async def request_at(provider, **more):
        connection = await merchant.connect(provider)
        payment = await connection.pay(**WORDS | more)
        await merchant.post(f"/v1/payments/{payment['id']}/cancel")
        return connection.charges[0].request

    paystack = await request_at("paystack", channels=["card", "ussd"])
    shown = {each["display_name"]: each["value"] for each in json.loads(paystack["metadata"])["custom_fields"]}
    assert shown == {"Order": "A-1", "Description": WORDS["description"], "Payer": "Adébáyọ̀ Okon Eze"}
    assert paystack["channels"] == ["card", "ussd"]

    flutterwave = await request_at("flutterwave", channels=["card", "bank_transfer"], payer_name="Ngozi")
    assert (flutterwave["meta"]["order"], flutterwave["customer"]["name"]) == ("A-1", "Ngozi")
    assert flutterwave["customizations"] == {"description": WORDS["description"]}
    assert flutterwave["payment_options"] == "card, banktransfer"

    monnify = await request_at("monnify", channels=["bank_transfer"])
    assert (monnify["paymentDescription"], monnify["customerName"]) == ("A-1 Creme brulee tea", "Adebayo Okon Eze")
    assert (monnify["metaData"]["order"], monnify["paymentMethods"]) == ("A-1", ["ACCOUNT_TRANSFER"])

    mpesa = await request_at("mpesa", order="K-1", channels=["mobile_money"])
    assert mpesa["TransactionDesc"] == "K-1 Creme bru"

    kopokopo = await request_at("kopokopo", order="K-1")
    assert (kopokopo["metadata"]["order"], kopokopo["subscriber"]["last_name"]) == ("K-1", "Okon Eze")

    pawapay = await request_at("pawapay", order="R-1")
    assert (pawapay["customerMessage"], pawapay["metadata"]) == ("R 1 Creme brulee tea", [{"orderId": "R-1"}])
    assert (await request_at("mtn", order="U-1"))["payerMessage"] == "U 1 Creme brulee tea"


async def test_a_channel_that_a_rail_lacks_is_refused(merchant):
    for provider, channel in (("monnify", "mobile_money"), ("flutterwave", "mobile_money"), ("mpesa", "card")):
        connection = await merchant.connect(provider)

        reply = await merchant.request("POST", "/v1/payments", connection.form(channels=["card", channel]))

        assert (reply.status, reply.json["errors"][0]["field"], connection.charges) == (422, "channels", [])
        assert f"has no {channel} in" in reply.json["detail"]
