"""A database seen from outside the engine, and PostgreSQL's own programs run against it."""

import os
import subprocess
import tempfile
from collections.abc import AsyncIterator, Iterator
from contextlib import asynccontextmanager, contextmanager
from pathlib import Path
from typing import Any
from urllib.parse import unquote, urlsplit

from risiti.errors import SetupError
from risiti.infra.db import Sql, programs
from risiti.infra.db.connecting import connect, explaining_failure

_CONNECT_SECONDS = 10


@asynccontextmanager
async def connected(url: str) -> AsyncIterator[Sql]:
    """One connection, with no migration run on it, and no limit on how long a transaction may idle."""
    with explaining_failure(url):
        connection = await connect(url, timeout=_CONNECT_SECONDS, statement_cache_size=0)
    try:
        yield connection
    finally:
        await connection.close()


async def require_alone(db: Sql, why: str) -> None:
    if await db.fetchval(
        """SELECT count(*) FROM pg_stat_activity
           WHERE datname = current_database() AND application_name = 'risiti' AND pid <> pg_backend_pid()"""
    ):
        raise SetupError(f"Stop every `risiti serve` and `risiti worker` first, {why}.")


async def major_version(db: Sql) -> int:
    return int(await db.fetchval("SHOW server_version_num")) // 10000


def folder_of(major: int) -> Path:
    """The server's own version, since what a newer pg_dump writes does not load into it."""
    try:
        return programs.find(major)
    except SetupError:
        raise SetupError(
            f"The server is PostgreSQL {major}, so this needs that version's programs. Install them with:\n\n"
            f"    {programs.install_line(major)}"
        ) from None


def without_password(url: str) -> tuple[str, dict[str, str]]:
    """The URL for a command line, which every user of the machine can read, and the environment to go with it."""
    parts = urlsplit(url)
    account, at, hosts = parts.netloc.rpartition("@")
    user, _, password = account.partition(":")
    options = dict(pair.partition("=")[::2] for pair in parts.query.split("&") if pair)
    password = password or options.get("password", "")
    query = "&".join(f"{name}={value}" for name, value in options.items() if not name.endswith("password"))
    environment = {name: value for name, value in os.environ.items() if not name.startswith("RISITI_")}
    environment.setdefault("PGCONNECT_TIMEOUT", str(_CONNECT_SECONDS))  # For each host. Then the next is tried.
    if password:
        environment["PGPASSWORD"] = unquote(password)
    return f"{parts.scheme}://{user}{at}{hosts}{parts.path}?{query}", environment


@contextmanager
def running(program: Path, *arguments: str, url: str | None = None, **pipes: Any) -> Iterator[subprocess.Popen[bytes]]:
    """On leaving, its pipes are closed and it has ended well, or else what it said is raised."""
    command, environment = [str(program), *arguments], None
    if url:
        safe_url, environment = without_password(url)
        command += ["--no-password", f"--dbname={safe_url}"]
    with tempfile.TemporaryFile() as said:
        try:
            with subprocess.Popen(command, env=environment, stderr=said, **pipes) as process:
                yield process
        except BrokenPipeError:
            if not process.wait():
                raise
        if process.returncode:
            said.seek(0)
            raise SetupError(f"{program.name} failed: {said.read(2000).decode(errors='replace').strip()}")
