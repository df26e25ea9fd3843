"""The real command. A guard is taken away by a `sitecustomize` module, which each of its processes imports."""

import asyncio
import json
import os
import signal
import sys
import tempfile
from contextlib import asynccontextmanager, suppress
from pathlib import Path

import pytest

from risiti.drill.traffic import MIX
from tests.support.helpers import eventually, program
from tests.support.processes import environment

pytestmark = pytest.mark.timeout(600)

# A receipt claims no key, so that neither the code nor the schema knows it again.
NO_UNIQUENESS = """
from risiti.books import receipting
receipting._claim_keys = lambda *_: None
"""

# A worker sends what it read before it was frozen. The pause makes sure that the freeze falls after the reading.
NO_FENCING = """
import asyncio
from risiti.books import payouts
from risiti.payouts import send

fenced, read = payouts.about_to_send, send._transfer

async def unfenced(*args):
    await fenced(*args)
    return True

async def slowly(*args):
    await asyncio.sleep(1)
    return await read(*args)

payouts.about_to_send, send._transfer = unfenced, slowly
"""

# Whatever is in doubt is sent again, even where the provider pays a repeat.
RESENDS = """
from datetime import timedelta
from risiti.payouts import send
from risiti.rails.registry import RAILS

RAILS["mpesa"].deduplicates = lambda *_: True
send._RESEND_AFTER = timedelta(0)
"""


@asynccontextmanager
async def drilling(*options, patch=None, **variables):
    """Afterwards, nothing of the drill may be left."""
    with tempfile.TemporaryDirectory() as scratch, tempfile.TemporaryDirectory() as patches:
        env = environment() | {"TMPDIR": scratch} | variables
        if patch:
            in_workers_and_servers = f"import sys\nif {{'serve', 'worker'}} & set(sys.orig_argv):\n    exec({patch!r})"
            Path(patches, "sitecustomize.py").write_text(in_workers_and_servers)
            env["PYTHONPATH"] += os.pathsep + patches
        pipe = asyncio.subprocess.PIPE
        command = (sys.executable, "-m", "risiti", "drill", *options)
        process = await asyncio.create_subprocess_exec(*command, env=env, stdout=pipe, stderr=pipe)
        try:
            yield process, Path(scratch)
        finally:
            if process.returncode is None:
                process.terminate()
                await process.communicate()
        assert list(Path(scratch).iterdir()) == []
        await eventually(lambda: not processes_using(scratch))


def processes_using(folder):
    found = []
    for command in Path("/proc").glob("[0-9]*/cmdline"):
        with suppress(OSError):
            if str(folder).encode() in command.read_bytes():
                found.append(command.parent.name)
    return found


async def drill(*options, **more):
    async with drilling(*options, **more) as (process, _):
        out, err = await process.communicate()
    assert out, err.decode()
    return process.returncode, out.decode()


async def test_a_short_run_loses_nothing_and_ignores_the_environment(tmp_path):
    program("redis-server", "redis-server")
    real = {"RISITI_DATA_DIR": str(tmp_path / "real"), "RISITI_DATABASE_URL": "not a URL", "RISITI_DATABASE_POOL": "0"}

    status, out = await drill("--payments", "400", "--json", **real)

    result = json.loads(out)
    assert status == 0, out
    assert [result[name] for name in ("payments", "kills")] == [400, 4]
    assert [result[name] for name in ("lost", "doubled", "sent_twice", "unfulfilled", "forgotten")] == [0] * 5
    assert result["moved"] > 350 > 60 > result["in_review"] > 0
    details = result["details"]
    assert details["kills"] == {"server": 1, "worker": 1, "PostgreSQL": 1, "Redis": 1}
    assert details["mix"].keys() >= {f"{line} {kind}" for kind, line in MIX}
    assert details["first_heard_by"].keys() >= {"webhook", "listing", "file"}
    assert not (tmp_path / "real").exists()


async def test_each_guard_that_is_taken_away_is_missed():
    """Side by side, since most of a short run is waiting."""
    options = ("--payments", "32", "--kills", "0", "--json")
    patches = (NO_UNIQUENESS, NO_FENCING, RESENDS)

    runs = await asyncio.gather(*(drill(*options, patch=patch) for patch in patches))

    assert [status for status, _ in runs] == [1, 1, 1], runs
    no_uniqueness, no_fencing, resends = (json.loads(out) for _, out in runs)
    assert no_uniqueness["doubled"] > 0
    assert no_fencing["sent_twice"] > 0
    assert resends["sent_twice"] > 0


async def test_ctrl_c_leaves_nothing_behind():
    async with drilling("--payments", "2000") as (process, scratch):
        await eventually(lambda: any(scratch.glob("*/bytecode/**/risiti/api/app*")), 120)  # A server is starting.
        process.send_signal(signal.SIGINT)
        await process.communicate()

    assert process.returncode == 130
