import argparse
import os
import shutil
import signal
import subprocess
import sys
import tempfile
from pathlib import Path

import uvloop

from benchmarks import failover
from benchmarks.failover import trial
from benchmarks.failover.cluster import kill_namespace

_STOPS = (signal.SIGINT, signal.SIGTERM, signal.SIGHUP)
_NEEDS = ("patroni", "etcd", "ip", "unshare", "setpriv", "openssl", "/usr/lib/postgresql/15/bin/postgres")
_PACKAGES = "postgresql-15 patroni python3-etcd etcd-server iproute2 openssl"
# The kernel ends every process of these namespaces with the first, and their interfaces and mounts with the last.
_APART = ("setpriv", "--pdeathsig=KILL", "unshare", "--net", "--pid", "--mount-proc", "--kill-child")

parser = argparse.ArgumentParser("python -m benchmarks.failover", description=failover.__doc__)
parser.add_argument("faults", nargs="*", metavar="fault", help=f"any of {', '.join(trial.FAULTS)} (default: all)")
parser.add_argument("--asynchronous", action="store_true", help="replicate asynchronously, to see the trial fail")
parser.add_argument("--logs", type=Path, help="copy every process's log to this folder")
parser.add_argument("--inside", type=Path, help=argparse.SUPPRESS)
options = parser.parse_args()
if unknown := set(options.faults) - set(trial.FAULTS):
    parser.error(f"there is no fault {unknown.pop()}")

if options.inside:
    if os.getpid() != 1:
        parser.error("--inside is only for the trial's own namespaces")
    passed = uvloop.run(trial.run(options.inside, options.faults or list(trial.FAULTS), options.asynchronous))
    sys.exit(0 if passed else 1)

if os.geteuid() != 0:
    parser.error("it makes namespaces, so it needs root")
if missing := [name for name in _NEEDS if not shutil.which(name)]:
    parser.error(f"{missing[0]} is missing. Run: scripts/install-packages {_PACKAGES}")

with tempfile.TemporaryDirectory(prefix="risiti-failover-") as folder:
    (logs := Path(folder, "logs")).mkdir()
    command = (*_APART, sys.executable, "-m", "benchmarks.failover", *sys.argv[1:], "--inside", folder)
    with subprocess.Popen(command, start_new_session=True) as unshare:
        for each in _STOPS:
            signal.signal(each, lambda *_: kill_namespace(unshare.pid))
        unshare.wait()
        for each in _STOPS:
            signal.signal(each, signal.SIG_IGN)
    if options.logs:
        shutil.copytree(logs, options.logs, dirs_exist_ok=True)
sys.exit(1 if unshare.returncode else 0)
