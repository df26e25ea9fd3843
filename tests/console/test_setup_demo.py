from collections import Counter
from datetime import UTC, datetime

from risiti.api.server import bind
from risiti.books.store.invariants import verify
from risiti.cli import demo_payment
from risiti.testing.demo import month
from risiti.testing.demo.installation import open_installation


async def test_the_demos_month_has_a_little_of_everything_and_ends_today(postgresql, tmp_path):
    async with open_installation("Demo", tmp_path, bind("127.0.0.1", 0), month.LENGTH) as stage:

        async def listed(resource, query=""):
            return (await stage.call("GET", f"/v1/{resource}?limit=500&{query}"))["data"]

        outcome = await demo_payment.run(stage)
        await month.fill(stage)

        assert (outcome.notices, outcome.receipts, outcome.fulfilments) == (4, 1, 1)
        assert abs((stage.engine.clock.now() - datetime.now(UTC)).total_seconds()) < 3600
        assert not [result for result in await verify(stage.engine.db) if result.broken]
        receipts = await listed("receipts")
        moved = [each for simulator in stage.sandbox.simulators.values() for each in simulator.money]
        assert sum(each["leg"] != "fee" for each in receipts) == len(moved)
        assert len({each["occurred_at"][:10] for each in receipts}) >= 29
        assert len({each["connection"] for each in receipts}) == 3
        assert Counter(each["route"] for each in receipts if each["leg"] == "in")["listing"] == 5
        failures = {each["failure"]["class"] for each in await listed("payments", "status=failed")}
        assert failures == {"decline", "provider"}
        assert [each["kind"] for each in await listed("reviews", "status=open")] == ["unmatched"] * 3
        assert [each["status"] for each in await listed("refunds")] == ["completed"]

        (dead,) = await listed("jobs", "status=dead")
        await stage.call("POST", f"/v1/jobs/{dead['id']}/replay")
        await stage.until_idle()
        assert len(stage.sandbox.shop.events("payout.completed")) == 1
