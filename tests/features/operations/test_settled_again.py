"""Settlements and their credits at the bank are reported again after a restore."""

from tests.features.operations.restoring import release
from tests.support import banks
from tests.support.own_money import by_number, ledger, settlement, tell, upload

ROWS = ("CB1", 500, "EFT S1001"), ("CB2", 500, "EFT S1002"), ("CB3", 500, "EFT S1003")


async def test_each_is_booked_and_cleared_once_and_in_its_own_tenant(world, merchant, back_up, restored):
    neighbour = await world.merchant()
    await tell(theirs := await neighbour.connect("kopokopo"), settlement(theirs, "S1002", 50_000))
    till, bank = await merchant.connect("kopokopo"), await banks.connect(merchant, "coop")
    reports = [settlement(till, number, 50_000, fee_minor=100) for number in ("S1001", "S1002", "S1003")]
    await tell(till, *reports[:2])
    await upload(bank, ROWS[0])
    await back_up()  # The first has arrived, the second is in transit, and the third is not known.

    async with restored(till, bank) as there:
        await upload(bank, *ROWS)
        await tell(till, *reports)
        await release(there, force=True)
        await there.world.until_idle()

        expected = {"provider:till": -150_300, "fees": 300, "provider:bank": 150_000}
        assert await ledger(there, till=till, bank=bank) == expected
        assert [each["status"] for each in (await by_number(there)).values()] == ["arrived"] * 3
        assert await there.all("receipts") == await there.open_reviews() == []
        query = "SELECT in_transit_minor FROM settlements WHERE tenant_id = $1"
        assert await there.world.db.fetchval(query, neighbour.tenant.id) == 50_000
