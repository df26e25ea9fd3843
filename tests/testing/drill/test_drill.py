"""The real command. It must pass the engine as it is, and fail it in each way that `breakages.py` breaks it."""

import asyncio
import json
import re
import signal
import sys

import pytest

from risiti.testing.drill.bills import Bills
from risiti.testing.drill.clerk import Clerk
from risiti.testing.drill.clock_jump import ClockJump
from risiti.testing.drill.disputes import Disputes
from risiti.testing.drill.failover import Failover
from risiti.testing.drill.fence import Fence
from risiti.testing.drill.isp import Isp
from risiti.testing.drill.logins import Logins
from risiti.testing.drill.messages import Messages
from risiti.testing.drill.mix import MIX, PAYOUTS
from risiti.testing.drill.restore import Restore
from risiti.testing.drill.reversals import Reversals
from risiti.testing.drill.silence import Silence
from risiti.testing.sandbox.sms.gateway import SmsPlan
from tests.support.helpers import eventually, program
from tests.support.processes import environment
from tests.testing.drill import breakages, isp_breakages
from tests.testing.drill.running import drill, processes_using, scratch_folder

pytestmark = pytest.mark.timeout(600)

SHORT = ("--payments", "32", "--kills", "0")

# The parts of each run, and what each of its breakages must show: a figure, and the words of one of its examples.
RUNS = [
    (
        (Fence, Silence),
        {
            breakages.no_account_matching: ("needless_reviews", "is in suspense, and its reports lead to customer"),
            breakages.no_payout_is_sent: ("payouts_wrong", "was never sent, and is processing"),
            breakages.a_stale_worker_ends_its_jobs: ("unfenced", "ended webhook.deliver"),
            breakages.a_stale_worker_commits: ("unfenced", "renewed the subscriber"),
            breakages.no_lease_is_required: ("unfenced", "sent the text"),
            breakages.deposits_leak_between_tenants: ("misdirected", "'s books"),
            breakages.no_prompt_reaches_tuma: ("refused", "never reached its provider"),
            breakages.a_job_crashes: ("crashed", "ZeroDivisionError"),
            breakages.no_fees: ("unbalanced", "provider account of paystack"),
        },
    ),
    (
        (Failover, Clerk, Silence),
        {
            breakages.no_receipt_keys: ("doubled", "mpesa in"),
            breakages.failover_in_doubt: ("sent_twice", "charge to"),
            breakages.a_frozen_worker_still_sends: ("sent_twice", "mpesa payout to"),
            breakages.the_wrong_customer_is_credited: ("misdirected", "went to customer"),
            breakages.monnifys_payouts_fail: ("payouts_wrong", "was never sent, and is failed"),
            breakages.pawapay_is_never_asked: ("payouts_wrong", "is paid at its provider, and processing"),
            breakages.no_idempotency_keys: ("misapplied", "was docked too much"),
        },
    ),
    (
        (Restore, Isp, Messages, Bills, Disputes, Reversals, Logins, ClockJump),
        {
            isp_breakages.time_is_kept_when_its_money_goes_back: ("reversals_wrong", "a credit of KES -1,000"),
            isp_breakages.no_login_is_shut: ("logins_wrong", "is let in, and has not paid"),
            isp_breakages.texts_give_a_wrong_sum: ("messages_wrong", "was told a wrong sum"),
            isp_breakages.bills_are_acknowledged_twice: ("bills_wrong", "was acknowledged 2 times"),
            isp_breakages.no_dispute_is_won: ("disputes_wrong", "no open dispute accounts for the review"),
            isp_breakages.a_wrong_clock_leaves_its_gaps: ("misdated", "a false gap in the pulls"),
            isp_breakages.a_restore_holds_nothing: ("restore_failed", "was not held"),
        },
    ),
]


def the_sms_gateway_is_down_in_the_last_round():
    """No breakage: the drill must bring it back before it skips the texts' back-offs."""
    next_round = Messages.next_round

    def last_is_an_outage(part):
        work = next_round(part)
        if part._rounds == part.drill.rounds:
            part._gateway.plan = SmsPlan(request="outage")
        return work

    Messages.next_round = last_is_an_outage


async def test_a_short_run_finds_nothing_wrong_and_ignores_the_environment(tmp_path):
    program("redis-server", "redis-server")
    real = {"RISITI_DATA_DIR": str(tmp_path / "real"), "RISITI_DATABASE_URL": "not a URL", "RISITI_DATABASE_POOL": "0"}
    unlucky = [the_sms_gateway_is_down_in_the_last_round]

    status, out = await drill("--payments", "240", "--json", breakages=unlucky, keep_in=tmp_path, **real)

    result = json.loads(out)
    assert status == 0, out
    assert [result[name] for name in ("passed", "payments", "kills", "needless_reviews")] == [True, 240, 4, 0]
    assert result["moved"] > 240 > 20 > result["in_review"] > 0
    details = result["details"]
    assert details["kills"] == {"server": 1, "worker": 1, "PostgreSQL": 1, "Redis": 1}
    assert details["mix"]["prompt with failover"] == 15 > details["harm"]["prompts failed over"] > 0
    assert details["mix"].keys() >= {f"{line} {kind}" for kind, line in MIX} | {f"{line} payout" for line, _ in PAYOUTS}
    assert sum(kind.startswith("clerk's") for kind in details["mix"]) == 4
    assert details["mix"].keys() >= {"mpesa settlement", "kopokopo settlement", "monnify settlement", "paystack top-up"}
    assert details["first_heard_by"].keys() >= {"webhook", "listing", "file"}
    assert [details["harm"][name] for name in ("clock jumps", "restores")] == [1, 1]
    assert details["mix"].keys() >= {"bill", "dispute won after it was lost", "mpesa portal reversal", "ISP's text"}
    assert details["mix"]["ISP's session"] > details["mix"]["ISP's subscriber disconnected"] > 0
    assert result["lost_with_restore"] > result["decided_after_restore"] > 0
    assert not (tmp_path / "real").exists()


async def test_each_breakage_fails_the_drill_by_a_figure_of_its_own(tmp_path):
    """Side by side, since most of a short run is waiting."""
    others = (breakages.nothing_is_kept, breakages.payouts_in_doubt_are_resent, breakages.no_failover)

    (status, text), *runs = await asyncio.gather(
        drill(*SHORT, breakages=others, parts=[Failover], PATH=str(tmp_path)),  # Where there is no Redis.
        *(drill(*SHORT, "--json", breakages=shown, parts=parts) for parts, shown in RUNS),
    )

    assert [status, *(status for status, _ in runs)] == [1] * (1 + len(RUNS))
    for (_, shown), (_, out) in zip(RUNS, runs, strict=True):
        result = json.loads(out)
        for breakage, (figure, words) in shown.items():
            examples = result["details"]["findings"][figure]["examples"]
            assert result[figure] > 0, breakage.__name__
            assert any(words in each for each in examples), (breakage.__name__, examples)
    assert "redis-server is not installed" in text
    for figure in ("Lost", "Sent twice", "Payments that", "Fulfilments", "Acknowledged", "Invariants broken"):
        assert re.search(rf"^{figure}\D* +[1-9]", text, re.MULTILINE), text
    assert "despite failover" in text


async def test_ctrl_c_leaves_nothing_behind():
    """With processes that are started as they are outside the tests."""
    async with scratch_folder() as scratch:
        env, pipe = environment() | {"TMPDIR": str(scratch)}, asyncio.subprocess.PIPE
        process = await asyncio.create_subprocess_exec(sys.executable, "-m", "risiti", "drill", env=env, stderr=pipe)
        try:
            await eventually(lambda: any("worker" in command for command in processes_using(scratch)), 120)
        finally:
            process.send_signal(signal.SIGINT)
            await process.communicate()

    assert process.returncode == 130
