"""PostgreSQL with a standby, and PgBouncer, on loopback."""

import asyncio
import os
import pwd
import shutil
import signal
import socket
import subprocess
import tempfile
from contextlib import asynccontextmanager
from pathlib import Path

import asyncpg

from risiti.infra.db import programs
from tests.support.helpers import eventually, program

# Neither program runs as root.
_AS_USER = {"user": "nobody", "group": pwd.getpwnam("nobody").pw_gid, "extra_groups": []} if os.geteuid() == 0 else {}


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as probe:
        return probe.getsockname()[1]


def url_at(*ports):
    hosts = ",".join(f"127.0.0.1:{port}" for port in ports)
    return f"postgresql://risiti@{hosts}/postgres" + ("?target_session_attrs=read-write" if len(ports) > 1 else "")


async def ask(port, query):
    try:
        connection = await asyncpg.connect(url_at(port), statement_cache_size=0)
    except (OSError, asyncpg.PostgresError):
        return None
    try:
        return await connection.fetchval(query)
    finally:
        await connection.close()


class Servers:
    def __init__(self, folder):
        self.folder, self.processes, self._poolers = folder, {}, set()

    def _spawn(self, *command):
        """Not through the event loop, since uvloop cannot start a process as another user."""
        quiet = {"stdout": subprocess.DEVNULL, "stderr": subprocess.DEVNULL}
        return subprocess.Popen(list(map(str, command)), cwd=self.folder, start_new_session=True, **quiet, **_AS_USER)

    async def _run(self, name, *args):
        assert await asyncio.to_thread(self._spawn(programs.find() / name, *args).wait) == 0

    async def _serve(self, port, *command):
        self.processes[port] = self._spawn(*command)
        await eventually(lambda: ask(port, "SELECT true"))
        return port

    async def _postgres(self, name):
        port = free_port()
        return await self._serve(
            port, programs.find() / "postgres", "-D", name, "-h", "127.0.0.1", "-p", port, "-k", ""
        )

    async def primary(self):
        await self._run("initdb", "-D", "primary", "-U", "risiti", "-A", "trust", "-E", "UTF8", "--no-sync")
        return await self._postgres("primary")

    async def synchronous_standby(self, primary):
        await self._run("pg_basebackup", "-D", "standby", "-d", url_at(primary), "-R", "--no-sync", "-c", "fast")
        port = await self._postgres("standby")
        await ask(primary, "ALTER SYSTEM SET synchronous_standby_names = '*'")
        await ask(primary, "SELECT pg_reload_conf()")
        await eventually(lambda: ask(primary, "SELECT sync_state = 'sync' FROM pg_stat_replication"))
        return port

    async def pgbouncer(self, primary):
        port = free_port()
        self._poolers.add(port)
        (self.folder / "pgbouncer.ini").write_text(
            f"[databases]\npostgres = host=127.0.0.1 port={primary} user=risiti\n"
            f"[pgbouncer]\nlisten_addr = 127.0.0.1\nlisten_port = {port}\nunix_socket_dir =\nauth_type = any\n"
            "pool_mode = transaction\ndefault_pool_size = 5\nserver_round_robin = 1\n"
        )
        return await self._serve(port, program("pgbouncer", "pgbouncer"), "pgbouncer.ini")

    async def crash(self, port):
        """Every process of that server ends at once, with no checkpoint."""
        process = self.processes.pop(port)
        # PostgreSQL handles SIGQUIT itself. PgBouncer does not, and in a background job it inherits "ignore".
        process.send_signal(signal.SIGKILL if port in self._poolers else signal.SIGQUIT)
        await asyncio.to_thread(process.wait)


@asynccontextmanager
async def open_servers():
    with tempfile.TemporaryDirectory(prefix="risiti-test-") as folder:
        if _AS_USER:
            shutil.chown(folder, "nobody")
        servers = Servers(Path(folder))
        try:
            yield servers
        finally:
            for port in reversed(list(servers.processes)):
                await servers.crash(port)
