"""The real command. A guard is taken away by a `sitecustomize` module, which each of its processes imports."""

import asyncio
import json
import os
import re
import signal
import sys
import tempfile
from contextlib import asynccontextmanager, suppress
from pathlib import Path

import pytest

from risiti.testing.drill.mix import MIX, PAYOUTS
from tests.support.helpers import eventually, program
from tests.support.processes import environment

pytestmark = pytest.mark.timeout(600)

# A provider's receipt claims no key, so that neither the code nor the schema knows it again.
NO_UNIQUENESS = """
from risiti.books.rules import receipts

claim = receipts._claim_keys
receipts._claim_keys = lambda unit, receipt, money: receipt.route == "staff" and claim(unit, receipt, money)
"""

# A worker sends what it read before it was frozen. Two files put the freeze between the reading and the sending.
NO_FENCING = """
import asyncio
from pathlib import Path
from risiti.features.payouts import payouts
from risiti.testing.drill.faults import Faults
from risiti.features.payouts import send

fenced, prepare, catch = payouts.about_to_send, send.transfer_of, Faults._catch_worker_sending
hold, held = Path(__file__).with_name("hold"), Path(__file__).with_name("held")

async def unfenced(*args):
    await fenced(*args)
    return True

async def prepare_when_let_go(engine, payout):
    while hold.exists() and "till" in (payout.destination or ()) and not payout.sends:
        held.touch()
        await asyncio.sleep(0.02)
    return await prepare(engine, payout)

async def catch_held(faults):
    hold.touch()
    await catch(faults)
    while not held.exists():
        await asyncio.sleep(0.02)
    asyncio.get_running_loop().call_later(0.5, hold.unlink)

payouts.about_to_send, send.transfer_of, Faults._catch_worker_sending = unfenced, prepare_when_let_go, catch_held
"""

# Whatever is in doubt is sent again, even where the provider pays a repeat.
RESENDS = """
from datetime import timedelta
from risiti.features.payouts import send
from risiti.rails.registry import RAILS

RAILS["mpesa"].deduplicates = lambda *_: True
send._RESEND_AFTER = timedelta(0)
"""

# The server does not know the clerk's second click for a repeat. It has a figure of its own, so it can share a run.
NO_KEYS = """
import secrets
from risiti.idempotency import IdempotencyMiddleware

handle = IdempotencyMiddleware.__call__

async def under_a_new_key(self, scope, receive, send):
    if scope.get("path") in ("/v1/receipts", "/v1/adjustments"):
        others = [header for header in scope["headers"] if header[0] != b"idempotency-key"]
        scope["headers"] = [*others, (b"idempotency-key", secrets.token_hex(8).encode())]
    await handle(self, scope, receive, send)

IdempotencyMiddleware.__call__ = under_a_new_key
"""

# No fee is booked, though all the money is. It has a figure of its own too.
NO_FEES = """
from risiti.books.rules import receipts

receipts.learn_fee = lambda *_: None
"""

# A payment fails at its first connection, although that provider surely did nothing.
NO_FAILOVER = """
from risiti.features.payments import failover

failover.lets_it_move = lambda *_, **__: False
"""

# A prompt is held up on its way, and the rail takes that to mean that nothing was done. It arrives after the payment
# has moved on: one that was paid sooner would rightly stay where it is.
MOVES_IN_DOUBT = """
import asyncio
from contextlib import suppress
from risiti.rails.calls import ProviderError, turned_away
from risiti.rails.mpesa import stk

push, on_their_way = stk.push, []

async def push_late(daraja, attempt):
    await asyncio.sleep(0.3)
    with suppress(ProviderError):
        await push(daraja, attempt)

async def push_and_deny_it(daraja, attempt):
    on_their_way.append(asyncio.create_task(push_late(daraja, attempt)))
    raise turned_away("no_answer", None)

stk.push = push_and_deny_it
"""

# Not a guard, but the other figures must be able to rise too: notices are not kept, and money gets no entry.
FORGETS = """
from risiti.books.rules import allocation, decide
decide._store_notice = allocation.place = lambda *_, **__: None
"""


@asynccontextmanager
async def drilling(*options, patch=None, **variables):
    """Afterwards, nothing of the drill may be left."""
    with tempfile.TemporaryDirectory() as scratch, tempfile.TemporaryDirectory() as patches:
        env = environment() | {"TMPDIR": scratch} | variables
        if patch:
            Path(patches, "sitecustomize.py").write_text(patch)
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
    """The command lines of those that have it in their environment."""
    found = []
    for process in Path("/proc").glob("[0-9]*"):
        with suppress(OSError):
            if str(folder).encode() in (process / "environ").read_bytes():
                found.append((process / "cmdline").read_text().split("\0"))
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
    faults = ("lost", "doubled", "sent_twice", "unfulfilled", "forgotten", "misapplied", "unbalanced", "refused")
    assert [result[name] for name in faults] == [0] * 8
    assert result["moved"] > 350 > 60 > result["in_review"] > 0
    details = result["details"]
    assert details["kills"] == {"server": 1, "worker": 1, "PostgreSQL": 1, "Redis": 1}
    assert details["mix"]["prompt with failover"] == 21 > details["harm"]["prompts failed over"] > 0
    assert details["mix"].keys() >= {f"{line} {kind}" for kind, line in MIX} | {f"{line} payout" for line, _ in PAYOUTS}
    assert [count for kind, count in details["mix"].items() if kind.startswith("clerk's")] == [7] * 4
    assert details["mix"].keys() >= {"mpesa settlement", "kopokopo settlement", "monnify settlement", "paystack top-up"}
    assert details["first_heard_by"].keys() >= {"webhook", "listing", "file"}
    assert not (tmp_path / "real").exists()


async def test_each_guard_that_is_taken_away_is_missed(tmp_path):
    """Side by side, since most of a short run is waiting."""
    options = ("--payments", "32", "--kills", "0")
    patches = (NO_UNIQUENESS + MOVES_IN_DOUBT, NO_FENCING + NO_FEES, RESENDS + NO_KEYS + NO_FAILOVER)

    runs = await asyncio.gather(
        *(drill(*options, "--json", patch=patch) for patch in patches),
        drill(*options, patch=FORGETS, PATH=str(tmp_path)),  # Where there is no Redis.
    )

    assert [status for status, _ in runs] == [1, 1, 1, 1], [out for status, out in runs if status != 1]
    no_uniqueness, no_fencing, resends = (json.loads(out) for _, out in runs[:3])
    assert no_uniqueness["doubled"] > 0
    assert "charge to" in json.dumps(no_uniqueness["details"]["findings"]["sent_twice"])
    assert resends["refused"] > 0 == no_fencing["refused"]
    assert no_fencing["sent_twice"] > 0
    assert "the provider account of paystack has" in json.dumps(no_fencing["details"]["findings"]["unbalanced"])
    assert resends["sent_twice"] > 0
    assert resends["misapplied"] > 0 == no_fencing["misapplied"]
    assert "was docked too much" in json.dumps(resends["details"]["findings"]["misapplied"])
    _, text = runs[3]
    assert "redis-server is not installed" in text
    for figure in ("Lost", "Fulfilments missed", "Acknowledged, not stored", "Invariants broken"):
        assert re.search(rf"^{figure} +[1-9]", text, re.MULTILINE), text
    assert "was given too little" in text


async def test_ctrl_c_leaves_nothing_behind():
    async with drilling("--payments", "2000") as (process, scratch):
        await eventually(lambda: any("worker" in command for command in processes_using(scratch)), 120)
        process.send_signal(signal.SIGINT)
        await process.communicate()

    assert process.returncode == 130
