import asyncio
import gc
import itertools
import tempfile
import traceback
from pathlib import Path

import aiohttp
import asyncpg
import pytest
from yarl import URL

from risiti.errors import SetupError
from risiti.infra import logs
from risiti.infra.db import Database, embedded, programs
from risiti.infra.db.migrate import migrate
from risiti.infra.net.http import Client, NotSent
from tests.support.helpers import missing
from tests.support.released import open_released, unpack_release
from tests.support.world import open_world

_numbers, _spare = itertools.count(), []
_SCHEMA = """SELECT md5(string_agg(xmin::text, ',' ORDER BY xmin::text)) FROM (
    SELECT xmin FROM pg_attribute UNION ALL SELECT xmin FROM pg_trigger UNION ALL SELECT xmin FROM pg_constraint
    UNION ALL SELECT xmin FROM pg_namespace) AS catalogue"""
_EMPTY = """DO $$ DECLARE name text; BEGIN
    PERFORM pg_terminate_backend(pid, 5000) FROM pg_stat_activity
    WHERE datname = current_database() AND pid <> pg_backend_pid() AND backend_type = 'client backend';
    SET LOCAL session_replication_role = replica;
    FOR name IN SELECT tablename FROM pg_tables WHERE schemaname = 'public' AND tablename <> 'migrations' LOOP
        EXECUTE format('DELETE FROM %I', name);
    END LOOP;
END $$"""


def pytest_collection_finish():
    """As `risiti serve` does. Otherwise the collector walks every imported module again and again."""
    gc.freeze()
    gc.set_threshold(20_000)


def pytest_configure(config):
    logs.configure("warning")
    config.addinivalue_line("markers", "settings(**values): settings for the `world` fixture, and `worker=False`")


def _url_of(cluster, database):
    return cluster.replace("/postgres?", f"/{database}?")


async def _administer(cluster, statement):
    connection = await asyncpg.connect(cluster)
    await connection.execute(statement)
    await connection.close()


@pytest.fixture(autouse=True)
def only_loopback(monkeypatch):
    """A connection with no base_url would call the real provider, for instance when its hourly pull falls due."""
    request, strays = Client.request, []

    async def guarded(self, method, url, **options):
        if URL(url).host not in ("127.0.0.1", "localhost", "::1"):
            strays.append(URL(url).host)
            raise NotSent("tests stay on loopback")
        return await request(self, method, url, **options)

    monkeypatch.setattr(Client, "request", guarded)
    yield
    assert strays == []


@pytest.fixture(autouse=True)
def every_session_is_closed(monkeypatch):
    """aiohttp only logs a leak, and only when the garbage collector finds it, during some later test."""
    init, opened = aiohttp.ClientSession.__init__, []

    def noted(self, *args, **options):
        init(self, *args, **options)
        opened.append((self, "".join(traceback.format_stack(limit=5))))

    monkeypatch.setattr(aiohttp.ClientSession, "__init__", noted)
    yield
    assert [where for session, where in opened if not session.closed] == []


@pytest.fixture(scope="session")
def postgresql():
    try:
        return programs.find()
    except SetupError:
        missing("PostgreSQL", "postgresql")


@pytest.fixture(scope="session")
def cluster(postgresql):
    """A real server, with a migrated database to copy."""

    async def prepare(url):
        await _administer(url, "CREATE DATABASE migrated")
        async with Database.open(_url_of(url, "migrated")) as db:
            await migrate(db)

    with tempfile.TemporaryDirectory(prefix="risiti-test-") as folder, embedded.running(Path(folder)) as url:
        asyncio.run(prepare(url))
        yield url


@pytest.fixture
async def database_url(cluster):
    """An empty, migrated database. Making one is slow, so it serves the next test too unless its schema changed."""
    name = _spare.pop() if _spare else await _copy_of_migrated(cluster)
    connection = await asyncpg.connect(_url_of(cluster, name))
    schema = await connection.fetchval(_SCHEMA)
    yield _url_of(cluster, name)
    if not connection.is_closed() and await connection.fetchval(_SCHEMA) == schema:
        await connection.execute(_EMPTY)
        _spare.append(name)
    await connection.close()


async def _copy_of_migrated(cluster):
    name = f"test_{next(_numbers)}"
    await _administer(cluster, f"CREATE DATABASE {name} TEMPLATE migrated")
    return name


@pytest.fixture
def more_settings():
    """For a module or a test to override, when a setting comes from another fixture."""
    return {}


@pytest.fixture
async def world(request, database_url, tmp_path, more_settings):
    """When the test ends, every invariant of `risiti verify` must hold."""
    settings = {"database_url": database_url, "data_dir": tmp_path / "data", **more_settings}
    for marker in reversed(list(request.node.iter_markers("settings"))):
        settings |= marker.kwargs
    async with open_world(**settings) as world:
        yield world


@pytest.fixture(scope="session")
def released_source(tmp_path_factory):
    return unpack_release(tmp_path_factory.mktemp("release"))


@pytest.fixture
async def released(cluster, released_source, tmp_path):
    """The released version, serving from an empty database. `upgrade()` gives the `world` that opens its data."""
    name = f"test_{next(_numbers)}"
    await _administer(cluster, f"CREATE DATABASE {name}")
    async with open_released(released_source, _url_of(cluster, name), tmp_path / "data") as released:
        yield released


@pytest.fixture
async def merchant(world):
    return await world.merchant()


@pytest.fixture
async def mpesa(merchant):
    return await merchant.connect("mpesa")


@pytest.fixture
async def paystack(merchant):
    return await merchant.connect("paystack")
