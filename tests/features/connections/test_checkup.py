"""The connection check says in plain words what is wrong."""

import json

import pytest

from risiti.rails.mpesa.c2b import why_unreachable
from risiti.tenants.connections import NewConnection
from risiti.tenants.keys import operator_of


async def wrong_with(connection):
    checkup = await connection.merchant.post(f"/v1/connections/{connection.id}/check")
    wrong = {each["name"]: each["message"] for each in checkup["findings"] if not each["ok"]}
    assert checkup["ok"] == (not wrong)
    return wrong


@pytest.mark.parametrize(
    ("provider", "credentials", "name", "words"),
    [
        ("mpesa", {"consumer_secret": "wrong"}, "credentials", "refused the consumer key and secret"),
        ("mpesa", {"passkey": "wrong"}, "passkey", "the one issued for this shortcode"),
        ("mpesa", {"shortcode": "600100", "till_number": "600100"}, "till_number", "store or head-office number"),
        ("paystack", {"secret_key": "sk_test_wrong"}, "credentials", "key"),
    ],
)
async def test_a_mistake_is_named_by_the_api_and_the_command(world, merchant, provider, credentials, name, words):
    connection = await merchant.connect(provider, credentials=credentials)

    wrong = await wrong_with(connection)
    status, out, _ = await world.command("connection", "check", connection.id)

    assert (list(wrong), words in wrong[name]) == ([name], True)
    assert (status, f"WRONG  {wrong[name]}" in out) == (1, True)


async def test_the_command_passes_a_sound_connection_unless_daraja_would_refuse_its_url(world, mpesa):
    status, out, _ = await world.command("connection", "check", mpesa.id, "--json")
    assert (status, json.loads(out)["ok"]) == (0, True)

    status, out, _ = await world.command("connection", "check", mpesa.id, public_url=f"{world.url}/MPesa")
    assert (status, 'refuses a callback URL that contains "MPesa"' in out) == (1, True)


@pytest.mark.parametrize(
    ("more_settings", "words"),
    [({}, "cannot reach this server"), ({"public_url": "http://pay.example.com"}, "only https")],
)
async def test_a_live_callback_url_must_be_public_and_https(world, words):
    """Read from the rail, since a live connection's whole check would call Daraja."""
    merchant = await world.merchant(live=True)
    form = {"provider": "mpesa", "credentials": world.sandbox.simulators["mpesa"].new_credentials()}
    caller = operator_of(merchant.tenant)
    view = await world.engine.connections.create(caller, NewConnection(**form))

    assert words in why_unreachable((await world.engine.connections.by_id(view.id)).rail.context)


async def test_a_till_under_the_wrong_store_shows_after_a_payment(world, merchant):
    connection = await merchant.connect("mpesa", credentials={"till_number": "5500100"})
    assert await wrong_with(connection) == {}
    await connection.pay()

    connection.simulator.decline(connection.charges[0], "2002")
    await world.until_idle()

    assert "The till and store numbers do not match" in (await wrong_with(connection))["last_payment"]


async def test_an_outage_is_not_blamed_on_the_credentials(merchant, paystack):
    paystack.simulator.plan.request = "outage"
    for _ in range(5):
        await paystack.pay()
    await merchant.patch(f"/v1/connections/{paystack.id}", {"enabled": False})

    wrong = await wrong_with(paystack)

    assert list(wrong) == ["credentials", "breaker", "enabled"]
    assert wrong["credentials"].startswith("The provider could not be asked")
