"""Random histories of subscribers, through the API, the jobs and a RADIUS database, against an independent model.

Many customers share one tenant and one clock, which moves only when the test moves it. So the engine and the model must
agree to the cent and to the second. `MODEL_SEEDS=20` runs more seeds.
"""

import asyncio
import os
import random
from collections import Counter
from datetime import UTC, datetime
from zoneinfo import ZoneInfo

import pytest

from risiti.common.clock import Clock
from tests.features.access.isp import Isp
from tests.features.subscriptions.model.history import PLANS, ExactPayer, History, as_seen
from tests.features.subscriptions.model.office import Office
from tests.features.subscriptions.model.paid_time import DAY, MINUTE

SEEDS = range(int(os.environ.get("MODEL_SEEDS", "1")))
CUSTOMERS, EXACT_PAYERS, STEPS, OUTAGE_STEPS = 32, 4, 22, 3
PLAN_NAMED = {plan.name: plan for plan in PLANS}


class StoppedClock(Clock):
    def now(self):
        return datetime(2027, 1, 18, 6, tzinfo=UTC) + self._ahead  # Near a February, which monthly plans must survive.


@pytest.fixture
def more_settings():
    return {"clock": StoppedClock()}


def price_of(line):
    return PLAN_NAMED[line.next_plan or line.plan].price


def is_served(line):
    return line.status in ("active", "grace")


def check_value_is_conserved(history):
    seen = history.account.seen
    assert seen.credit + seen.spent == history.money + seen.imported_value


def check_nobody_is_cut_off_with_the_money(history, before):
    """Credit may wait for another line that is served, or that a payment named. It never lets a line run out."""
    seen = history.account.seen
    covered = [
        index for index, line in enumerate(seen.lines) if line.status == "expired" and price_of(line) <= seen.credit
    ]
    if covered:
        assert any(map(is_served, seen.lines)) or history.has_named_a_line
        assert not (before and any(is_served(before.lines[index]) for index in covered))


def check_paid_time_does_not_turn_idle(history):
    """The model follows the documented rule, and would share a flaw in it. This asks only what is fair.

    Money that goes back may free credit that was waiting for it. Without a wait, there is none to free.
    """
    if history.story[-1].endswith("goes back") and not history.has_had_credit:
        assert history.account.seen.credit <= 0
    history.has_had_credit |= history.account.seen.credit > 0


def check_logins(history, open_logins):
    for index, line in enumerate(history.account.seen.lines):
        assert (history.account.login(index) in open_logins) == is_served(line)


def check_correction(history, slip):
    """Gives whether it had to end like its twin."""
    seen, twin = history.account.seen, as_seen(slip.on_time or history.model)
    if history.must_equal_twin(slip):
        assert seen == twin
        return True
    if not slip.on_time:
        history.is_modelled = False
        if "reverse" not in slip.meanwhile:  # Time that was used after a payer's own money went back is owed.
            assert seen.credit >= min(twin.credit, 0)
    return False


class Town:
    def __init__(self, office, seed):
        self.office, self.clock, self.random = office, office.world.clock, random.Random(seed)
        self.histories = [
            kind(office, f"AB{number:03}", random.Random(f"{seed} {number}"), self.now())
            for number, kind in enumerate([History] * CUSTOMERS + [ExactPayer] * EXACT_PAYERS)
        ]
        self.is_outage, self.checked = False, Counter()

    def now(self):
        return self.clock.now().astimezone(ZoneInfo("Africa/Nairobi"))

    async def live(self):
        for history in self.histories:
            await history.begin()
        await self.check()
        outages = [half + self.random.randrange(1, 4) for half in (0, STEPS // 2)]
        for step in range(STEPS):
            least, most = (DAY, 2 * DAY) if self.is_outage else (10 * MINUTE, self.random.choice((2, 8, 16)) * DAY)
            await self.pass_time(self.random.randrange(least // MINUTE, most // MINUTE) * MINUTE)
            if step in outages:
                await self.lose_network()
            elif step - OUTAGE_STEPS in outages:
                await self.regain_network()
            await asyncio.gather(*(h.step(is_outage=self.is_outage, is_last=step == STEPS - 1) for h in self.histories))
            await self.check()

    async def pass_time(self, length):
        until = self.now() + length
        while self.now() < until:
            self.move_clock(min([until, *self.moments_that_matter()]))
            await self.check(only_time_passed=True)

    def move_clock(self, until):
        self.clock.advance(until - self.now())
        for history in self.histories:
            history.pass_time(self.now())

    def moments_that_matter(self):
        """The ends at which credit may buy. If the clock jumped over one, Risiti would seem to have been down."""
        for seen in (history.account.seen for history in self.histories):
            if any(price_of(line) <= seen.credit for line in seen.lines if line.status != "cancelled"):
                ends = ((line.end, line.end + PLAN_NAMED[line.plan].grace) for line in seen.lines if is_served(line))
                yield from (at for both in ends for at in both if at > self.now())

    async def lose_network(self):
        await self.office.set_network(is_up=False)
        self.is_outage = True
        for history in self.histories:
            history.tell("the network fails")
            history.model.network_fails()

    async def regain_network(self):
        await self.office.set_network(is_up=True)
        self.is_outage = False
        self.move_clock(self.now() + 10 * MINUTE)  # Every write that failed is due again by then.
        for history in self.histories:
            history.tell("the network is back")
            history.model.network_returns()
        await self.check()
        await self.pass_time(MINUTE)

    async def check(self, *, only_time_passed=False):
        befores = [history.account.seen if only_time_passed else None for history in self.histories]
        await self.office.look()
        open_logins = None if self.is_outage else await self.office.open_logins()
        for history, before in zip(self.histories, befores, strict=True):
            try:
                self.check_one(history, before, open_logins)
            except AssertionError as error:
                error.add_note("\n".join([*history.story, f"{self.now():%d %b %H:%M} {history.account.seen}"]))
                raise

    def check_one(self, history, before, open_logins):
        check_value_is_conserved(history)
        check_nobody_is_cut_off_with_the_money(history, before)
        check_paid_time_does_not_turn_idle(history)
        if open_logins is not None:
            check_logins(history, open_logins)
        slip, history.corrected = history.corrected, None
        if slip and history.is_modelled and check_correction(history, slip):
            self.checked["twins"] += 1
        if history.is_modelled and (not history.slip or history.slip.on_time):
            assert history.account.seen == as_seen(history.model)
            self.checked["states"] += 1


@pytest.mark.parametrize("seed", SEEDS)
async def test_random_histories_keep_their_value_and_end_as_if_no_clerk_had_slipped(merchant, cluster, seed):
    office = Office(await Isp.open(merchant, cluster), PLANS)
    await office.open()
    town = Town(office, seed)

    await town.live()

    assert town.checked["twins"] >= 5 and town.checked["states"] >= 250, "the histories have become too tame"
    assert await merchant.all("jobs", status="dead") == []
