"""The OpenAPI document says what the API does. `tests/support/contract.py` checks every test's events and errors."""

import json
import re
import subprocess
import sys
from typing import get_args

import pytest

from risiti.api.app import create_api
from risiti.api.openapi import names
from risiti.errors import ApiCode, Conflict
from risiti.features.webhooks.samples import PING, SAMPLES
from risiti.outbox import Event
from risiti.outbox.event_types import EVENT_TYPES
from risiti.rails.registry import RAILS
from tests.support.contract import event_misfits, misfits, stored_event_misfits
from tests.support.helpers import ROOT
from tests.support.money_out import paid_in, pay_out
from tests.support.processes import environment

DOCUMENT = create_api().openapi()
SCHEMAS = DOCUMENT["components"]["schemas"]


def test_every_reference_leads_to_a_schema_and_every_schema_is_used_and_plainly_named():
    used = set(re.findall(r'"#/components/schemas/([^"]+)"', json.dumps(DOCUMENT)))

    assert used == SCHEMAS.keys()
    # Pydantic puts the module into the names of two classes that are called the same. Rename one.
    assert [name for name in SCHEMAS if not re.fullmatch(r"[A-Z][A-Za-z0-9]+", name)] == []
    # A name that is no longer given would rename a class in everyone's next client.
    assert {*names._MODELS.values(), *names._TYPES.values()} - SCHEMAS.keys() == set()


def test_only_metadata_is_of_no_known_type():
    loose = [name for name, schema in SCHEMAS.items() if '"additionalProperties": true' in json.dumps(schema)]

    assert loose == ["Metadata"]


def test_an_unlisted_event_or_error_cannot_be_made():
    with pytest.raises(ValueError, match=r"order\.shipped is not listed"):
        Event("ten_1", "order.shipped", "ord_1", {}, None)
    with pytest.raises(ValueError, match="out-of-stock is not listed"):
        Conflict("There is none left.", code="out-of-stock")


def test_the_manual_lists_every_type_of_error():
    table = (ROOT / "docs/reference/api.md").read_text().partition("## Errors")[2].partition("\n## ")[0]

    assert [code for code in get_args(ApiCode) if f"`{code}`" not in table] == []


async def test_the_idempotency_key_is_marked_as_required_exactly_where_it_is(merchant):
    marked, refused = {}, {}
    for path, methods in DOCUMENT["paths"].items():
        if "post" in methods:
            (header,) = [each for each in methods["post"]["parameters"] if each["name"] == "Idempotency-Key"]
            reply = await merchant.request("POST", re.sub(r"\{\w+\}", "x", path), key=None)
            marked[path], refused[path] = header["required"], b"urn:risiti:idempotency-key-required" in reply.body

    assert marked == refused
    assert (marked["/v1/payments"], marked["/v1/orders"]) == (True, False)


async def test_every_event_is_described_and_every_sample_fits(world, merchant):
    endpoint = await merchant.post("/v1/endpoints", {"url": world.shop.url})
    for type_ in (PING, *SAMPLES):
        sent = await merchant.post(f"/v1/endpoints/{endpoint['id']}/test", {"type": type_})
        assert event_misfits(world.shop.deliveries[-1].event) == misfits("SampleDelivery", sent) == []

    assert DOCUMENT["webhooks"].keys() == {PING, *EVENT_TYPES}


async def test_the_check_of_every_tests_events_and_errors_can_fail(world, merchant):
    await merchant.post(f"/v1/orders/{(await merchant.order('A-1'))['id']}/cancel")
    (event,) = await merchant.all("events")
    problem = (await merchant.request("GET", "/v1/orders/x")).json

    for damage in ({"status": "lost"}, {"created_at": "yesterday"}, {"colour": "red"}):
        await world.db.execute("UPDATE events SET data = $1", event["data"] | damage)
        assert len(await stored_event_misfits(world.db)) == 1, damage
    await world.db.execute("UPDATE events SET data = $1", event["data"])
    for damage in ({"type": "urn:risiti:stale-form"}, {"colour": "red"}):
        assert len(misfits("Problem", problem | damage)) == 1, damage


async def test_each_providers_credentials_fit_its_own_schema_and_no_request_lacks_them(world, merchant):
    for provider in RAILS:
        connection = await merchant.connect(provider)
        assert misfits("NewConnection", {"provider": provider, "credentials": connection.credentials}) == []
        assert misfits("ConnectionChange", {"credentials": connection.credentials}) == []
        assert misfits("NewConnection", {"provider": provider, "credentials": {}}) != []
        assert misfits("Connection", await connection.view()) == []


async def test_what_the_engine_keeps_as_dictionaries_fits_its_schema(world, merchant, mpesa):
    await merchant.post("/v1/endpoints", {"url": world.shop.url})
    receipt, payout = await paid_in(mpesa, order="A-1"), await pay_out(mpesa)
    await mpesa.confirm("UAA1000001", 300, "NOBODY")
    await world.until_idle()
    mpesa.simulator.plan.request = "outage"
    await mpesa.pay()
    (stray,), connection = await merchant.all("receipts", number="UAA1000001"), await mpesa.view()
    steps = [step for each in (receipt, stray) for step in await merchant.all(f"receipts/{each['id']}/timeline")]

    assert {step["kind"] for step in steps} == SCHEMAS["TimelineStep"]["discriminator"]["mapping"].keys()
    assert misfits("TimelineStepPage", {"data": steps, "next_cursor": None}) == []
    assert connection["last_failure"]
    assert misfits("Connection", connection) == misfits("Payout", payout) == []


def test_starting_the_api_loads_nothing_of_the_document():
    code = "import sys, risiti.api.app as app; app.create_api(); sys.exit('risiti.api.openapi' in sys.modules)"

    assert subprocess.run([sys.executable, "-c", code], env=environment()).returncode == 0
