"""Published SDKs, run against the simulators. Their authors have met the real providers, so they are witnesses."""

import pytest

from risiti.testing.sandbox.server import open_sandbox
from tests.support.outside_clients import keep_on_loopback


@pytest.fixture(autouse=True)
def nothing_leaves_loopback(monkeypatch):
    """The list is checked at the end too, since a client may swallow the error. Import a client after this has run."""
    strays = keep_on_loopback(monkeypatch)
    yield
    assert strays == []


@pytest.fixture
async def sandbox(nothing_leaves_loopback):
    """The simulators, with no engine. Callbacks can be sent to `sandbox.shop.url`."""
    async with open_sandbox() as sandbox:
        yield sandbox
