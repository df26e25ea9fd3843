"""A clock that runs ahead for a while, and comes back."""

import asyncio
from contextlib import asynccontextmanager
from datetime import timedelta
from types import SimpleNamespace

import asyncpg
import pytest

from risiti.app import watching_the_clock, working
from risiti.common import ids
from risiti.common.clock import Clock
from risiti.features.messages import channels
from risiti.features.operations import pruning
from risiti.features.reconciliation import pulls
from risiti.features.subscriptions import durations
from risiti.features.subscriptions.following import follow_event
from risiti.features.subscriptions.invariants import INVARIANTS
from risiti.outbox import Later, leaps, leases
from risiti.tenants import throttle
from tests.features.access.isp import Isp as RadiusIsp
from tests.features.subscriptions.isp import DAY, NAIROBI, Isp, end_of
from tests.support.console import signed_in
from tests.support.helpers import eventually
from tests.support.money_out import assert_books_agree, pay_out, wait_out
from tests.support.reports import figures, sheet

LEAP = timedelta(days=40)
REASON = {"reason": "A slip"}


async def has_seen_the_time(world):
    latest = await world.db.fetchval("SELECT latest FROM clock")
    return latest and abs(latest - world.clock.now()) < timedelta(seconds=30)


async def leap(world, by):
    await eventually(lambda: has_seen_the_time(world))
    await world.until_idle()
    world.clock.advance(by)
    await eventually(lambda: has_seen_the_time(world))
    await world.until_idle()


@asynccontextmanager
async def clock_ahead(world, by=LEAP):
    await leap(world, by)
    yield
    await leap(world, -by)


@pytest.fixture
async def isp(world, merchant, mpesa):
    yield Isp(world, merchant, mpesa)
    assert [invariant for invariant, query in INVARIANTS.items() if await world.db.fetch(query)] == []


@pytest.fixture
async def sms(world, merchant):
    gateway = world.sandbox.sms["africastalking"]
    await merchant.post("/v1/channels", gateway.channel())
    return gateway


async def texted_subscriber(isp, days_left):
    subscription = await isp.subscriber(await isp.plan(period="P1M", reminders=["P3D"]), days_left=days_left)
    await isp.merchant.patch(f"/v1/customers/{subscription['customer']}", {"phone": "0711000102"})
    return subscription


async def test_paid_up_logins_work_again_and_still_end_on_their_day(world, merchant, cluster):
    isp = await RadiusIsp.open(merchant, cluster)
    paid_up, lapsed = await isp.subscriber("paid", days_left=20), await isp.subscriber("lapsed", days_left=-1)

    async def shut_out():
        return [row["username"] for row in await isp.tables.pool.fetch(query)]

    query = "SELECT username FROM radcheck WHERE value = '946684800' ORDER BY username"
    async with clock_ahead(world):
        assert await shut_out() == ["lapsed", "paid"]

    assert await shut_out() == ["lapsed"]
    after = [await merchant.fresh("subscriptions", each) for each in (paid_up, lapsed)]
    assert [(each["status"], each["paid_until"]) for each in after] == [
        ("active", paid_up["paid_until"]),
        ("expired", lapsed["paid_until"]),
    ]
    await world.advance(days=20, minutes=1)
    assert await shut_out() == ["lapsed", "paid"]


async def test_cut_offs_that_a_false_wave_paused_go_on_and_those_paused_by_hand_do_not(world, merchant, isp):
    plan = await isp.plan()
    for number in range(22):
        await isp.subscriber(plan, f"C{number}", days_left=5 + number, login=f"c{number}")
    await isp.confirm_cutoffs()

    async with clock_ahead(world):
        assert (await merchant.get("/v1/subscriptions/cutoffs"))["state"] == "paused"
    assert (await merchant.get("/v1/subscriptions/cutoffs"))["state"] == "on"
    assert len(await merchant.all("subscriptions", status="active")) == 22

    await merchant.post("/v1/subscriptions/cutoffs/pause", {})
    async with clock_ahead(world):
        pass
    assert (await merchant.get("/v1/subscriptions/cutoffs"))["state"] == "paused"


@pytest.mark.parametrize(("days_left", "minutes"), [(20, 0), (-5, 0), (-5, 11), (50, 0)])
async def test_money_paid_meanwhile_buys_what_it_would_have(world, isp, sms, days_left, minutes):
    """The payment seems 40 days old, so its receipt goes out only if the leap lasts ten minutes."""
    subscription = await texted_subscriber(isp, days_left)

    async with clock_ahead(world):
        await isp.pay(2300)
        await world.advance(minutes=minutes)

    start = max(end_of(subscription), world.clock.now())
    await world.advance(seconds=6)
    expected, _ = durations.after(start, "P2M", NAIROBI)
    assert abs(await isp.end(subscription) - expected) < timedelta(minutes=1)
    assert await isp.credit(subscription) == 300
    assert f"paid up to {(await isp.end(subscription)).astimezone(NAIROBI):%-d %b %Y}" in sms.sent[-1].text


async def test_money_that_seemed_too_old_to_text_about_gets_its_receipt(world, isp, sms):
    await texted_subscriber(isp, 50)

    async with clock_ahead(world):
        code = await isp.pay(400)
        assert sms.sent == []

    assert [f"KES 400 ({code})" in each.text for each in sms.sent] == [True]


async def test_a_bill_that_is_sent_and_paid_meanwhile_is_acknowledged(world, merchant):
    connection = await merchant.connect("mpesa", credentials={"shortcode": "600100"})
    contact = {"email": "billing@example.com", "phone": "0700000009"}
    await merchant.post(f"/v1/connections/{connection.id}/bill-manager", contact)
    await merchant.order("INV1", 150_000)
    bill = {"order": "INV1", "title": "Water", "due_date": "2026-03-20", "name": "A1", "phone": "0700000001"}
    connection.simulator.clock = Clock()  # Safaricom's stays right.
    connection.simulator.clock.advance(world.clock.now() - connection.simulator.clock.now())

    async with clock_ahead(world):
        await merchant.post("/v1/bills", bill | {"connection": connection.id})
        await world.until_idle()
        moved = await connection.simulator.deposit("600100", 150_000, "INV1")
        await world.until_idle()

    acknowledgements = connection.simulator.bills.billers["600100"].acknowledgements
    assert [each["transactionId"] for each in acknowledgements] == [moved.number]
    assert await merchant.all("jobs", status="dead") == []


async def test_periods_bought_before_keep_their_price(world, merchant, isp):
    subscription = await isp.subscriber(days_left=2)
    await isp.pay(1000)
    await merchant.patch(f"/v1/plans/{subscription['plan']}", {"amount_minor": 150_000})

    async with clock_ahead(world):
        await isp.pay(1500)

    assert (await isp.end(subscription), await isp.credit(subscription)) == (end_of(subscription) + 60 * DAY, 0)


async def test_money_taken_back_meanwhile_takes_its_time_and_leaves_no_debt(world, merchant, isp):
    subscription = await isp.subscriber(days_left=2)
    code = await isp.pay(1000)

    async with clock_ahead(world):
        await isp.reverse(code, 1000)

    assert (await isp.end(subscription), await isp.credit(subscription)) == (end_of(subscription), 0)
    assert await merchant.open_reviews() == []


async def test_money_taken_back_by_a_job_that_outlasted_the_leap_takes_its_time_too(world, merchant, isp):
    subscription = await isp.subscriber(days_left=2)
    code = await isp.pay(1000)

    async with clock_ahead(world):
        await isp.reverse(code, 1000)
        await world.db.execute("UPDATE jobs SET finished_at = finished_at - $1::interval WHERE status = 'done'", LEAP)

    assert (await isp.end(subscription), await isp.credit(subscription)) == (end_of(subscription), 0)
    assert await merchant.open_reviews() == []


async def test_a_receipts_job_that_runs_again_leaves_its_correction_to_that_ones_own_job(world, merchant, isp):
    subscription = await isp.subscriber()
    receipt = await merchant.post("/v1/receipts", {"customer": "AB102", "currency": "KES", "amount_minor": 370_000})
    await world.until_idle()
    recorded = await world.db.fetchval("SELECT id FROM events WHERE type = 'receipt.recorded'")
    await world.db.execute("DELETE FROM listeners")

    await merchant.post(f"/v1/receipts/{receipt['id']}/correct", {"amount_minor": 250_000, **REASON})
    corrected = await world.db.fetchval("SELECT id FROM events WHERE type = 'receipt.assigned'")
    for event_id in (recorded, corrected):
        async with world.db.transaction() as tx:
            await follow_event(tx, world.engine.books, merchant.tenant.id, event_id)

    assert await isp.credit(subscription) == 500


@pytest.mark.parametrize(
    ("days_left", "gateway", "meanwhile"),
    [(20, "answers", ["ended on", "was wrong"]), (20, "outage", []), (41, "answers", ["ends on"])],
)
async def test_a_wrong_message_is_corrected_or_withdrawn_and_the_true_ones_still_come(
    world, isp, sms, days_left, gateway, meanwhile
):
    await world.advance_to(10)
    await texted_subscriber(isp, days_left)

    sms.plan.request = gateway
    async with clock_ahead(world):
        pass
    sms.plan.request = "answers"
    for days in (1, days_left - 3, 3):
        await world.advance(days=days)

    said = [words for text in sms.sent for words in ("ended on", "was wrong", "ends on") if words in text.text]
    assert said == [*meanwhile, "ends on", "ended on"]


def last_words(sms):
    return [words for text in sms.sent for words in ("ended on", "was wrong", "now paid up") if words in text.text]


async def test_an_update_that_says_the_time_has_ended_is_corrected_like_an_expiry_notice(world, merchant, isp, sms):
    """The notice itself never leaves, and a change in the sum due brings the same words."""
    await world.advance_to(10)
    await texted_subscriber(isp, 20)
    sms.plan.request = "outage"

    async with clock_ahead(world):
        sms.plan.request = "answers"
        await merchant.post("/v1/adjustments", {"customer": "AB102", "currency": "KES", "amount_minor": 400} | REASON)

    assert last_words(sms) == ["ended on", "was wrong"]


@pytest.mark.parametrize("result", ["unknown", "started"])
async def test_a_wrong_message_that_may_have_left_is_corrected_though_it_is_withdrawn(world, isp, sms, result):
    """Its reply was lost or its worker died, and it waits for another channel."""
    await texted_subscriber(isp, 20)
    sms.plan.request = "outage"

    async with clock_ahead(world):
        await world.db.execute(
            "UPDATE messages SET history = jsonb_set(history, '{0,result}', to_jsonb($1::text))", result
        )
        sms.plan.request = "answers"
        await world.db.execute("UPDATE jobs SET run_at = run_at + interval '1 h' WHERE kind = 'message.send'")

    assert last_words(sms) == ["was wrong"]


async def test_a_correction_does_not_overtake_the_wrong_message(world, isp, sms, monkeypatch):
    await texted_subscriber(isp, 20)
    await eventually(lambda: has_seen_the_time(world))
    on_its_way, may_arrive, send = asyncio.Event(), asyncio.Event(), channels.send

    async def slowly(engine, tenant, channel, letter):
        if "ended on" in letter.text:
            on_its_way.set()
            await may_arrive.wait()
        return await send(engine, tenant, channel, letter)

    monkeypatch.setattr(channels, "send", slowly)
    monkeypatch.setattr(leases, "expired", lambda *_: asyncio.sleep(0, []))
    world.clock.advance(LEAP)
    await on_its_way.wait()
    world.clock.advance(-LEAP)
    tried = (
        "SELECT true FROM jobs WHERE kind = 'message.send' AND lane <> 'expiry' AND attempt > 0 AND status <> 'running'"
    )
    await eventually(lambda: world.db.fetchval(tried))
    may_arrive.set()

    await eventually(lambda: len(sms.sent) == 2)
    assert last_words(sms) == ["ended on", "was wrong"]


async def test_a_correction_is_the_last_word_though_the_wrong_message_has_a_later_id(world, isp, sms):
    subscription = await texted_subscriber(isp, 20)
    async with clock_ahead(world):
        await world.db.execute("UPDATE messages SET id = 'msg_f' || substr(id, 6)")

    await isp.change(subscription, login="ab102")
    await world.until_idle()

    assert last_words(sms) == ["ended on", "was wrong"]


async def wrong_amount(merchant, cash):
    receipt = await merchant.post("/v1/receipts", cash | {"amount_minor": 370_000})
    yield
    await merchant.post(f"/v1/receipts/{receipt['id']}/correct", {"amount_minor": 250_000, **REASON})


async def wrong_customer(merchant, cash):
    await merchant.post("/v1/receipts", cash | {"amount_minor": 250_000})
    receipt = await merchant.post("/v1/receipts", cash | {"amount_minor": 170_000})
    yield
    await merchant.post(f"/v1/receipts/{receipt['id']}/assign", {"customer": "OTHER", **REASON})


async def wrong_adjustment(merchant, cash):
    await merchant.post("/v1/adjustments", cash | REASON | {"amount_minor": 370_000})
    yield
    await merchant.post("/v1/adjustments", cash | REASON | {"amount_minor": -120_000})


async def wrong_reversal(merchant, cash):
    receipt = await merchant.post("/v1/receipts", cash | {"amount_minor": 250_000})
    await merchant.world.until_idle()
    reversal = await merchant.post(f"/v1/receipts/{receipt['id']}/reverse", REASON)
    yield
    await merchant.post(f"/v1/receipts/{reversal['id']}/void", REASON)


async def test_a_clerks_correction_leaves_whole_periods_whichever_step_met_the_wrong_clock(world, merchant, isp):
    """Each account is rightly left with 2,500, which is two periods and 500."""
    plan, cases = await isp.plan(), {}
    await merchant.customer("OTHER")
    for mistake in (wrong_amount, wrong_customer, wrong_adjustment, wrong_reversal):
        for when in (("before", "during"), ("during", "during"), ("during", "after"), ("before", "after")):
            subscription = await isp.subscriber(plan, account := f"C{len(cases)}")
            cash = {"customer": account, "currency": "KES"}
            cases[mistake.__name__, when] = subscription, mistake(merchant, cash)

    async def take_steps(now):
        for step in (0, 1):
            for (_, when), (_, steps) in cases.items():
                if when[step] == now:
                    await anext(steps, None)
            await world.until_idle()

    await take_steps("before")
    async with clock_ahead(world):
        await take_steps("during")
    await take_steps("after")

    now, left = world.clock.now(), {}
    for case, (subscription, _) in cases.items():
        left[case] = round((await isp.end(subscription) - now) / DAY, 2), await isp.credit(subscription)
    assert left == dict.fromkeys(cases, (60, 500))
    assert await merchant.open_reviews() == []


@pytest.mark.parametrize("provider", ["mpesa", "paystack"])
async def test_pulls_go_on_from_where_they_were(world, merchant, provider):
    connection = await merchant.connect(provider, webhooks=False)
    await world.advance(hours=1, minutes=1)
    await world.advance(minutes=30)
    connection.simulator.plan.drop = 1

    async with clock_ahead(world, LEAP if provider == "mpesa" else 3 * DAY):
        await wait_out(world, rounds=3, seconds=3)
    await connection.simulator.deposit(connection.account, 100_000, "AB102")
    await world.advance(hours=1, minutes=1)

    assert len(await merchant.all("receipts")) == 1
    assert [review["kind"] for review in await merchant.open_reviews() if "gap" in review["kind"]] == []


async def test_pulls_that_only_seemed_to_have_stalled_leave_no_review(world, merchant, paystack):
    await world.advance(minutes=1)
    paystack.simulator.plan.request = "outage"

    async with clock_ahead(world):
        assert [review["kind"] for review in await merchant.open_reviews()] == ["reconciliation_gap"]

    assert await merchant.open_reviews() == []


@pytest.mark.parametrize("provider_is", ["answer", "outage"])
@pytest.mark.settings(worker=False)
async def test_a_pull_that_outlasts_the_repair_leaves_nothing_of_the_wrong_time(
    world, merchant, paystack, monkeypatch, provider_is
):
    paystack.simulator.plan.request, listing = provider_is, pulls.zones.resolved

    def as_the_clock_comes_back(*args):
        world.clock.advance(-LEAP)
        return listing(*args)

    monkeypatch.setattr(pulls.zones, "resolved", as_the_clock_comes_back)
    world.clock.advance(LEAP)
    with pytest.raises(Later) as later:
        await pulls.hourly(world.engine, SimpleNamespace(tenant_id=merchant.tenant.id, lane=paystack.id, failures=0))

    assert later.value.at <= world.clock.now()
    assert not await world.db.fetch("SELECT FROM pull_cursors WHERE pulled_until > $1", world.clock.now())
    assert await merchant.open_reviews() == []


async def test_a_false_gap_is_closed_though_its_pull_ended_after_the_clock_came_back(world, merchant):
    await merchant.connect("mpesa", webhooks=False)
    await world.advance(hours=1, minutes=1)

    async with clock_ahead(world):
        await wait_out(world, rounds=3, seconds=3)
        assert [review["kind"] for review in await merchant.open_reviews()] == ["reconciliation_gap"]
        await world.db.execute("UPDATE reviews SET created_at = $1", world.clock.now() - LEAP + timedelta(seconds=30))

    assert await merchant.open_reviews() == []


@pytest.mark.parametrize("provider", ["mpesa", "paystack"])
async def test_a_payment_abandoned_meanwhile_is_still_found_paid(world, merchant, provider):
    connection = await merchant.connect(provider)
    connection.simulator.plan.drop = 1
    payment = await connection.pay(order="A-1")
    await world.db.execute("DELETE FROM jobs WHERE kind = 'connection.pull'")

    async with clock_ahead(world):
        await wait_out(world, rounds=2, seconds=4)
    connection.simulator.approve(connection.charges[-1])
    await wait_out(world, rounds=6, seconds=60)

    assert (await merchant.fresh("payments", payment))["status"] == "completed"
    await assert_books_agree(connection)


@pytest.mark.settings(worker=False)
async def test_a_payout_that_was_waiting_its_turn_is_sent_once_and_not_given_up(world, merchant, paystack):
    async with working(world.engine):
        await eventually(lambda: has_seen_the_time(world))
    payout = await pay_out(paystack)
    world.clock.advance(LEAP)

    async with working(world.engine) as world.worker:
        await leap(world, -LEAP)
        await merchant.becomes("payouts", payout, "completed")

    assert [moved.amount_minor for moved in paystack.money] == [300_000]


async def test_no_wait_outlasts_the_leap_and_no_permission_does(world, merchant, mpesa):
    connection = await world.engine.connections.by_id(mpesa.id)
    rule = throttle.Rule("test", 1, timedelta(minutes=5)).of("someone")
    await world.db.execute("DELETE FROM jobs WHERE kind = 'connection.pull'")

    async with clock_ahead(world):
        key, visitor = await merchant.post("/v1/keys", {}), await signed_in(merchant)
        await merchant.post(f"/v1/keys/{key['id']}/revoke")
        await throttle.take(world.db, world.clock.now(), rule)
        await world.engine.breakers.take_turn(connection)
        mpesa.simulator.plan.request = "outage"
        while (await mpesa.view())["breaker"] != "open":
            await merchant.request("POST", "/v1/payments", mpesa.form())
        mpesa.simulator.plan.request = "answer"
        await world.db.execute("UPDATE provider_tokens SET fetching_until = $1", world.clock.now())

    revoked = await merchant.request("GET", "/v1/orders", headers={"Authorization": f"Bearer {key['api_key']}"})
    assert (revoked.status, (await mpesa.pay())["status"]) == (401, "processing")
    assert await world.db.fetchval("SELECT count(*) FROM provider_tokens WHERE fetching_until > now()") == 0
    assert "sign-in" not in (await visitor.get("/console")).path
    world.clock.advance(timedelta(hours=13))
    await throttle.take(world.db, world.clock.now(), rule)
    assert await world.engine.breakers.take_turn(connection) is None
    assert "sign-in" in (await visitor.get("/console")).path


async def test_nothing_is_pruned_on_the_word_of_a_clock_that_has_just_leapt(world, merchant):
    await pruning.set_timer(world.db, world.clock.now())
    visitor = await signed_in(merchant)

    async with clock_ahead(world):
        pass

    assert "sign-in" not in (await visitor.get("/console")).path


async def test_a_clock_that_falls_behind_moves_nobodys_paid_time(world, merchant, isp, monkeypatch):
    subscription = await isp.subscriber()
    await isp.pay(1000)
    before = await isp.fresh(subscription)
    monkeypatch.setattr(leaps, "_MAY_BE_BEHIND_SECONDS", 0)

    await leap(world, -LEAP)
    await leap(world, LEAP)

    after = await isp.fresh(subscription)
    assert [after[name] for name in ("paid_until", "created_at")] == [before["paid_until"], before["created_at"]]


async def test_money_paid_while_the_clock_is_behind_buys_no_time_in_the_past(world, isp):
    subscription = await isp.subscriber(days_left=-5)
    await eventually(lambda: has_seen_the_time(world))

    world.clock.advance(-LEAP)
    await isp.pay(1000)
    await world.advance(days=LEAP.days)

    assert abs(await isp.end(subscription) - world.clock.now() - 30 * DAY) < timedelta(minutes=1)


async def test_a_clock_that_was_ahead_for_days_is_put_right_after_a_wait(world, isp, monkeypatch):
    subscription = await isp.subscriber(days_left=20)
    await leap(world, LEAP)
    await world.db.execute("UPDATE clock SET landed_at = landed_at - interval '2 days'")
    await eventually(lambda: world.db.fetchval("SELECT earliest = latest FROM clock"))

    world.clock.advance(-LEAP)
    await asyncio.sleep(1.5)
    assert (await isp.fresh(subscription))["status"] == "expired"
    monkeypatch.setattr(leaps, "_MAY_BE_BEHIND_SECONDS", 0)

    await isp.merchant.becomes("subscriptions", subscription, "active")


@pytest.mark.settings(worker=False)
async def test_another_process_puts_it_right_but_not_while_a_node_is_still_ahead(world, merchant, isp):
    subscription = await isp.subscriber(days_left=20)

    async with watching_the_clock(world.engine):
        await leap(world, LEAP)
        await isp.change(subscription, login="ab102")
        await world.process("worker")
        await asyncio.sleep(leaps._OTHER_NODE_SECONDS + 3)
        assert (await isp.fresh(subscription))["status"] == "expired"

    world.clock.advance(-LEAP)
    await merchant.becomes("subscriptions", subscription, "active")


async def test_a_timer_set_by_work_that_outlasted_the_leap_is_put_right_too(world, mpesa):
    async with clock_ahead(world):
        wrong = world.clock.now()
    await world.db.execute("UPDATE jobs SET run_at = $1, attempt = 1 WHERE kind = 'connection.pull'", wrong)

    query = "SELECT run_at < $1 FROM jobs WHERE kind = 'connection.pull'"
    await eventually(lambda: world.db.fetchval(query, world.clock.now() + DAY))


async def test_a_leap_under_the_released_version_is_put_right_by_the_upgrade(released):
    merchant = await released.merchant()
    isp = Isp(released, merchant, await merchant.connect("mpesa"))
    subscription = await isp.subscriber(days_left=20)
    await merchant.post("/v1/channels", released.sandbox.sms["africastalking"].channel())
    # Its clock cannot be moved, so these are the rows that its timer leaves when it fires 40 days ahead.
    database = await asyncpg.connect(released.settings["database_url"])
    await database.execute(
        """UPDATE subscriptions SET status = 'expired', cut_off_at = now() + interval '40 days', wake_at = NULL;
           UPDATE jobs SET status = 'done', finished_at = now() + interval '40 days' WHERE kind = 'subscription.wake'"""
    )
    await database.close()

    world = await released.upgrade()

    assert (await merchant.becomes("subscriptions", subscription, "active"))["cut_off_at"] is None
    assert await world.db.fetchval(
        "SELECT 'subscription.corrected' = ANY (types) FROM listeners WHERE kind = 'message.reminder'"
    )


def test_ids_keep_their_order_across_a_short_leap_and_follow_a_lasting_one(monkeypatch):
    second, wall, uptime = 10**9, ids.time.time_ns(), ids.time.monotonic_ns()

    def made_at(seconds, ahead=timedelta()):
        monkeypatch.setattr(ids.time, "time_ns", lambda: wall + int(seconds + ahead.total_seconds()) * second)
        monkeypatch.setattr(ids.time, "monotonic_ns", lambda: uptime + seconds * second)
        return round((clock.microsecond() * 1000 - wall) / second)

    clock = ids.SteadyClock()
    assert [made_at(1), made_at(2, LEAP), made_at(30, LEAP), made_at(31)] == [1, 2, 30, 31]
    assert [made_at(100, LEAP), made_at(200, LEAP)] == [100, 200 + LEAP.total_seconds()]
    assert [made_at(300), made_at(400)] == [300 + LEAP.total_seconds(), 400]


async def test_entries_count_on_the_day_that_they_were_really_written(world, merchant, isp):
    await isp.subscriber()
    cash = {"amount_minor": 100_000, "currency": "KES", "customer": "AB102"}
    async with clock_ahead(world):
        await merchant.post("/v1/receipts", cash)
        await world.until_idle()
        await sheet(merchant, "ledger")  # So that some have their wrong day already, and some wait for it.
        await merchant.post("/v1/receipts", cash | {"amount_minor": 20_000})

    until = world.clock.now().astimezone(NAIROBI).date() + DAY
    assert await sheet(merchant, "ledger", since=until) == []
    assert figures(await sheet(merchant, "providers", until=until), "name", "collected") == {"Cash": (1200,)}
    assert figures(await sheet(merchant, "sales", until=until), "name", "sold") == {"Home": (1000,)}
    assert figures(await sheet(merchant, "customer-balances", until=until), "currency", "balance") == {"KES": (200,)}
    assert not await world.broken()
