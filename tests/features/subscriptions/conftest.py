import pytest

from risiti.features.subscriptions.invariants import INVARIANTS
from tests.features.subscriptions.isp import Isp


@pytest.fixture
async def isp(world, merchant, mpesa):
    yield Isp(world, merchant, mpesa)
    assert [invariant for invariant, query in INVARIANTS.items() if await world.db.fetch(query)] == []
