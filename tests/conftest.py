import asyncio
import gc
import tempfile
import traceback
from pathlib import Path

import aiohttp
import pytest
import uvloop
from yarl import URL

from risiti.errors import SetupError
from risiti.infra import logs
from risiti.infra.db import Database, embedded, programs
from risiti.infra.db.migrate import migrate
from risiti.infra.net.http import Client, NotSent
from tests.support import databases
from tests.support.helpers import missing
from tests.support.mariadb import running_mariadb
from tests.support.released import open_released, unpack_release
from tests.support.world import open_world


def pytest_collection_finish():
    """As `risiti serve` does. Otherwise the collector walks every imported module again and again."""
    gc.freeze()
    gc.set_threshold(20_000)


def pytest_configure(config):
    asyncio.set_event_loop_policy(uvloop.EventLoopPolicy())  # The loop that every `risiti` command runs on.
    logs.configure("warning")
    config.addinivalue_line("markers", "settings(**values): settings for the `world` fixture, and `worker=False`")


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
async def cluster(postgresql):
    """A real server, with a migrated database to copy."""

    with tempfile.TemporaryDirectory(prefix="risiti-test-") as folder, embedded.running(Path(folder)) as url:
        async with Database.open(await databases.create(url, "migrated")) as db:
            await migrate(db)
        yield url


@pytest.fixture(scope="session")
async def mariadb():
    """A real server, in which `tests.support.mariadb.open_mysql_tables` makes databases."""
    async with running_mariadb() as server:
        yield server


@pytest.fixture(scope="session")
async def spare_databases(cluster):
    spare = []
    yield spare
    for database in spare:
        await database.stack.aclose()


@pytest.fixture
async def database_url(cluster, spare_databases, monkeypatch):
    """An empty, migrated database."""
    database = spare_databases.pop() if spare_databases else await databases.Reusable.copy_of_migrated(cluster)
    monkeypatch.setattr(Database, "open", database.open)
    yield database.url
    if await database.emptied():
        spare_databases.append(database)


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
    async with open_released(released_source, await databases.create(cluster), tmp_path / "data") as released:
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
