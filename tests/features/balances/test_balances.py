"""The books beside the provider's own figure."""

from datetime import datetime, timedelta

import pytest

from risiti.features.balances import standing
from tests.features.operations.test_clock import clock_ahead
from tests.support import banks, own_money
from tests.support.balances import balance_of, held, ledger, needs, read
from tests.support.console import signed_in
from tests.support.merchant import send
from tests.support.money_out import payout_form


async def import_statements(mpesa, **params):
    for file in mpesa.simulator.statements(mpesa.account):
        report = await mpesa.merchant.post("/v1/statements", params={"connection": mpesa.id, **params}, data=file)
        assert report["agrees"], report


async def test_the_timer_opens_the_books_and_only_a_lasting_difference_needs_attention(world, merchant, mpesa):
    simulator, opening = mpesa.simulator, 700_000
    await world.advance(minutes=1)
    simulator.top_up(mpesa.account, opening)
    await simulator.deposit(mpesa.account, 100_000, "AB102")
    await world.until_idle()
    unread = await balance_of(mpesa)
    assert (unread["status"], unread["books"], unread["provider"]) == ("not_read", {"KES": 100_000}, {})

    await world.advance(hours=1)
    (first,) = (await balance_of(mpesa))["readings"]
    assert (first["amount_minor"], first["source"], first["is_opening"]) == (800_000, "provider", True)
    assert await ledger(merchant, "opening") == -opening

    # Money that comes after a reading is added to both sides.
    await world.advance(minutes=1)
    await simulator.deposit(mpesa.account, 50_000, "AB102")
    await world.until_idle()
    assert await held(mpesa) == ("agrees", 850_000, 850_000)

    # Nothing tells of a sweep but the statement.
    sweep = simulator.settle(mpesa.account)
    await world.advance(hours=1)
    assert await held(mpesa) == ("differs", 850_000, 700_000)
    assert await needs(merchant) == []
    for _ in range(2):
        await world.advance(hours=2)
    assert await needs(merchant) == ["M-Pesa holds KES 1,500.00 less than the books say."]

    # The statements hold the top-up too, which the opening figure stood for.
    for _ in range(2):
        await import_statements(mpesa)
        assert (await held(mpesa), await needs(merchant)) == (("agrees", 700_000, 700_000), [])
    assert await ledger(merchant, f"provider:{mpesa.id}") == simulator.balance(mpesa.account)["KES"]
    assert (await ledger(merchant, "opening"), await ledger(merchant, "fees")) == (0, sweep.transfer_fee_minor)
    moved = sorted((each["kind"], each["amount_minor"]) for each in await merchant.all("settlements"))
    assert moved == [("settlement", sweep.amount_minor), ("top_up", opening)]
    assert len(await merchant.all("receipts")) == 2


async def test_a_payment_that_may_be_in_the_opening_is_a_difference_until_a_person_says_so(world, merchant, mpesa):
    simulator, late = mpesa.simulator, []
    await read(mpesa)
    courier, simulator.courier = simulator.courier, late.append
    await world.advance(minutes=1)
    moved = await simulator.deposit(mpesa.account, 100_000, "AB102")
    simulator.courier = courier
    # In the payment's own second, so that its time cannot tell which came first.
    path, figure = f"/v1/connections/{mpesa.id}/balance/opening", {"amount_minor": 100_000, "currency": "KES"}
    await merchant.post(path, figure | {"at": moved.at.replace(microsecond=0).isoformat(), "reason": "The portal"})
    await simulator.send(late[0])
    await world.advance(hours=1)

    (reading,) = (await balance_of(mpesa))["readings"]
    assert (await held(mpesa), reading["is_opening"]) == (("differs", 200_000, 100_000), False)
    assert "correct the opening figure to KES 0.00" in reading["advice"]
    await merchant.post(path, figure | {"amount_minor": 0, "reason": "It held the payment"})
    assert (await held(mpesa), await ledger(merchant, "opening")) == (("agrees", 100_000, 100_000), 0)


async def test_a_deposit_that_never_came_stays_a_difference_and_blocks_its_month(world, merchant):
    bank = await banks.connect(merchant, "coop")
    await merchant.customer("AB102")
    path, month = f"/v1/connections/{bank.id}/balance/readings", f"{own_money.today(bank):%Y-%m}"
    opening = (await merchant.post(path, {"amount_minor": 0, "currency": "KES"}))["readings"][0]["opening"]
    await own_money.credit(bank, "CB1", 1500, "EFT 522533#AB102")
    await merchant.post(path, {"amount_minor": 150_000, "currency": "KES"})
    deposit = {"amount_minor": 611_000, "currency": "KES", "customer": "AB102", "connection": bank.id}
    await merchant.post("/v1/receipts", deposit | {"occurred_at": opening["at"]})

    for _ in range(2):
        (reading,) = (await merchant.post(path, {"amount_minor": 150_000, "currency": "KES"}))["readings"]
        assert (reading["difference_minor"], reading["opening"], reading["is_opening"]) == (-611_000, opening, False)
    assert await ledger(merchant, "opening") == 0
    (blocker,) = [it for it in (await merchant.get(f"/v1/months/{month}"))["blockers"] if it["kind"] == "balances"]
    assert (blocker["subjects"], "KES 6,110.00 less" in blocker["summary"]) == ([bank.id], True)
    assert blocker["summary"] in (await (await signed_in(merchant)).get(f"/console/months/{month}")).text


async def test_payments_that_go_straight_to_the_spendable_part_are_no_difference(world, merchant):
    gateway = await merchant.connect("paystack")
    path = f"/v1/connections/{gateway.id}/balance/readings"

    async def type_in(minor):
        await world.advance(seconds=10)
        balance = await merchant.post(path, {"amount_minor": minor, "currency": "KES", "part": "spendable"})
        return balance["status"], balance["books"]["KES"], balance["readings"][0]["advice"]

    await type_in(5000)
    await own_money.tell(gateway, own_money.payment(gateway, "P1", 100_000, 1500))
    assert await type_in(5000) == ("agrees", 103_500, None)
    assert "mark its payments as settled" in (await type_in(103_400))[2]
    assert await type_in(103_500) == ("in_flight", 103_500, None)

    until = world.clock.now().isoformat()
    await merchant.post("/v1/settlements/mark-settled", {"connection": gateway.id, "until": until, "reason": "At once"})
    assert (await type_in(103_500), await ledger(merchant, "opening")) == (("agrees", 103_500, None), -5000)


async def test_a_sweep_needs_the_working_accounts_statement_and_the_owner_is_told_so(world, merchant, mpesa):
    async def upload(**which):
        url, params = f"{world.sandbox.url}/mpesa/_/statement", {"account": mpesa.account, **which}
        file = (await send(world.http, "GET", url, params=params)).body
        return " ".join((await merchant.post("/v1/statements", params={"connection": mpesa.id}, data=file))["notes"])

    await read(mpesa)
    await world.advance(minutes=1)
    await mpesa.simulator.deposit(mpesa.account, 100_000, "AB102")
    assert "Working" not in await upload()
    mpesa.simulator.settle(mpesa.account)
    await world.advance(minutes=1)
    await read(mpesa)

    assert "statement of the Working (MMF) account" in await upload()
    assert "Working (MMF) account" in (await (await signed_in(merchant)).get(f"/console/balances/{mpesa.id}")).text
    assert "Working" not in await upload(of="working")
    assert (await held(mpesa), len(await merchant.all("settlements"))) == (("agrees", 0, 0), 1)


@pytest.mark.parametrize("provider", ["paystack", "monnify", "flutterwave"])
async def test_a_wallet_is_compared_through_settlements_refunds_and_open_payouts(world, merchant, provider):
    connection = await merchant.connect(provider)
    simulator, account = connection.simulator, connection.account

    async def pay():
        payment = await connection.pay()
        simulator.approve(connection.charges[-1])
        await merchant.becomes("payments", payment, "completed")

    async def step(*statuses):
        await world.advance(minutes=1)
        await merchant.post(f"/v1/connections/{connection.id}/reconcile", {})
        await read(connection)
        status, books, told = await held(connection)
        assert (status in statuses, books, told) == (True, simulator.balance(account)["NGN"], books)
        assert await ledger(merchant, f"provider:{connection.id}") == books
        await world.advance(minutes=1)

    await pay()
    await step("agrees")
    simulator.top_up(account, 900_000)
    await pay()
    await step("agrees")
    simulator.take_back(next(each for each in connection.money if each.is_payment))
    await pay()
    await step("agrees", "in_flight")
    simulator.settle(account)
    await step("agrees")
    await pay()
    simulator.settle(account, to="bank" if provider == "paystack" else "wallet")
    await merchant.becomes("payouts", await merchant.post("/v1/payouts", payout_form(connection)), "completed")
    await step("agrees")

    # The provider takes a payout off the balance before it says that it is paid.
    simulator.plan.payout = "waits"
    payout = await merchant.becomes(
        "payouts", await merchant.post("/v1/payouts", payout_form(connection)), "processing"
    )
    wallet_minor = simulator.wallet_minor(account, "NGN")
    for short_minor, status in ((payout["amount_minor"] + 1000, "in_flight"), (500_000, "differs")):
        figure = {"amount_minor": wallet_minor - short_minor, "currency": "NGN", "part": "spendable"}
        assert (await merchant.post(f"/v1/connections/{connection.id}/balance/readings", figure))["status"] == status


async def test_a_person_types_a_figure_corrects_the_opening_and_books_unreported_fees(world, merchant):
    till, owner = await merchant.connect("kopokopo"), await signed_in(merchant)
    page, path = f"/console/balances/{till.id}", f"/v1/connections/{till.id}/balance"
    assert "Not read yet" in (await owner.get("/console/balances")).text
    assert (await merchant.request("POST", f"{path}/refresh")).status == 409

    await owner.confirm(page, "/reading", amount="5,000", currency="KES")
    await owner.confirm(page, "/opening", amount="500", currency="KES", reason="A zero too many")
    assert await held(till) == ("agrees", 50_000, 50_000)
    await world.advance(minutes=1)
    await till.simulator.deposit(till.account, 100_000, "")
    await world.advance(minutes=1)
    shown = await owner.submit(page, "/reading", amount="1494.50", currency="KES")
    assert "It holds KES 5.50 less than the books say" in shown.text
    await world.advance(hours=4)
    assert await needs(merchant) == ["Kopo Kopo holds KES 5.50 less than the books say."]

    owner = await signed_in(merchant)
    shown = await owner.confirm(page, "/adjust", reason="Its tariff")

    assert "Agrees" in shown.text and "Its tariff" in shown.text
    assert (await held(till), await needs(merchant)) == (("agrees", 149_450, 149_450), [])
    assert (await ledger(merchant, "fees"), await ledger(merchant, "opening")) == (550, -50_000)
    assert "With providers KES 1,494.50" in (await owner.get("/console/balances")).text
    for kind, minor, now in (("other", 100, "differs"), ("bank", -100, "agrees")):
        await merchant.post(
            f"{path}/adjustments", {"amount_minor": minor, "currency": "KES", "kind": kind, "reason": "x"}
        )
        assert (await held(till))[0] == now
    for bad in ({"at": "2199-01-01T00:00:00Z"}, {"at": "2020-01-01T00:00:00Z"}, {"part": "spendable"}):
        reply = await merchant.request("POST", f"{path}/readings", {"amount_minor": 1, "currency": "KES", **bad})
        assert (reply.status, next(iter(bad)) in reply.json["detail"]) == (422, True)
    assert (await (await world.merchant()).request("GET", path)).status == 404


async def test_old_entries_are_read_once_and_verify_checks_their_sum(world, merchant, mpesa):
    await mpesa.simulator.deposit(mpesa.account, 100_000, "AB102")
    for _ in range(2):
        await world.advance(hours=1)
    await world.db.execute("""UPDATE balance_watches SET counted = '{"KES": 7}'""")

    counts = (await standing.of(world.db, merchant.tenant.id, mpesa.id)).counts

    assert counts.moved_minor == {"KES": 7}
    assert [name[:12] for name in await world.broken()] == ["The kept sum"]
    world.books_must_verify = False


@pytest.mark.parametrize(("drop", "tries"), [(0, 1), (1, 2)])
async def test_the_timer_never_locks_the_initiator_out(world, merchant, drop, tries):
    mpesa = await merchant.connect(credentials={"security_credential": "wrong"})
    mpesa.simulator.plan.drop = drop

    for hours in (1, 1, 1, 1, 24):
        await world.advance(hours=hours)

    assert mpesa.simulator.initiator.wrong_tries[mpesa.account] == tries
    assert (await balance_of(mpesa))["status"] == "not_read"
    (summary,) = await needs(merchant)
    assert ("did not answer" if drop else "refused the initiator") in summary
    assert "connection.no_notice" in [each["kind"] for each in (await merchant.get("/v1/attention"))["data"]]


async def test_a_store_and_its_head_office_are_added_up(world, merchant):
    till = await merchant.connect(credentials={"store_number": "5550001", "till_number": "5550002"})
    await till.simulator.deposit("5550001", 100_000, "")
    till.simulator.top_up(till.credentials["shortcode"], 30_000)
    await world.advance(hours=1)

    (reading,) = (await balance_of(till))["readings"]

    assert (reading["amount_minor"], reading["spendable_minor"]) == (130_000, 30_000)
    assert abs(datetime.fromisoformat(reading["at"]) - world.clock.now()) < timedelta(minutes=1)


async def test_a_payout_that_its_account_cannot_cover_is_warned_of(world, merchant, mpesa):
    async def warns(amount):
        form = {"connection": mpesa.id, "amount": amount, "currency": "KES", "destination.phone": "0700000004"}
        page = await owner.submit("/console/payouts/new", "/payouts/new", form)
        assert "/confirm/" in page.path, page.text
        return page.text.partition("seems to have only ")[2][:12]

    owner = await signed_in(merchant)
    mpesa.simulator.top_up(mpesa.account, 900_000)  # Into the Working account, which pays no phones.
    await mpesa.simulator.deposit(mpesa.account, 100_000, "AB102")
    assert await warns(5000) == ""
    await read(mpesa)
    await world.advance(minutes=1)
    await mpesa.simulator.deposit(mpesa.account, 50_000, "AB102")
    await world.until_idle()

    assert (await warns(1500), await warns(1501)) == ("", "KES 1,500.00")


async def test_a_clock_that_was_ahead_loses_no_money_and_stops_no_reading(world, merchant, mpesa):
    await read(mpesa)
    async with clock_ahead(world):
        pass
    await world.advance(minutes=1)
    await mpesa.simulator.deposit(mpesa.account, 100_000, "AB102")
    await world.advance(hours=2)

    assert await held(mpesa) == ("agrees", 100_000, 100_000)
    assert (await balance_of(mpesa))["readings"][0]["amount_minor"] == 100_000
