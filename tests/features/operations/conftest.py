import secrets
from contextlib import asynccontextmanager

import asyncpg
import pytest

from risiti.api import server
from risiti.api.app import create_app
from risiti.app import working
from risiti.engine import open_engine
from risiti.features.operations import backups
from risiti.infra.settings import Settings
from tests.features.operations.restoring import trust_keys
from tests.support.merchant import Merchant
from tests.support.world import World


@pytest.fixture
async def empty_database(cluster):
    name, admin = f"empty_{secrets.token_hex(4)}", await asyncpg.connect(cluster)
    await admin.execute(f"CREATE DATABASE {name}")
    yield cluster.replace("/postgres?", f"/{name}?")
    await admin.execute(f"DROP DATABASE {name} WITH (FORCE)")
    await admin.close()


@pytest.fixture
def settings(world):
    """The world's settings, with changes."""
    return lambda **changes: Settings.scratch(**world.settings | changes)


@pytest.fixture
def back_up(settings, tmp_path):
    return lambda: backups.back_up(settings(), tmp_path / "backup.zip")


@pytest.fixture
def restore(settings, empty_database, tmp_path):
    return lambda: backups.restore(settings(database_url=empty_database), tmp_path / "backup.zip")


@pytest.fixture
def another_node(world, merchant):
    """A node with other settings, before the same providers. Gives the merchant as it sees that node."""

    @asynccontextmanager
    async def node(**changes):
        listener = server.bind("127.0.0.1", 0)
        settings = world.settings | {"public_url": server.local_url(listener)} | changes
        async with (
            open_engine(Settings.scratch(**settings), world.clock) as engine,
            server.serving(create_app(engine), listener),
            working(engine) as worker,
        ):
            there = World(world.stack, settings, engine, world.sandbox, world.http)
            there.worker = worker
            yield Merchant(there, merchant.tenant, merchant.api_key, server.local_url(listener))
            assert await there.broken() == {}

    return node


@pytest.fixture
def restored(restore, another_node, empty_database):
    """The installation that replaces this one. The lines then go through it."""

    @asynccontextmanager
    async def node(*connections):
        await restore()
        async with another_node(database_url=empty_database) as merchant:
            await trust_keys(merchant)
            for connection in connections:
                connection.merchant = merchant
            yield merchant

    return node
