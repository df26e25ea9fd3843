import pytest

from risiti.features.access.radius import sender
from tests.features.access.isp import Isp


@pytest.fixture
async def isp(merchant, cluster):
    return await Isp.open(merchant, cluster)


@pytest.fixture
def impatient(monkeypatch):
    """For tests that wait out a silent router."""
    monkeypatch.setattr(sender, "_WAITS_SECONDS", (0.05, 0.05, 0.9))
