"""From four notices of one payment to one extension, one SMS and one CoA, whatever is killed on the way."""

from datetime import timedelta

import pytest

from risiti.app import working
from tests.features.access.isp import SPEED, Isp
from tests.support.forking import python
from tests.support.helpers import eventually
from tests.support.processes import Process, environment

pytestmark = pytest.mark.settings(worker=False)

# The real `risiti worker`, in which one job comes as far as the chosen step and no further.
STUCK_WORKER = """
import asyncio, importlib, sys
from risiti.cli import main

(module, name), when = sys.argv[1].rsplit(".", 1), sys.argv[2]
module = importlib.import_module(f"risiti.{module}")
step = getattr(module, name)

async def stuck(*args):
    if when == "after":
        await step(*args)
    print("stuck", flush=True)
    await asyncio.Event().wait()

setattr(module, name, stuck)
sys.argv[1:] = ["worker"]
main()
"""


async def kill_a_worker_at(world, step):
    child = await python("-c", STUCK_WORKER, *step.split(), env=environment(**world.settings))
    try:
        while (line := await child.stdout.readline()) != b"stuck\n":
            assert line, "the worker stopped by itself"
        # The other jobs get to their end, so that the counts below are exact.
        busy = "SELECT count(*) = 1 FROM jobs WHERE status = 'running' OR (status = 'waiting' AND run_at <= $1)"
        await eventually(lambda: world.db.fetchval(busy, world.clock.now()))
    finally:
        await Process(child, "stuck").kill()


@pytest.mark.parametrize(
    ("step", "texts", "coas"),
    [
        (None, 1, 1),
        ("features.subscriptions.handlers.apply_together after", 1, 1),  # Extended, and not committed.
        ("features.access.radius.stock.make after", 1, 1),  # The login is half written.
        ("features.access.radius.stock.sessions after", 1, 1),  # It is written, and we have no record of that.
        ("features.access.radius.coa.ask before", 1, 1),
        ("features.access.radius.coa.ask after", 1, 2),  # What has left the machine happens at least once.
        ("features.messages.channels.send before", 1, 1),
        ("features.messages.channels.send after", 2, 1),
    ],
)
async def test_four_notices_give_one_extension_and_the_rest_follows(world, merchant, cluster, step, texts, coas):
    gateway = world.sandbox.sms["africastalking"]
    async with working(world.engine) as world.worker:
        isp = await Isp.open(merchant, cluster)
        subscription = await isp.subscriber("amina", days_left=-1, phone="0700000001")
        router = await isp.router(method="coa")
        await merchant.post("/v1/channels", gateway.channel())
        await world.until_idle()
    world.worker, mpesa, session = None, isp.mpesa, await router.connect("amina")
    # The cut-off's second look would do a killed job's work, and hide it if that job were lost.
    await world.db.execute("DELETE FROM jobs WHERE lane = 'sweep' AND status = 'waiting'")

    mpesa.simulator.plan.payer = "pays"
    payment = await mpesa.pay(customer="amina")
    await world.until_idle()
    await mpesa.simulator.send(mpesa.simulator.callbacks[0])
    await merchant.post(f"/v1/connections/{mpesa.id}/reconcile")
    if step:
        await kill_a_worker_at(world, step)
    world.clock.advance(timedelta(minutes=1))  # Past the dead worker's leases.
    async with working(world.engine) as world.worker:
        await world.advance(minutes=5)
        await world.advance(minutes=5)
    world.worker = None

    steps = (await merchant.get(f"/v1/payments/{payment['id']}/timeline"))["data"]
    assert sum(each["kind"] == "notice" for each in steps) == 4
    assert (await merchant.event_types()).count("subscription.extended") == 1
    assert await world.db.fetchval("SELECT count(*) FROM periods") == 1
    # If the kill kept the login shut for a minute, the receipt says so, and the end date follows in another text.
    assert sum(mpesa.money[0].number in each.text for each in gateway.sent) == texts
    assert sum("paid up to" in each.text for each in gateway.sent) == texts
    assert [each.kind for each in router.handled] == ["coa"] * coas
    assert session["Mikrotik-Rate-Limit"] == SPEED
    assert int((await isp.tables.attributes("amina"))["Expiration"]) > world.clock.now().timestamp() + 27 * 86400
    assert await isp.restoring_since(subscription) is None
    assert await merchant.all("jobs", status="dead") == []
