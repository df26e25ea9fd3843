"""Whatever is reported and decided, in whatever order, each shilling is in one place."""

import random

import pytest

from tests.support import banks
from tests.support.own_money import by_number, credit, ledger, settlement, tell, upload


@pytest.mark.parametrize("seed", range(2))
async def test_equal_settlements_and_their_credits_always_end_matched(merchant, seed):
    dice, till, bank = random.Random(seed), await merchant.connect("kopokopo"), await banks.connect(merchant, "coop")
    rows = [(f"CB1{n}", 500, dice.choice([f"KOPO KOPO S100{n}", "KOPO KOPO", "EFT"])) for n in range(4)]

    async def meddle():
        for each in dice.sample(found := await merchant.all("settlements"), min(len(found), 1)):
            await merchant.post(f"/v1/settlements/{each['id']}/confirm")

    steps = [lambda n=n: tell(till, settlement(till, f"S100{n}", 50_000)) for n in range(4)]
    steps += [lambda row=row: credit(bank, *row) for row in dice.sample(rows, 2)]
    steps += [lambda row=row: upload(bank, row, not_income=("KOPO",)) for row in rows] + [meddle]
    for step in dice.sample(steps, len(steps)):
        await step()

    assert await ledger(merchant, till=till, bank=bank) == {"provider:till": -200_000, "provider:bank": 200_000}
    assert await merchant.all("receipts") == await merchant.open_reviews() == []
    for number, each in (await by_number(merchant)).items():
        narration = (await merchant.get(f"/v1/receipts/{each['postings'][0]}"))["narration"]
        assert "S100" not in narration or number in narration
