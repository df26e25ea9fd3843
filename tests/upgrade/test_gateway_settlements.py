async def test_connections_that_exist_come_to_report_settlements(released):
    merchant = await released.merchant()
    till, monnify = await merchant.connect("kopokopo", webhooks=False), await merchant.connect("monnify")
    await merchant.post(f"/v1/connections/{till.id}/register")
    for each in (till, monnify):
        await each.simulator.deposit(each.account, 500_000, "")
    await released.sandbox.until_idle()
    world = await released.upgrade()

    await world.advance(hours=1)
    monnify.simulator.plan.drop = 1
    await monnify.simulator.deposit(monnify.account, 300_000, "")
    settled = [each.simulator.settle(each.account).amount_minor for each in (till, monnify)]
    await world.advance(hours=1)

    listed = await merchant.all("settlements")
    assert [(each["amount_minor"], each["status"]) for each in listed] == [(minor, "in_transit") for minor in settled]
