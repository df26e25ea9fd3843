"""`POST /v1/endpoints/{id}/test`."""

from standardwebhooks import Webhook

from risiti.features.webhooks.samples import SAMPLES


async def test_each_sample_is_signed_marked_and_stored_nowhere(world, merchant):
    endpoint = await merchant.post("/v1/endpoints", {"url": world.shop.url})

    for type_ in SAMPLES:
        sent = await merchant.post(f"/v1/endpoints/{endpoint['id']}/test", {"type": type_})
        delivery = world.shop.deliveries[-1]
        event = Webhook(endpoint["secret"]).verify(delivery.body, delivery.headers)
        assert sent == {"ok": True, "note": "HTTP 200", "event": event}
        assert (event["type"], event["test"], event["id"][:9]) == (type_, True, "evt_test_")

    assert [await merchant.all(each) for each in ("events", "jobs", "orders", "receipts")] == [[]] * 4


async def test_a_sample_has_the_fields_of_the_real_event(world, merchant, mpesa):
    endpoint = await merchant.post("/v1/endpoints", {"url": world.shop.url})
    await mpesa.call_back(await mpesa.pay(order="A-1"), "UAA1000001")

    for type_ in ("receipt.recorded", "payment.completed", "order.paid"):
        (real,) = await merchant.all("events", type=type_)
        sample = (await merchant.post(f"/v1/endpoints/{endpoint['id']}/test", {"type": type_}))["event"]
        assert (sample.keys() - real.keys(), sample["data"].keys()) == ({"test"}, real["data"].keys())


async def test_refusals_and_a_failing_endpoint(world, merchant):
    live, world.shop.status = await world.merchant(live=True), 500
    ours, theirs = [(await each.post("/v1/endpoints", {"url": world.shop.url}))["id"] for each in (merchant, live)]

    assert (await live.request("POST", f"/v1/endpoints/{theirs}/test", {})).status == 403
    assert (await merchant.request("POST", f"/v1/endpoints/{theirs}/test", {})).status == 404
    unknown = await merchant.request("POST", f"/v1/endpoints/{ours}/test", {"type": "order.payed"})
    assert (unknown.status, "order.paid" in unknown.json["detail"], world.shop.deliveries) == (422, True, [])
    sent = await merchant.post(f"/v1/endpoints/{ours}/test", {})
    assert (sent["ok"], sent["note"]) == (False, "HTTP 500")


async def test_a_live_tenant_can_send_an_event_that_means_nothing(world):
    live = await world.merchant(live=True)
    endpoint = await live.post("/v1/endpoints", {"url": world.shop.url})

    sent = await live.post(f"/v1/endpoints/{endpoint['id']}/test", {"type": "endpoint.test"})

    assert (sent["ok"], sent["event"]["data"], len(world.shop.deliveries)) == (True, {}, 1)
