"""Input that the released version took without understanding it."""

from yarl import URL

from tests.support.console import Visitor


async def test_an_endpoint_with_a_misspelt_type_opens_and_can_be_changed(released):
    merchant = await released.merchant()
    endpoint = await merchant.post("/v1/endpoints", {"url": released.shop.url, "types": ["order.payed"]})
    path = f"/v1/endpoints/{endpoint['id']}"

    await released.upgrade()

    assert [each["types"] for each in await merchant.all("endpoints")] == [["order.payed"]]
    assert (await merchant.patch(path, {"enabled": False}))["enabled"] is False
    assert (await merchant.patch(path, {"types": ["order.paid"]}))["types"] == ["order.paid"]


async def test_a_pay_page_that_was_left_in_kes_stops_charging_it(released):
    cases = [
        ("NG", "paystack", {}, "NGN"),
        ("NG", "paystack", {"currency": "KES"}, "KES"),
        ("NG", "mpesa", {}, "KES"),
        ("KE", "paystack", {}, "KES"),
        ("UG", "paystack", {}, None),
    ]
    pages = []
    for country, provider, chosen, _ in cases:
        merchant = await released.merchant("--country", country)
        settings = {"enabled": True, "connections": [(await merchant.connect(provider)).id], **chosen}
        await merchant.customer("AB102")
        page = await merchant.patch("/v1/pay-page", settings)
        assert page["currency"] == "KES"
        pages.append((merchant, URL(page["url"]).path))

    payer = await Visitor.arrive(await released.upgrade())

    typed = {"account": "AB102", "amount": "5,000", "email": "payer@example.com", "phone": "0700000001"}
    for (merchant, path), (*_, currency) in zip(pages, cases, strict=True):
        assert (await merchant.get("/v1/pay-page"))["currency"] == currency
        for form in (await payer.get(path)).forms:
            await payer.send(form, typed, follow=False)
        assert [each["currency"] for each in await merchant.all("payments")] == ([currency] if currency else [])
