"""Webhooks to the merchant."""

from datetime import UTC, datetime

import pytest
from standardwebhooks import Webhook

from risiti.features.webhooks import signing


@pytest.fixture
async def endpoint(world, merchant):
    await merchant.customer("AB102")
    return await merchant.post("/v1/endpoints", {"url": world.shop.url, "types": ["receipt.recorded"]})


def test_the_signature_matches_a_value_from_openssl():
    headers = signing.headers(
        [bytes(range(32))], "evt_1", datetime.fromtimestamp(1700000000, UTC), b'{"type":"payment.succeeded"}'
    )

    assert headers["webhook-signature"] == "v1,AxK5yVzVhVOCfx/iGQ4mt0n0VI4s6XmgheYFuIM5NO8="


async def test_a_failing_endpoint_is_retried_then_dead_then_replayed(world, merchant, mpesa, endpoint):
    world.shop.status = 500
    await mpesa.confirm("UAA1000001", 400, "AB102")
    for _ in range(10):
        await world.advance(hours=30)

    (job,) = await merchant.all("jobs", status="dead")
    assert [attempt["note"] for attempt in job["history"]] == ["HTTP 500"] * 10
    world.shop.status = 200
    await merchant.post(f"/v1/jobs/{job['id']}/replay")
    await merchant.becomes("jobs", job, "done")

    assert len(world.shop.deliveries) == 11
    assert len({(each.headers["webhook-id"], each.body) for each in world.shop.deliveries}) == 1


async def test_410_disables_the_endpoint_and_missed_events_can_be_replayed(world, merchant, mpesa, endpoint):
    world.shop.status = 410
    await mpesa.confirm("UAA1000001", 400, "AB102")
    await world.until_idle()
    await mpesa.confirm("UAA1000002", 400, "AB102")
    await world.until_idle()
    assert ((await merchant.fresh("endpoints", endpoint))["enabled"], len(world.shop.deliveries)) == (False, 1)

    world.shop.status = 200
    await merchant.patch(f"/v1/endpoints/{endpoint['id']}", {"enabled": True})
    missed = (await merchant.all("events"))[-1]
    await merchant.post(f"/v1/events/{missed['id']}/replay")
    await world.until_idle()

    assert world.shop.events() == [missed]
    assert missed["data"] == await merchant.fresh("receipts", missed["data"])


async def test_after_a_rotation_both_secrets_verify(world, merchant, mpesa, endpoint):
    rotated = await merchant.post(f"/v1/endpoints/{endpoint['id']}/rotate")
    await mpesa.confirm("UAA1000001", 400, "AB102")
    await world.until_idle()

    (delivery,) = world.shop.deliveries
    assert rotated["secret"] != endpoint["secret"]
    for secret in (endpoint["secret"], rotated["secret"]):
        assert Webhook(secret).verify(delivery.body, delivery.headers)["type"] == "receipt.recorded"
