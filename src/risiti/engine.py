"""The engine: one process's handles on everything that it shares with the others."""

from collections.abc import AsyncIterator, Iterator
from contextlib import asynccontextmanager, contextmanager
from dataclasses import dataclass, replace

from risiti.books.batcher import Batcher
from risiti.books.service import Books
from risiti.common.clock import Clock
from risiti.errors import SetupError
from risiti.idempotency import PostgresStore, RedisInFront, Store
from risiti.idempotency.leases import Leases
from risiti.infra.db import Database, embedded
from risiti.infra.db.migrate import migrate
from risiti.infra.db.writable import WriteProbe
from risiti.infra.net.http import Clients
from risiti.infra.settings import Settings
from risiti.tenants import restores
from risiti.tenants.breakers import Breakers
from risiti.tenants.connections import Connections
from risiti.tenants.vault import Vault


@dataclass(frozen=True, slots=True)
class Engine:
    settings: Settings
    clock: Clock
    db: Database
    write_probe: WriteProbe
    vault: Vault
    http: Clients
    connections: Connections
    breakers: Breakers
    books: Books
    batcher: Batcher
    leases: Leases

    def on(self, db: Database) -> "Engine":
        """The same engine, working through one request's view of the database."""
        return replace(self, db=db, books=Books(db, self.clock), connections=self.connections.on(db))


@contextmanager
def database_url(settings: Settings) -> Iterator[str]:
    """The operator's PostgreSQL, or else our own, kept running for as long as this is open."""
    if settings.database_url:
        yield settings.database_url.get_secret_value()
    else:
        with embedded.running(settings.data_dir) as url:
            yield url


@asynccontextmanager
async def open_engine(settings: Settings, clock: Clock | None = None) -> AsyncIterator[Engine]:
    clock = clock or Clock()
    with database_url(settings) as url:
        async with (
            Database.open(url, settings.database_pool) as db,
            Clients.open(settings.provider_timeout_seconds) as http,
        ):
            await migrate(db)
            vault = await Vault.open(db, settings)
            books = Books(db, clock)
            engine = Engine(
                settings=settings,
                clock=clock,
                db=db,
                write_probe=WriteProbe(db),
                vault=vault,
                http=http,
                connections=Connections(db, vault, http, clock, settings),
                breakers=Breakers(db, clock, settings),
                books=books,
                batcher=Batcher(books),
                leases=Leases(await _key_store(settings, db, clock, vault)),
            )
            try:
                await engine.connections.remember_urls()
                yield engine
            finally:
                await engine.batcher.drain()
                await engine.leases.store.close()


async def _key_store(settings: Settings, db: Database, clock: Clock, vault: Vault) -> Store:
    truth = PostgresStore(db, clock)
    if settings.redis_url is None:
        return truth
    # Cached replies are sealed, so each secret key has a cache of its own. So has each restore, since a reply from
    # before it may tell of a row that is gone.
    prefix = f"risiti:idempotency-cache:{vault.key_name}:{await restores.latest(db)}:"
    try:
        return RedisInFront(settings.redis_url.get_secret_value(), truth, prefix)
    except ValueError:  # Its text could quote the password.
        raise SetupError("RISITI_REDIS_URL must look like redis://:password@host:6379/0.") from None
