"""A payout that names a customer draws on their credit."""

import asyncio

import pytest

from risiti.books.received import ReceivedNotice
from risiti.common.money import Money
from risiti.features.payouts import credit
from risiti.infra.audit import Actor
from risiti.rails.notice import Movement, Notice
from risiti.testing.sandbox.server import SIMULATORS
from risiti.testing.sandbox.simulator import OTP
from tests.features.subscriptions.isp import DAY, Isp
from tests.support.money_out import SENDING, assert_books_agree, paid_in, pay_out, payout_form, wait_out


class Leaver:
    """Customer AB102, who has paid 1,000 through one connection."""

    @classmethod
    async def of(cls, world, merchant, provider="paystack"):
        self = cls()
        self.world, self.merchant, self.connection = world, merchant, await merchant.connect(provider)
        self.simulator, self.customer = self.connection.simulator, await merchant.customer("AB102")
        self.receipt = await paid_in(self.connection, 100_000, customer="AB102")
        return self

    async def credit(self):
        return await self.merchant.credit(self.customer, self.simulator.currency)

    async def ask(self, amount_minor=100_000, **more):
        form = payout_form(self.connection, amount_minor, customer="ab-102") | more
        return await self.merchant.request("POST", "/v1/payouts", form)

    async def pay_out(self, amount_minor=100_000, plan="pays"):
        self.simulator.plan.payout = plan
        payout = await pay_out(self.connection, amount_minor, customer="AB102")
        await self.world.until_idle()
        return payout

    async def provider_says(self, status):
        self.simulator.end_payout(self.simulator.payouts[-1], status)
        await self.world.advance(seconds=0 if self.simulator.calls_back_payouts else 10)

    async def take_back(self, receipt_id, amount_minor, leg="in"):
        keys = await self.world.db.fetchval("SELECT array_agg(key) FROM receipt_keys WHERE receipt_id = $1", receipt_id)
        amount = Money(amount_minor, self.simulator.currency)
        money = Movement(leg="reversal", keys=("test:back",), amount=amount, reverses=tuple(keys), reverses_leg=leg)
        actor, notice = Actor.engine(self.merchant.tenant.id), Notice("test", b"{}", money)
        await self.world.engine.books.record(
            [ReceivedNotice(notice=notice, actor=actor, route="webhook", connection_id=self.connection.id)]
        )
        await self.world.until_idle()

    async def subscribe(self):
        plan = await Isp(self.world, self.merchant, None).plan(currency=self.simulator.currency)
        return await self.merchant.post("/v1/subscriptions", {"customer": "AB102", "plan": plan["id"]})


@pytest.fixture
async def leaver(world, merchant):
    return await Leaver.of(world, merchant)


@pytest.mark.parametrize("provider", SENDING)
async def test_a_leavers_credit_is_returned_by_payout(world, merchant, provider):
    leaver = await Leaver.of(world, merchant, provider)
    leaver.simulator.plan.copies = 3
    await merchant.patch(f"/v1/customers/{leaver.customer['id']}", {"enabled": False})

    payout = await leaver.pay_out()

    after = await merchant.fresh("payouts", payout)
    assert (after["status"], after["customer"], await leaver.credit()) == ("completed", leaver.customer["id"], 0)
    assert await merchant.open_reviews() == []
    await assert_books_agree(leaver.connection)


@pytest.mark.parametrize("provider", SENDING)
async def test_the_credit_is_reserved_and_returns_if_the_payout_fails(world, merchant, provider):
    leaver = await Leaver.of(world, merchant, provider)
    await leaver.pay_out(60_000, "waits")
    assert await leaver.credit() == 40_000

    await leaver.provider_says("failed")

    assert await leaver.credit() == 100_000


@pytest.mark.parametrize("provider", [kind.provider for kind in SIMULATORS if kind.returns_payouts])
async def test_a_payout_that_comes_back_is_credit_again_once(world, merchant, provider):
    leaver = await Leaver.of(world, merchant, provider)
    leaver.simulator.plan.copies = 2
    await leaver.pay_out()

    await leaver.provider_says("returned")
    await merchant.post(f"/v1/connections/{leaver.connection.id}/reconcile")

    assert await leaver.credit() == 100_000


async def test_a_part_that_comes_back_is_credit_again(merchant, leaver):
    payout = await merchant.fresh("payouts", await leaver.pay_out())

    await leaver.take_back(payout["receipt"], 30_000, "out")

    assert await leaver.credit() == 30_000


async def test_too_little_credit_and_an_unknown_customer_are_refused(merchant, leaver):
    over = await leaver.ask(100_001)

    assert (over.status, over.json["credit_minor"]) == (409, 100_000)
    assert (await leaver.ask(currency="GHS")).status == 409
    assert (await leaver.ask(customer="NOBODY")).status == 404
    assert (await merchant.all("payouts"), await leaver.credit()) == ([], 100_000)


async def test_payouts_at_once_do_not_overdraw(world, leaver):
    replies = await asyncio.gather(*(leaver.ask(40_000) for _ in range(6)))
    await world.until_idle()

    assert sorted(each.status for each in replies) == [201, 201, 409, 409, 409, 409]
    assert await leaver.credit() == 20_000


async def test_a_repeat_finds_its_payout_though_the_credit_is_gone(leaver):
    first, again = [await leaver.ask(reference="leaver-1") for _ in range(2)]

    assert (again.status, again.json["id"], await leaver.credit()) == (200, first.json["id"], 0)


async def test_the_schema_refuses_an_overdraft_that_the_code_lets_through(leaver, monkeypatch):
    monkeypatch.setattr(credit, "require", lambda *_: asyncio.sleep(0))

    assert ((await leaver.ask(100_001)).status, await leaver.credit()) == (500, 100_000)


async def test_a_customers_list_has_their_payouts_and_refunds(merchant, leaver):
    theirs = await leaver.pay_out(30_000)
    refund = await merchant.post("/v1/refunds", {"receipt": leaver.receipt["id"], "amount_minor": 20_000})
    assert (await pay_out(leaver.connection))["customer"] is None

    assert [each["id"] for each in await merchant.all("payouts", customer="AB102")] == [theirs["id"], refund["id"]]


async def test_money_that_was_paid_out_is_not_refunded_as_well(merchant, leaver):
    await leaver.pay_out(70_000)

    whole = await merchant.request("POST", "/v1/refunds", {"receipt": leaver.receipt["id"]})

    assert (whole.status, whole.json["refundable_minor"]) == (409, 30_000)
    await merchant.post("/v1/refunds", {"receipt": leaver.receipt["id"], "amount_minor": 30_000})
    assert await leaver.credit() == 0


async def test_a_late_success_takes_the_credit_again_and_a_debt_gets_a_review(merchant, leaver):
    first = await leaver.pay_out(plan="otp")
    await merchant.post(f"/v1/payouts/{first['id']}/cancel")
    assert await leaver.credit() == 100_000
    await leaver.pay_out(60_000)

    leaver.simulator.end_payout(leaver.simulator.payouts[0], "paid")
    await merchant.becomes("payouts", first, "completed")

    (review,) = await merchant.open_reviews()
    assert (review["kind"], review["customer"]) == ("negative_balance", leaver.customer["id"])
    assert (review["amount_minor"], await leaver.credit()) == (60_000, -60_000)


async def test_credit_that_is_taken_back_before_the_send_is_not_paid_out(world, merchant, leaver):
    leaver.simulator.plan.request = "outage"
    payout = await leaver.pay_out()

    await leaver.take_back(leaver.receipt["id"], 100_000)
    leaver.simulator.plan.request = "answer"
    await wait_out(world, rounds=2)

    assert (await merchant.fresh("payouts", payout))["failure"]["code"] == "credit_gone"
    assert (leaver.simulator.payouts, await leaver.credit()) == ([], 0)


async def test_no_password_releases_credit_that_was_taken_back(merchant, leaver):
    payout = await leaver.pay_out(plan="otp")
    await leaver.take_back(leaver.receipt["id"], 100_000)

    reply = await merchant.request("POST", f"/v1/payouts/{payout['id']}/otp", {"otp": OTP})

    assert (reply.status, leaver.simulator.payouts[0].status) == (409, "otp")


@pytest.mark.parametrize(("plan", "ending"), [("waits", "failed"), ("pays", "returned")])
async def test_credit_buys_no_time_while_it_is_out_and_does_when_it_returns(merchant, leaver, plan, ending):
    await leaver.pay_out(plan=plan)
    subscription = await leaver.subscribe()
    assert subscription["paid_until"] is None

    await leaver.provider_says(ending)

    assert ((await merchant.fresh("subscriptions", subscription))["status"], await leaver.credit()) == ("active", 0)


@pytest.mark.parametrize(("days_used", "owed_minor"), [(0, 0), (12, 40_000)])
async def test_a_late_success_takes_back_the_unused_time_that_the_credit_bought(
    world, merchant, leaver, days_used, owed_minor
):
    payout = await leaver.pay_out(plan="otp")
    subscription = await leaver.subscribe()
    await merchant.post(f"/v1/payouts/{payout['id']}/cancel")
    await merchant.becomes("subscriptions", subscription, "active")
    await world.advance(days=days_used)

    await leaver.provider_says("paid")

    assert (await merchant.fresh("subscriptions", subscription))["status"] == "expired"
    assert await leaver.credit() == -owed_minor
    assert sum(each["amount_minor"] for each in await merchant.open_reviews()) == owed_minor


async def test_following_the_advice_on_a_partial_mpesa_refund_shrinks_the_time_in_proportion(world, merchant):
    isp = Isp(world, merchant, mpesa := await merchant.connect("mpesa"))
    await merchant.customer("AB102")
    line = await merchant.post("/v1/subscriptions", {"customer": "AB102", "plan": (await isp.plan(1500))["id"]})
    await isp.pay(1500)
    (receipt,), end = await merchant.all("receipts"), await isp.end(line)

    refund = await merchant.request("POST", "/v1/refunds", {"receipt": receipt["id"], "amount_minor": 50_000})
    payout = await merchant.request("POST", "/v1/payouts", payout_form(mpesa, 50_000, customer="AB102"))
    assert (refund.status, payout.status) == (422, 409)
    advice = "`destination`"
    assert (advice in str(refund.json), advice in str(payout.json)) == (True, True)
    to = dict(mpesa.simulator.destination)
    await merchant.post("/v1/refunds", {"receipt": receipt["id"], "amount_minor": 50_000, "destination": to})
    await world.until_idle()

    assert (await isp.end(line), await isp.credit(line), await merchant.open_reviews()) == (end - 10 * DAY, 0, [])
