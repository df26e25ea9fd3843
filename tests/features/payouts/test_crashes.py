"""A real worker, killed at each step of a send."""

import signal
from datetime import timedelta

import pytest

from risiti.app import working
from risiti.features.payouts import payouts as books_payouts
from risiti.infra.audit import Actor
from tests.support.forking import python
from tests.support.helpers import eventually
from tests.support.money_out import assert_books_agree, paid_in, pay_out, wait_out
from tests.support.processes import environment

# The real `risiti worker`, which stops dead when each of its jobs has come as far as the chosen step.
DOOMED_WORKER = """
import asyncio, os, signal, sys
from risiti.features.payouts import payouts
from risiti.cli import main

name, when, jobs = sys.argv[1], sys.argv[2], int(sys.argv[3])
step, arrived = getattr(payouts, name), []

async def fatal(*args):
    if when == "after":
        await step(*args)
    arrived.append(args)
    if len(arrived) == jobs:
        os.kill(os.getpid(), signal.SIGKILL)
    await asyncio.Event().wait()

setattr(payouts, name, fatal)
sys.argv[1:] = ["worker"]
main()
"""


@pytest.mark.settings(worker=False)
@pytest.mark.parametrize("step", ["about_to_send before", "about_to_send after", "sent before", "sent after"])
async def test_every_payout_is_paid_at_most_once(world, merchant, step):
    transfers = [await merchant.connect(name) for name in ("mpesa", "paystack", "flutterwave", "monnify")]
    b2b, refunds = await merchant.connect("mpesa"), await merchant.connect("paystack")
    receipt = await paid_in(refunds)
    may_resend = [await pay_out(connection) for connection in transfers]
    may_not = [
        await pay_out(b2b, destination={"paybill": "600300", "account": "ACC3001"}),
        await merchant.post("/v1/refunds", {"receipt": receipt["id"], "amount_minor": 30_000}),
    ]
    connections = [*transfers, b2b, refunds]
    for connection in connections:
        connection.simulator.plan.drop = 1

    doomed = await python("-c", DOOMED_WORKER, *step.split(), str(len(connections)), env=environment(**world.settings))
    assert await doomed.wait() == -signal.SIGKILL
    for connection in connections:
        connection.simulator.plan.drop = 0
    world.clock.advance(timedelta(minutes=1))  # Past the dead worker's leases.
    async with working(world.engine) as world.worker:
        await wait_out(world, rounds=4)
        await wait_out(world, rounds=2, seconds=1000)
    world.worker = None

    paid = [sum(moved.direction == "out" for moved in connection.money) for connection in connections]
    statuses = [(await merchant.fresh("payouts", each))["status"] for each in may_resend + may_not]
    unknown = {review["payout"] for review in await merchant.open_reviews()}
    if step == "about_to_send after":  # No request left, and only Paystack's list of refunds can show that.
        assert (paid, statuses) == ([1, 1, 1, 1, 0, 0], ["completed"] * 4 + ["processing", "failed"])
        assert unknown == {may_not[0]["id"]}
    elif step == "sent before":  # With no acknowledgement, a B2B payment has no id to ask about.
        assert (paid, statuses) == ([1] * 6, ["completed"] * 4 + ["processing", "completed"])
        assert unknown == {may_not[0]["id"]}
        (review,) = await merchant.open_reviews()
        await merchant.post(
            f"/v1/reviews/{review['id']}/resolve", {"action": "paid", "mpesa_code": b2b.money[0].number}
        )
    else:
        assert (paid, statuses, unknown) == ([1] * 6, ["completed"] * 6, set())
    for connection in connections:
        await assert_books_agree(connection)


async def test_a_resend_that_is_refused_does_not_fail_the_payout_that_the_first_send_paid(world, merchant, mpesa):
    plan = mpesa.simulator.plan
    plan.request, plan.drop = "cut", 1
    payout = await pay_out(mpesa)
    await world.until_idle()
    plan.request = "answer"

    await wait_out(world, rounds=3)  # Status results are lost too, so it is resent, and refused as a duplicate.
    trail = [change["after"] for change in await merchant.all("audit", subject=payout["id"])]
    assert trail.count("about to send") > 1
    assert (await merchant.fresh("payouts", payout))["status"] == "processing"
    plan.drop = 0
    await wait_out(world, rounds=2, seconds=90)

    assert (await merchant.fresh("payouts", payout))["status"] == "completed"
    assert len(mpesa.money) == 1


async def test_a_queue_time_out_keeps_the_reservation_until_the_truth_is_known(world, merchant, mpesa):
    mpesa.simulator.plan.payout = "waits"
    payout = await pay_out(mpesa)
    await world.until_idle()

    mpesa.simulator.time_out(mpesa.simulator.payouts[0])
    await world.until_idle()
    waiting = await merchant.fresh("payouts", payout)
    assert (waiting["status"], waiting["outcome_unknown"]) == ("processing", True)
    credential = mpesa.credentials["security_credential"]
    assert all(credential not in notice["body"] for notice in await merchant.all("notices"))
    mpesa.simulator.end_payout(mpesa.simulator.payouts[0], "paid")

    await merchant.becomes("payouts", payout, "completed")
    assert len(mpesa.simulator.payouts) == 1


async def test_a_failure_with_a_receipt_shaped_id_claims_nothing(world, merchant, mpesa):
    mpesa.simulator.plan.payout = "waits"
    payout, customer = await pay_out(mpesa), await merchant.customer("AB102")
    (accepted,) = await eventually(lambda: mpesa.simulator.payouts)
    result = {"ResultType": 0, "ResultCode": 2040, "ResultDesc": "Not registered.", "TransactionID": "UAA1000001"}

    await mpesa.hook({"Result": result}, accepted.request["ResultURL"])
    await mpesa.confirm("UAA1000001", 400, "AB102")

    assert (await merchant.fresh("payouts", payout))["status"] == "failed"
    assert [receipt["direction"] for receipt in await merchant.all("receipts")] == ["in"]
    assert await merchant.credit(customer) == 40_000


@pytest.mark.parametrize("action", ["same_money", "paid", "not_paid"])
async def test_a_payout_that_stays_unknown_is_settled_by_a_person_and_the_statement(world, merchant, mpesa, action):
    mpesa.simulator.plan.request, mpesa.simulator.plan.drop = "cut", 1
    payout = await pay_out(mpesa, destination={"till": "600400"})
    await wait_out(world, rounds=2, seconds=1000)
    (review,) = await merchant.open_reviews()
    assert (review["kind"], review["payout"]) == ("payout_unknown", payout["id"])

    if action == "not_paid":  # The clerk is wrong, and the result turns up after all.
        await merchant.post(f"/v1/reviews/{review['id']}/resolve", {"action": action})
        assert (await merchant.fresh("payouts", payout))["status"] == "failed"
        await mpesa.simulator.send(mpesa.simulator.callbacks[0])
    elif action == "paid":
        await merchant.post(
            f"/v1/reviews/{review['id']}/resolve", {"action": action, "mpesa_code": mpesa.money[0].number}
        )
    by_its_store = mpesa.simulator.statement(mpesa.account).replace(b"600400", b"7000400")
    await merchant.post(f"/v1/statements?connection={mpesa.id}", data=by_its_store)
    if action == "same_money":
        (row,) = await merchant.all("reviews", kind="lookalike")
        await merchant.post(f"/v1/reviews/{row['id']}/resolve", {"action": action})

    done = await merchant.fresh("payouts", payout)
    assert (done["status"], done["late"]) == ("completed", action == "not_paid")
    assert await merchant.open_reviews() == []
    await assert_books_agree(mpesa)


async def test_a_statement_ends_payouts_of_one_sum_to_businesses_each_with_its_own_row(world, merchant, mpesa):
    mpesa.simulator.plan.request, mpesa.simulator.plan.drop = "cut", 1
    meters = ({"paybill": "888880", "account": meter} for meter in ("M-1", "M-2"))
    sent = [await pay_out(mpesa, destination=to) for to in ({"till": "600400"}, {"till": "600500"}, *meters)]
    await wait_out(world, rounds=5, seconds=100)

    await merchant.post(f"/v1/statements?connection={mpesa.id}", data=mpesa.simulator.statement(mpesa.account))

    codes = {(each.payer, each.reference if each.payer == "888880" else None): each.number for each in mpesa.money}
    for payout in sent:
        done, to = await merchant.fresh("payouts", payout), payout["destination"]
        assert done["status"] == "completed"
        receipt = await merchant.get(f"/v1/receipts/{done['receipt']}")
        assert receipt["number"] == codes[to.get("till") or to["paybill"], to.get("account")]
    assert await merchant.open_reviews() == []
    await assert_books_agree(mpesa)


@pytest.mark.settings(worker=False)
@pytest.mark.parametrize(("payouts", "kinds"), [(1, []), (2, ["lookalike"])])
async def test_a_statement_row_ends_the_only_payout_that_fits_it(world, merchant, mpesa, payouts, kinds):
    sent = [await pay_out(mpesa) for _ in range(payouts)]
    for payout in sent:
        row = await books_payouts.get(world.db, merchant.tenant.id, payout["id"])
        await books_payouts.about_to_send(world.engine.books, Actor.engine(merchant.tenant.id), row)
    mpesa.simulator.move(
        account=mpesa.account,
        number="UAA1000001",
        amount_minor=300_000,
        currency="KES",
        direction="out",
        payer="254700000004",
    )

    await merchant.post(f"/v1/statements?connection={mpesa.id}", data=mpesa.simulator.statement(mpesa.account))

    assert [review["kind"] for review in await merchant.open_reviews()] == kinds
    assert (await merchant.fresh("payouts", sent[0]))["status"] == ("processing" if kinds else "completed")
