"""A private PostgreSQL cluster that runs for as long as any Risiti process uses its folder.

Every such process holds a shared lock on `users.lock`. One detached supervisor (see `supervisor.py`) runs the
server, and stops it once it can take that lock for itself. Locks die with their holders, so a process that is
killed leaves nothing running and nothing to clean up.
"""

import fcntl
import os
import socket
import subprocess
import sys
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import IO
from urllib.parse import quote

from risiti.errors import SetupError
from risiti.infra.db import programs

_START_SECONDS = 120  # Recovery after a crash replays the write-ahead log first.
_SOCKET_BYTES = 100
_SOCKET = ".s.PGSQL.5432"


class Cluster:
    """The files of one cluster. Only `home` belongs to the user that the server runs as."""

    def __init__(self, data_dir: Path) -> None:
        self.data_dir = data_dir
        self.home = data_dir / "postgres"
        self.data = self.home / "data"
        self.log = data_dir / "postgres.log"

    def programs(self) -> Path:
        made_by = self.data / "PG_VERSION"
        return programs.find(int(made_by.read_text()) if made_by.exists() else None)

    def lock(self, name: str) -> IO[str]:
        return (self.data_dir / f"{name}.lock").open("a")

    def is_held(self, name: str) -> bool:
        with self.lock(name) as lock:
            return not try_lock(lock)


def try_lock(lock: IO[str]) -> bool:
    try:
        fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
    except BlockingIOError:
        return False
    return True


@contextmanager
def running(data_dir: Path) -> Iterator[str]:
    """Starts the cluster or joins it, and gives its URL."""
    cluster = Cluster(data_dir)
    data_dir.mkdir(mode=0o700, parents=True, exist_ok=True)
    cluster.home.mkdir(mode=0o700, exist_ok=True)
    leaving = threading.Event()
    watcher = threading.Thread(target=_watch, args=(cluster, leaving), daemon=True)
    try:
        with cluster.lock("users") as users, _socket_folder(cluster) as folder:
            fcntl.flock(users, fcntl.LOCK_SH)
            _start(cluster, folder)
            watcher.start()
            try:
                yield f"postgresql://risiti@/postgres?host={quote(folder)}&port=5432"
            finally:
                leaving.set()
                watcher.join()
    finally:
        _wait_until_stopped_or_used(cluster)


@contextmanager
def _socket_folder(cluster: Cluster) -> Iterator[str]:
    if len(os.fsencode(cluster.home / _SOCKET)) <= _SOCKET_BYTES:
        yield str(cluster.home)
    elif sys.platform == "linux":
        handle = os.open(cluster.home, os.O_RDONLY)
        try:
            yield f"/proc/{os.getpid()}/fd/{handle}"
        finally:
            os.close(handle)
    else:
        raise SetupError("RISITI_DATA_DIR is too long for a socket. Choose a shorter path.")


def _start(cluster: Cluster, socket_folder: str) -> None:
    deadline = time.monotonic() + _START_SECONDS
    supervisor = None
    while not _is_ready(cluster, socket_folder):
        if time.monotonic() > deadline or (supervisor and supervisor.poll()):
            said = cluster.log.read_text(errors="replace")[-1500:]
            raise SetupError(f"PostgreSQL did not start. The end of {cluster.log}:\n\n{said}")
        if not (supervisor and supervisor.poll() is None) and not cluster.is_held("supervisor"):
            supervisor = _spawn(cluster)
        time.sleep(0.02)


def _spawn(cluster: Cluster) -> subprocess.Popen[bytes]:
    command = [sys.executable, "-P", "-m", "risiti.infra.db.supervisor", str(cluster.data_dir), str(cluster.programs())]
    with open(cluster.log, "ab", opener=lambda path, flags: os.open(path, flags, 0o600)) as log:
        supervisor = subprocess.Popen(command, stdin=subprocess.DEVNULL, stdout=log, stderr=log, start_new_session=True)
    threading.Thread(target=supervisor.wait, daemon=True).start()
    return supervisor


def _is_ready(cluster: Cluster, socket_folder: str) -> bool:
    try:
        status = (cluster.data / "postmaster.pid").read_text().splitlines()[7].strip()
        # The file outlives a crash; only a listening socket proves a living server.
        with socket.socket(socket.AF_UNIX) as probe:
            probe.connect(f"{socket_folder}/{_SOCKET}")
    except (OSError, IndexError):
        return False
    return status == "ready"


def _watch(cluster: Cluster, leaving: threading.Event) -> None:
    """Replaces a supervisor that was killed."""
    while not leaving.wait(1):
        if cluster.data_dir.exists() and not cluster.is_held("supervisor"):
            _spawn(cluster)


def _wait_until_stopped_or_used(cluster: Cluster) -> None:
    """The last user leaves only when the server has stopped, so that its folder is safe to copy or delete."""
    while cluster.is_held("supervisor"):
        with cluster.lock("users") as users:
            # A shared lock has to wait while the supervisor is stopping the server.
            fcntl.flock(users, fcntl.LOCK_SH)
            if not try_lock(users):
                return
        time.sleep(0.02)
