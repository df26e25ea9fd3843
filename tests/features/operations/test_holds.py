"""After a restore, nothing is paid twice and nobody is cut off on the word of old books."""

import pytest

from risiti.app import working
from risiti.errors import Conflict
from risiti.features.operations import holds
from tests.features.operations.restoring import release, trust_keys
from tests.features.subscriptions.isp import Isp
from tests.support.money_out import SENDING, paid_in, pay_out, payout_form, wait_out


async def _work(world):
    """The original's last minutes."""
    async with working(world.engine) as world.worker:
        await wait_out(world, rounds=2, seconds=6)
    world.worker = None


def _sent(connections):
    return [sum(moved.direction == "out" for moved in connection.money) for connection in connections]


@pytest.mark.settings(worker=False)
@pytest.mark.parametrize("since", ["paid", "cancelled"])
async def test_a_payout_that_the_backup_has_as_pending_is_never_sent(
    world, merchant, back_up, restore, another_node, empty_database, since
):
    connections = [await merchant.connect(name) for name in (*SENDING, "mpesa", "paystack")]
    receipt = await paid_in(connections[-1])
    payouts = [
        *[await pay_out(connection) for connection in connections[:-2]],
        await pay_out(connections[-2], destination={"paybill": "600300", "account": "ACC3001"}),
        await merchant.post("/v1/refunds", {"receipt": receipt["id"], "amount_minor": 30_000}),
    ]
    await back_up()
    if since == "cancelled":
        for each in payouts:
            await merchant.post(f"/v1/payouts/{each['id']}/cancel")
    await _work(world)
    sent = _sent(connections)
    assert sent == [int(since == "paid")] * len(connections)

    await restore()
    async with another_node(database_url=empty_database) as restored:
        await release(restored, force=True, send_waiting=True)
        await wait_out(restored.world, rounds=4)
        await wait_out(restored.world, rounds=2, seconds=1000)

        assert _sent(connections) == sent
        asked_about = {review["payout"] for review in await restored.open_reviews()}
        for each in payouts:
            status = (await restored.fresh("payouts", each))["status"]
            assert each["id"] in asked_about or status == {"paid": "completed", "cancelled": "failed"}[since]


async def test_the_retry_of_a_request_that_the_backup_never_saw_is_settled_by_the_pull_and_a_new_one_waits(
    world, merchant, paystack, back_up, restore, another_node, empty_database
):
    await back_up()
    form = payout_form(paystack)
    await merchant.becomes("payouts", await merchant.post("/v1/payouts", form, key="wages-7"), "completed")

    await restore()
    async with another_node(database_url=empty_database) as restored:
        await trust_keys(restored)
        retried = await restored.post("/v1/payouts", form, key="wages-7")
        fresh = await restored.post("/v1/payouts", payout_form(paystack, 70_000))
        await wait_out(restored.world, rounds=2)
        with pytest.raises(Conflict, match="not reconciled since the restore: 1"):
            await release(restored, send_waiting=True)
        await restored.post(f"/v1/connections/{paystack.id}/reconcile", {})
        with pytest.raises(Conflict, match="accepted since the restore: 1"):
            await release(restored)
        assert _sent([paystack]) == [1]

        (hold,) = await holds.every(restored.world.engine)
        assert [(each.id, each.same_amount_left_as) for each in hold.waiting_payouts] == [(fresh["id"], [])]
        assert (await restored.fresh("payouts", retried))["status"] == "completed"
        await release(restored, send_waiting=True)
        await wait_out(restored.world, rounds=2)

        await restored.becomes("payouts", fresh, "completed")
        assert [moved.amount_minor for moved in paystack.money] == [300_000, 70_000]


async def test_whoever_paid_after_the_backup_is_not_cut_off(
    world, merchant, back_up, restore, another_node, empty_database
):
    mpesa = await merchant.connect(credentials={"initiator_name": None})
    isp = Isp(world, merchant, mpesa)
    plan = await isp.plan()
    paid, unpaid = [await isp.subscriber(plan, name, days_left=1, login=name) for name in ("AB102", "AB103")]
    await isp.confirm_cutoffs()
    await back_up()
    await mpesa.simulator.deposit(mpesa.account, 100_000, "AB102")
    await world.until_idle()

    await restore()
    async with another_node(database_url=empty_database) as restored:
        there = Isp(restored.world, restored, mpesa)
        await restored.world.advance(hours=26)
        assert [(await there.access(each))["may_log_in"] for each in (paid, unpaid)] == [True, True]

        assert (await release(restored)).state == "on"  # The hourly pulls have reconciled it.
        await restored.world.until_idle()
        assert [(await there.access(each))["may_log_in"] for each in (paid, unpaid)] == [True, False]
