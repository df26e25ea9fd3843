import pytest

from tests.support.redis import running_redis


@pytest.fixture
async def redis(tmp_path):
    async with running_redis(tmp_path) as server:
        yield server


@pytest.fixture
def patience(monkeypatch):
    """For tests that look inside the cache, which a loaded machine would otherwise do without."""
    monkeypatch.setattr("risiti.idempotency.redis._IN_FRONT_SECONDS", 30)
