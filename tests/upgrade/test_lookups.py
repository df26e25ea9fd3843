async def test_money_that_a_look_up_left_with_another_system_comes_to_review(released):
    merchant = await released.merchant()
    connection = await merchant.connect(shared=True)
    for code in ("UAA1000001", "UAA1000002"):
        await connection.confirm(code, 400, "THEIRS")
    lookup = await merchant.post("/v1/lookups", {"connection": connection.id, "code": "UAA1000001"})
    assert await merchant.open_reviews() == []

    world = await released.upgrade()
    await world.until_idle()

    assert [(each["kind"], each["receipt"]) for each in await merchant.open_reviews()] == [
        ("unmatched", lookup["receipt"])
    ]
    assert (await merchant.fresh("lookups", lookup))["status"] == "known"
