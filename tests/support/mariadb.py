"""Debian's MariaDB on loopback, and databases in it that look to a test like the sandbox's RADIUS tables."""

import asyncio
import os
import secrets
import socket
import tempfile
from contextlib import asynccontextmanager
from dataclasses import dataclass
from pathlib import Path

from asyncmy.connection import Connection

from risiti.features.access.radius.mysql import Driver
from tests.support.freeradius import stock
from tests.support.helpers import eventually, program

# The server's zone is not UTC, as an ISP's is not, since `radacct` holds times in it.
_OPTIONS = [
    "--character-set-server=utf8mb4",
    "--collation-server=utf8mb4_general_ci",
    "--default-time-zone=+03:00",
    "--skip-name-resolve",
    "--innodb-buffer-pool-size=32M",
    "--innodb-log-file-size=8M",
    "--innodb-flush-log-at-trx-commit=0",
    "--innodb-flush-method=nosync",
    "--innodb-file-per-table=0",
    "--skip-innodb-doublewrite",
    "--debug-no-sync",
]


@dataclass(frozen=True)
class MariaDb:
    port: int
    socket: str

    @asynccontextmanager
    async def as_root(self, database=None):
        """It has asyncpg's calls and placeholders. `execute` takes a whole script."""
        connection = Connection(unix_socket=self.socket, user="root", database=database, autocommit=True)
        await connection.connect()
        driver = Driver(connection, 60)
        try:
            yield _InTurn(driver)
        finally:
            await driver.close()


class _InTurn:
    """Lets a test and its simulated routers share one connection."""

    def __init__(self, driver):
        self._driver, self._lock = driver, asyncio.Lock()

    def __getattr__(self, method):
        async def call(*args):
            async with self._lock:
                return await getattr(self._driver, method)(*args)

        return call


@asynccontextmanager
async def running_mariadb(*server_options):
    install, server = (program(name, "mariadb-server") for name in ("mariadb-install-db", "mariadbd"))
    with tempfile.TemporaryDirectory(prefix="risiti-test-") as folder, socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        found, log = MariaDb(probe.getsockname()[1], f"{folder}/socket"), Path(folder, "log")
        options = ["--no-defaults", f"--datadir={folder}/data", f"--tmpdir={folder}", *_OPTIONS]
        options += ["--user=root"] if os.geteuid() == 0 else []
        with log.open("w") as output:
            accounts = ("--auth-root-authentication-method=normal", "--skip-test-db")
            process = await asyncio.create_subprocess_exec(install, *options, *accounts, stdout=output, stderr=output)
            assert await process.wait() == 0, log.read_text()[-3000:]
            probe.close()
            where = ("--bind-address=127.0.0.1", f"--port={found.port}", f"--socket={found.socket}")
            options += [*where, *server_options]
            process = await asyncio.create_subprocess_exec(server, *options, stdout=output, stderr=output)
        try:
            await eventually(lambda: "ready for connections" in log.read_text() or process.returncode is not None, 60)
            assert process.returncode is None, log.read_text()[-3000:]
            async with found.as_root() as root:  # Anyone on this machine can reach the port.
                await root.execute("DELETE FROM mysql.global_priv WHERE user = 'root' AND host <> 'localhost'")
                await root.execute("FLUSH PRIVILEGES")
            yield found
        finally:
            if process.returncode is None:
                process.kill()
            await process.wait()


@dataclass(frozen=True)
class MysqlTables:
    name: str
    port: int
    password: str
    pool: object
    clock: object

    @property
    def form(self):
        where = {"kind": "mysql", "host": "127.0.0.1", "port": self.port, "database": self.name, "tls": "off"}
        return where | {"user": self.name, "password": self.password}

    async def attributes(self, login):
        rows = await self.pool.fetch(
            """SELECT attribute, value FROM radcheck WHERE username = $1
               UNION ALL SELECT attribute, value FROM radreply WHERE username = $1""",
            login,
        )
        return {row["attribute"]: row["value"] for row in rows}

    async def start_session(self, nas_address, session_id, login, address):
        await self.pool.execute(
            """INSERT INTO radacct (nasipaddress, acctsessionid, acctuniqueid, username, framedipaddress, acctstarttime)
               VALUES ($1, $2, $2, $3, $4, FROM_UNIXTIME($5))""",
            *(nas_address, session_id, login, address, self.clock.now().timestamp()),
        )

    async def stop_session(self, nas_address, session_id):
        await self.pool.execute(
            "UPDATE radacct SET acctstoptime = FROM_UNIXTIME($3) WHERE nasipaddress = $1 AND acctsessionid = $2",
            *(nas_address, session_id, self.clock.now().timestamp()),
        )


@asynccontextmanager
async def open_mysql_tables(mariadb, clock, schema=None):
    """A database and a user of their own, dropped afterwards. By default it has FreeRADIUS's stock schema."""
    name, password = f"radius_{secrets.token_hex(4)}", secrets.token_hex(16)
    async with mariadb.as_root() as root:
        await root.execute(f"CREATE DATABASE {name}")
        await root.execute(f"GRANT ALL ON {name}.* TO {name}@'127.0.0.1' IDENTIFIED BY '{password}'")
        await root.execute(f"USE {name}")
        await root.execute(schema or stock("schema.sql", "mysql"))
        try:
            yield MysqlTables(name, mariadb.port, password, root, clock)
        finally:
            await root.execute(f"DROP DATABASE {name}")
