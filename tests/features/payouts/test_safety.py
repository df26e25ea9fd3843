"""Who may send, how much, and when sending stops."""

import asyncio
import json

import pytest

from tests.support.money_out import paid_in, pay_out, payout_form, wait_out


async def test_a_key_sends_money_only_if_it_was_made_to(world):
    keys = [
        json.loads((await world.command("tenant", "create", "A", "--json", *flag))[1]) for flag in ([], ["--payouts"])
    ]
    statuses = []
    for key in keys:
        merchant = await world.merchant()
        merchant.api_key = key["api_key"]
        connection = await merchant.connect("paystack")
        refund = {"receipt": (await paid_in(connection))["id"]}
        statuses.append((await merchant.request("POST", "/v1/payouts", payout_form(connection))).status)
        statuses.append((await merchant.request("POST", "/v1/refunds", refund)).status)

    assert statuses == [403, 403, 201, 201]


async def test_a_key_or_a_reference_makes_one_payout(world, merchant, paystack):
    form = payout_form(paystack, reference="WAGES-7")

    same_key = await asyncio.gather(*(merchant.request("POST", "/v1/payouts", form, key="k") for _ in range(5)))
    same_reference = await merchant.request("POST", "/v1/payouts", form)
    other = form | {"amount_minor": 5000}
    refused = [await merchant.request("POST", "/v1/payouts", other, key=key) for key in ("k", "new", None)]
    await world.until_idle()

    assert len({reply.json["id"] for reply in [*same_key, same_reference]}) == 1
    assert [reply.status for reply in [same_reference, *refused]] == [200, 422, 409, 400]
    assert len(paystack.money) == 1


async def test_limits_hold_under_concurrency_and_a_key_cannot_lift_them(world, merchant, paystack):
    await merchant.post("/v1/limits", {"currency": "NGN", "per_payout_minor": 400_000, "daily_minor": 1_000_000})

    async def status(amount_minor):
        return (await merchant.request("POST", "/v1/payouts", payout_form(paystack, amount_minor))).status

    assert await status(400_001) == 409
    assert sorted(await asyncio.gather(*(status(300_000) for _ in range(8)))) == [201] * 3 + [409] * 5
    for lifted in (None, 2_000_000):
        assert (await merchant.request("POST", "/v1/limits", {"currency": "NGN", "daily_minor": lifted})).status == 403
    await world.advance(hours=24)
    assert await status(300_000) == 201
    assert (await world.command("tenant", "limit", "NGN"))[0] == 0
    assert await status(5_000_000) == 201


async def test_a_wrong_initiator_password_stops_sends_before_the_operator_is_locked(world, merchant):
    connection = await merchant.connect("mpesa", credentials={"security_credential": "wrong"})
    connection.simulator.plan.delay_seconds = 0.5
    payouts = [await pay_out(connection) for _ in range(6)]
    await wait_out(world, rounds=4)

    assert connection.simulator.initiator.wrong_tries[connection.account] == 1
    assert (await connection.view())["sends_halted"]
    assert (await merchant.event_types()).count("connection.sends_halted") == 1
    assert (await merchant.request("POST", "/v1/payouts", payout_form(connection))).json[
        "type"
    ] == "urn:risiti:sends-halted"

    connection.simulator.plan.delay_seconds = 0
    held = next(each for each in await merchant.all("payouts") if each["status"] == "pending")
    await merchant.post(f"/v1/payouts/{held['id']}/cancel")
    await merchant.patch(f"/v1/connections/{connection.id}", {"credentials": {"security_credential": "right"}})
    await wait_out(world, rounds=3)
    statuses = sorted([(await merchant.fresh("payouts", each))["status"] for each in payouts])
    assert statuses == ["completed"] * 4 + ["failed"] * 2


async def test_a_payout_that_has_left_cannot_be_cancelled(world, merchant, paystack):
    paystack.simulator.plan.payout = "waits"
    payout = await pay_out(paystack)
    await world.until_idle()

    assert (await merchant.request("POST", f"/v1/payouts/{payout['id']}/cancel")).status == 409


@pytest.mark.parametrize(
    "destination", [{}, {"phone": "12"}, {"paybill": "600300"}, {"phone": "0700000004", "till": "600400"}]
)
async def test_a_bad_destination_is_named(merchant, mpesa, destination):
    reply = await merchant.request("POST", "/v1/payouts", payout_form(mpesa, destination=destination))

    assert (reply.status, reply.json["errors"][0]["field"].partition(".")[0]) == (422, "destination")


async def test_a_connection_cannot_move_to_another_account_while_a_payout_is_under_way(world, merchant):
    connection = await merchant.connect("mtn")
    connection.simulator.plan.payout = "waits"
    payout = await merchant.becomes("payouts", await pay_out(connection), "processing")
    await world.until_idle()
    path, move = f"/v1/connections/{connection.id}", {"credentials": {"live_host": "momoapi.momo.africa"}}

    refused = await merchant.request("PATCH", path, move)
    await merchant.patch(path, {"credentials": {"callbacks": True}})
    connection.simulator.end_payout(connection.simulator.payouts[0], "paid")
    await merchant.becomes("payouts", payout, "completed")

    assert (refused.status, refused.json["payout"]) == (409, payout["id"])
    assert (await merchant.request("PATCH", path, move)).status == 200
