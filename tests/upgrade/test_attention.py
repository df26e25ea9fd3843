async def test_a_connection_that_had_a_notice_before_the_upgrade_counts_as_tried(released):
    merchant = await released.merchant()
    await merchant.customer("AB102")
    used, unused = await merchant.connect(), await merchant.connect()
    await used.confirm("UAA1000001", 1000, "AB102")

    await released.upgrade()

    items = (await merchant.get("/v1/attention"))["data"]
    assert [(item["kind"], item["subject"]) for item in items] == [("connection.no_notice", unused.id)]
