"""Runs one cluster's server, restarts it if it dies, and stops it when its last user has gone."""

import ctypes
import os
import pwd
import shutil
import signal
import subprocess
import sys
import time
from pathlib import Path
from typing import Any

from risiti.infra.db.embedded import Cluster, try_lock

_PR_SET_PDEATHSIG = 1
_FAST_SHUTDOWN = signal.SIGINT
_MAX_FAILED_STARTS = 10  # The backends of a killed server hold its memory for a moment.
_SETTINGS = {
    "listen_addresses": "",
    "port": "5432",
    "unix_socket_permissions": "0700",
    "fsync": "on",
    "synchronous_commit": "on",
    "max_connections": "200",
    "autovacuum_naptime": "10s",  # Plans made for an empty table last until it is first analysed.
    # Both can quote customers' details.
    "log_min_error_statement": "panic",
    "log_error_verbosity": "terse",
    "log_checkpoints": "off",
}


def supervise(cluster: Cluster, programs: Path) -> int:
    # A shell's background job ignores this signal. So would a server that is too young to have set its own handler.
    signal.signal(_FAST_SHUTDOWN, signal.SIG_DFL)
    with cluster.lock("users") as users, cluster.lock("supervisor") as supervising:
        if not try_lock(supervising):
            return 0
        home, as_server = _server_user(cluster)
        if not cluster.data.exists():
            _create(cluster, programs, home, as_server)
        command = [str(programs / "postgres"), "-D", f"{home}/data", "-k", f'"{home}"']
        command += [f"--{name}={value}" for name, value in _SETTINGS.items()]
        failed_starts = 0
        while failed_starts < _MAX_FAILED_STARTS:
            started = time.monotonic()
            server = subprocess.Popen(command, **as_server)
            while server.poll() is None:
                if try_lock(users):
                    server.send_signal(_FAST_SHUTDOWN)
                    server.wait()
                    return 0
                time.sleep(0.05)
            failed_starts = failed_starts + 1 if time.monotonic() - started < 1 else 0
            time.sleep(0.3)
        return 1


def _server_user(cluster: Cluster) -> tuple[str, dict[str, Any]]:
    """The cluster's home as the server names it, and how to run a program as the server."""
    options: dict[str, Any] = {"cwd": "/", "env": {"PATH": os.defpath, "LC_ALL": "C"}}
    if os.geteuid() == 0:  # PostgreSQL refuses to run as root.
        owner = cluster.home.stat().st_uid
        user = pwd.getpwuid(owner) if owner else _unprivileged()
        os.chown(cluster.home, user.pw_uid, user.pw_gid)
        options |= {"user": user.pw_uid, "group": user.pw_gid, "extra_groups": []}
    if sys.platform != "linux":
        return str(cluster.home), options
    # An inherited handle reaches the folder without opening up those above it, and its path is short.
    handle = os.open(cluster.home, os.O_RDONLY)
    return f"/proc/self/fd/{handle}", options | {"pass_fds": [handle], "preexec_fn": _stop_with_parent}


def _unprivileged() -> pwd.struct_passwd:
    try:
        return pwd.getpwnam("postgres")
    except KeyError:
        return pwd.getpwnam("nobody")


def _stop_with_parent() -> None:
    ctypes.CDLL(None).prctl(_PR_SET_PDEATHSIG, _FAST_SHUTDOWN)


def _create(cluster: Cluster, programs: Path, home: str, as_server: dict[str, Any]) -> None:
    # Built aside and renamed, so that an interrupted first start leaves no half-made cluster.
    shutil.rmtree(cluster.home / "new", ignore_errors=True)
    options = ["--username=risiti", "--auth-local=trust", "--auth-host=reject", "--encoding=UTF8"]
    options += ["--locale=C", "--data-checksums", "--no-instructions"]
    subprocess.run([str(programs / "initdb"), "-D", f"{home}/new", *options], check=True, **as_server)
    (cluster.home / "new").rename(cluster.data)


if __name__ == "__main__":
    sys.exit(supervise(Cluster(Path(sys.argv[1])), Path(sys.argv[2])))
