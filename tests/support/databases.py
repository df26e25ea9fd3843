"""Migrated databases, lent to one test at a time.

Copying a database is slow, and so is a new connection's first use of each table and statement. So a database serves the
next test too, emptied and with its pool still open, unless its schema or settings changed.
"""

import itertools
from contextlib import AsyncExitStack, asynccontextmanager

import asyncpg

from risiti.infra.db import Database
from risiti.infra.settings import Settings

_SCHEMA = """SELECT md5(string_agg(xmin::text, ',' ORDER BY xmin::text)) FROM (
    SELECT xmin FROM pg_attribute UNION ALL SELECT xmin FROM pg_trigger UNION ALL SELECT xmin FROM pg_constraint
    UNION ALL SELECT xmin FROM pg_namespace
    UNION ALL SELECT xmin FROM pg_db_role_setting
        WHERE setdatabase = (SELECT oid FROM pg_database WHERE datname = current_database())) AS catalogue"""
_END_OTHERS = """SELECT pg_terminate_backend(pid, 5000) FROM pg_stat_activity
    WHERE datname = current_database() AND pid <> pg_backend_pid() AND backend_type = 'client backend'
    AND state <> 'idle'"""
_TABLES = "SELECT tablename FROM pg_tables WHERE schemaname = 'public' AND tablename <> 'migrations'"
_POOL_SIZE = Settings.model_fields["database_pool"].default
_open_pool = Database.open
_numbers = itertools.count()


def url_of(cluster, database):
    return cluster.replace("/postgres?", f"/{database}?")


async def create(cluster, name=None, template="template1"):
    name = name or f"test_{next(_numbers)}"
    connection = await asyncpg.connect(cluster)
    await connection.execute(f"CREATE DATABASE {name} TEMPLATE {template}")
    await connection.close()
    return url_of(cluster, name)


class Reusable:
    @classmethod
    async def copy_of_migrated(cls, cluster):
        self = cls()
        self.url, self.stack, self.lent = await create(cluster, template="migrated"), AsyncExitStack(), False
        self.cleaner = await asyncpg.connect(self.url, server_settings={"session_replication_role": "replica"})
        self.stack.push_async_callback(self.cleaner.close)
        self.pool = (await self.stack.enter_async_context(_open_pool(self.url, _POOL_SIZE)))._pool
        self.schema = await self.cleaner.fetchval(_SCHEMA)
        deletes = [f"{name}_ AS (DELETE FROM {name})" for (name,) in await self.cleaner.fetch(_TABLES)]
        self.delete_all = f"WITH {', '.join(deletes)} SELECT"
        return self

    @asynccontextmanager
    async def open(self, url, size=10):
        """Stands in for `Database.open`. The open pool serves one engine at a time, and others get their own."""
        if (url, size) != (self.url, _POOL_SIZE) or self.lent:
            async with _open_pool(url, size) as db:
                yield db
            return
        self.lent = True
        db = Database(url, self.pool)
        try:
            yield db
        finally:
            await db.until_notified()
            self.lent = False

    async def emptied(self):
        """Whether another test can use it. If not, it is closed."""
        untouched = not self.cleaner.is_closed() and await self.cleaner.fetchval(_SCHEMA) == self.schema
        if not untouched or self.pool.is_closing() or self.pool.get_idle_size() < self.pool.get_size():
            self.pool.terminate()
            await self.stack.aclose()
            return False
        await self.cleaner.fetch(_END_OTHERS)
        await self.cleaner.fetch(self.delete_all)
        return True
