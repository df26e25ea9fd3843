"""Input that the released version took without understanding it."""


async def test_an_endpoint_with_a_misspelt_type_opens_and_can_be_changed(released):
    merchant = await released.merchant()
    endpoint = await merchant.post("/v1/endpoints", {"url": released.shop.url, "types": ["order.payed"]})
    path = f"/v1/endpoints/{endpoint['id']}"

    await released.upgrade()

    assert [each["types"] for each in await merchant.all("endpoints")] == [["order.payed"]]
    assert (await merchant.patch(path, {"enabled": False}))["enabled"] is False
    assert (await merchant.patch(path, {"types": ["order.paid"]}))["types"] == ["order.paid"]
