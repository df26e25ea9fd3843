"""What the released version stored opens whole."""


async def test_books_keys_and_callback_urls_outlive_the_upgrade(released):
    merchant = await released.merchant()
    customer, mpesa = await merchant.customer("AB102"), await merchant.connect()
    await mpesa.confirm("UAA1000001", 1000, "AB102")
    waiting = await mpesa.pay(customer="AB102")

    await released.upgrade()
    await mpesa.confirm("UAA1000001", 1000, "AB102")
    await mpesa.call_back(waiting, "UAA1000002")

    assert await merchant.credit(customer) == 200_000
    assert (await merchant.fresh("payments", waiting))["status"] == "completed"
