async def test_an_account_made_by_hand_keeps_its_customer_beside_those_that_risiti_opens(released):
    merchant = await released.merchant()
    old, new = await merchant.customer("9900000001"), await merchant.customer("B2", email="b2@example.com")
    paystack = await merchant.connect("paystack")

    await released.upgrade()
    account = await merchant.post("/v1/virtual-accounts", {"connection": paystack.id, "customer": "B2"})
    await paystack.simulator.deposit(paystack.account, 1000, "9900000001")
    await paystack.simulator.deposit(paystack.account, 20_000, account["account_number"])
    await paystack.simulator.until_idle()

    assert [await merchant.credit(each, "NGN") for each in (old, new)] == [1000, 20_000]
