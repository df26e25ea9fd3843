"""What a renewal reads must not grow with its tenant's history."""

import pytest

from risiti.features.subscriptions import loading
from risiti.infra.db.lookups import Lookup, source


@pytest.mark.settings(worker=False)
async def test_a_receipts_events_are_not_searched_for_by_time_however_cheap_that_looks(world):
    args = []
    untold = Lookup(loading._UNTOLD, [("ten_1", "cus_1", None)], ("customer_id text", "new_receipt_id text"))

    async with world.db.transaction() as tx:
        await tx.execute("SAVEPOINT whole; DROP INDEX events_by_subject; SET LOCAL enable_seqscan = off")
        plan = [line for (line,) in await tx.fetch(f"EXPLAIN SELECT * FROM {source(untold, args)}", *args)]
        await tx.execute("ROLLBACK TO whole")

    assert any(" on events" in line for line in plan)
    assert [line for line in plan if "Index Cond" in line and "created_at >=" in line] == []
