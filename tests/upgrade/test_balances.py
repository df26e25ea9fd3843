"""The released version booked no settlements, so its books held far more than any provider did."""

from tests.support.balances import held, ledger, needs


async def test_an_upgraded_installation_shows_no_difference_before_or_after_old_money_is_found(released):
    merchant = await released.merchant()
    await merchant.customer("AB102")
    mpesa, paystack = await merchant.connect(), await merchant.connect("paystack")
    for is_settled in (True, False):
        await mpesa.simulator.deposit(mpesa.account, 100_000, "AB102")
        payment = await paystack.pay()
        paystack.simulator.approve(paystack.charges[-1])
        await merchant.becomes("payments", payment, "completed")
        for each in (mpesa, paystack) if is_settled else ():
            assert each.simulator.settle(each.account)

    world = await released.upgrade()
    await world.advance(minutes=11)
    assert await held(mpesa) == ("agrees", 100_000, 100_000)
    assert await ledger(merchant, f"provider:{mpesa.id}") == 100_000

    await world.advance(minutes=1)
    paystack.simulator.settle(paystack.account)
    for file in mpesa.simulator.statements(mpesa.account):
        await merchant.post("/v1/statements", params={"connection": mpesa.id}, data=file)
    for _ in range(2):
        await world.advance(hours=4)
        assert (await held(mpesa), await held(paystack)) == (("agrees", 100_000, 100_000), ("agrees", 0, 0))
    assert len(await merchant.all("settlements")) == 3
    assert (await ledger(merchant, "opening"), await needs(merchant)) == (0, [])
