"""Bills that renew a subscription, sent by a person or by themselves."""

import asyncio

import pytest

from tests.features.subscriptions.isp import DAY, NAIROBI, Isp, end_of
from tests.support.corrections import correct, enter, state, void


class BillingIsp(Isp):
    async def line(self, days_left=10, shillings=1000, **terms):
        end = self.world.clock.now() + days_left * DAY
        form = {"customer": "AB102", "plan": (await self.plan(shillings, **terms))["id"], "paid_until": end.isoformat()}
        return await self.merchant.post("/v1/subscriptions", form)

    async def ask(self, line, **more):
        form = {"connection": self.mpesa.id, "subscription": line["id"], **more}
        reply = await self.merchant.request("POST", "/v1/bills", form)
        await self.world.until_idle()
        return reply

    async def automate(self, line, **more):
        path = f"/v1/subscriptions/{line['id']}/automatic-bills"
        settings = await self.merchant.patch(path, {"connection": self.mpesa.id, **more})
        await self.world.until_idle()
        return settings

    async def deposit(self, shillings, account):
        await self.mpesa.simulator.deposit("600100", shillings * 100, account)
        await self.world.until_idle()

    async def bills(self):
        """Each as its shillings and what became of it, oldest first."""
        await self.world.until_idle()
        bills = await self.merchant.all("bills")
        return [(each["amount_minor"] / 100, "paid" if each["paid"] else each["status"]) for each in bills]

    @property
    def biller(self):
        return self.mpesa.simulator.bills.billers["600100"]


@pytest.fixture
async def isp(world, merchant):
    await world.advance_to(hour=10)
    mpesa = await merchant.connect("mpesa", credentials={"shortcode": "600100"})
    await merchant.post(f"/v1/connections/{mpesa.id}/bill-manager", {"email": "a@example.com", "phone": "0700000009"})
    await merchant.customer("AB102", phone="0700000001")
    return BillingIsp(world, merchant, mpesa)


@pytest.mark.parametrize("paid_as", ["the order", "the account number"])
@pytest.mark.parametrize("order", ["made", "named", "existing"])
async def test_a_paid_bill_renews_its_line_once(merchant, isp, order, paid_as):
    sooner, line = await isp.line(days_left=5), await isp.line()
    await merchant.order("ROUTER", 300_000, customer="AB102")
    if order == "existing":
        await merchant.order("INV1", 100_000, customer="AB102")
    bill = (await isp.ask(line, **{} if order == "made" else {"order": "INV1"})).json
    isp.mpesa.simulator.plan.copies = 3

    await isp.deposit(1000, bill["order"] if paid_as == "the order" else "ab102")

    assert (await isp.end(line), await isp.end(sooner)) == (end_of(line) + 30 * DAY, end_of(sooner))
    assert (await isp.bills(), await isp.credit(line)) == ([(1000, "paid")], 0)
    assert [each["externalReference"] for each in isp.biller.acknowledgements] == [bill["id"]]
    assert isp.biller.cancelled == set()


async def test_the_account_number_pays_bills_of_one_sum_in_turn_and_a_lapsed_line_starves_no_live_one(isp):
    lapsed, later, sooner = [await isp.line(days_left=days) for days in (-5, 6, 3)]
    for line in (lapsed, later, sooner):
        await isp.ask(line)

    await isp.deposit(1000, "AB102")
    assert await isp.bills() == [(1000, "sent"), (1000, "sent"), (1000, "paid")]
    await isp.deposit(1000, "AB102")
    assert await isp.bills() == [(1000, "sent"), (1000, "paid"), (1000, "paid")]
    assert [await isp.end(each) - end_of(each) for each in (lapsed, later, sooner)] == [0 * DAY, 30 * DAY, 30 * DAY]


async def test_a_bill_is_for_the_sum_due_in_whole_shillings_and_a_repeat_is_the_same_bill(merchant, isp):
    line = await isp.line()
    await merchant.post("/v1/receipts", {"customer": "AB102", "amount_minor": 30_050, "currency": "KES"})
    await isp.world.until_idle()

    replies = await asyncio.gather(*(isp.ask(line) for _ in range(3)))

    assert sorted(reply.status for reply in replies) == [200, 200, 201]
    (bill,) = await merchant.all("bills")
    assert (bill["amount_minor"], bill["title"], bill["subscription"]) == (70_000, "Home", line["id"])
    assert bill["due_date"] == end_of(line).astimezone(NAIROBI).date().isoformat()
    await isp.deposit(700, bill["order"])
    assert (await isp.end(line), await isp.credit(line)) == (end_of(line) + 30 * DAY, 0.5)


async def test_what_cannot_renew_a_subscription_is_refused_and_leaves_no_order(world, merchant, isp):
    line, other, cancelled, naira = [await isp.line() for _ in range(3)] + [await isp.line(currency="NGN")]
    await isp.change(cancelled, enabled=False)
    await merchant.order("THEIRS", customer=(await merchant.customer("AB103"))["id"])
    await merchant.order("TAKEN", subscription=other["id"])
    refused = [
        (422, "subscription's customer", line, {"order": "THEIRS"}),
        (409, "is for subscription", line, {"order": "TAKEN"}),
        (422, "20 characters", line, {"order": "X" * 21}),
        (409, "cancelled", cancelled, {}),
        (422, "KES only", naira, {}),
        (404, "no subscription", {"id": "sub_0"}, {}),
        (422, "is needed", {"id": None}, {}),
    ]
    for status, words, subscription, more in refused:
        reply = await isp.ask(subscription, **more)
        assert (reply.status, words in reply.json["detail"]) == (status, True), reply.body
    assert (len(await merchant.all("orders")), await isp.bills()) == (2, [])

    path, stranger = f"/v1/subscriptions/{line['id']}/automatic-bills", await world.merchant()
    assert (await merchant.request("PATCH", path, {})).status == 422
    assert (await stranger.request("PATCH", path, {"connection": isp.mpesa.id})).status == 404


async def test_each_coming_end_gets_one_bill(world, isp):
    line = await isp.line()
    for _ in range(2):
        await isp.automate(line)
    await world.advance(days=2)
    assert await isp.bills() == []
    await world.advance(days=1)
    await isp.change(line, login="ab102")
    assert await isp.bills() == [(1000, "sent")]

    await isp.deposit(1000, "AB102")
    await world.advance(days=29)
    assert await isp.bills() == [(1000, "paid")]
    for days in (1, 7, 7):
        await world.advance(days=days)
    assert await isp.bills() == [(1000, "paid"), (1000, "sent")]
    assert await isp.end(line) == end_of(line) + 30 * DAY


@pytest.mark.parametrize("cause", ["a larger payment", "an extension", "a cancellation"])
@pytest.mark.parametrize("sender", ["automatic", "a person"])
async def test_a_bill_is_cancelled_when_nothing_is_left_for_it_to_renew(merchant, isp, cause, sender):
    line = await isp.line(days_left=5)
    await (isp.automate(line) if sender == "automatic" else isp.ask(line))
    if cause == "a larger payment":
        await isp.pay(2000)
    elif cause == "an extension":
        await merchant.post(f"/v1/subscriptions/{line['id']}/extend", {"period": "P30D", "reason": "A prize"})
    else:
        await isp.change(line, enabled=False)

    assert await isp.bills() == [(1000, "cancelled")]
    assert ([each["status"] for each in await merchant.all("orders")], len(isp.biller.cancelled)) == (["cancelled"], 1)


async def test_a_new_price_replaces_the_bill(merchant, isp):
    line = await isp.line(days_left=5)
    await isp.automate(line)
    await merchant.patch(f"/v1/plans/{line['plan']}", {"amount_minor": 80_000})

    assert await isp.bills() == [(1000, "cancelled"), (800, "sent")]


async def test_a_part_that_was_paid_counts_toward_the_bill_that_replaces_it(merchant, isp):
    line = await isp.line(days_left=5)
    await isp.automate(line)
    await isp.deposit(300, (await merchant.all("bills"))[0]["order"])
    await merchant.patch(f"/v1/plans/{line['plan']}", {"amount_minor": 80_000})
    assert [shillings for shillings, _ in await isp.bills()] == [1000, 500]

    await isp.deposit(500, "AB102")
    assert (await isp.end(line), await isp.credit(line)) == (end_of(line) + 30 * DAY, 0)
    assert await merchant.all("jobs", status="dead") == []


async def test_parts_paid_to_the_account_number_end_with_a_paid_bill_and_one_renewal(isp):
    line = await isp.line(days_left=5)
    await isp.automate(line)
    for shillings in (600, 400):
        await isp.deposit(shillings, "AB102")

    assert await isp.bills() == [(1000, "cancelled"), (400, "paid")]
    assert (await isp.end(line), await isp.credit(line)) == (end_of(line) + 30 * DAY, 0)


async def test_a_payment_that_is_reversed_is_billed_again(merchant, isp):
    line = await isp.line(days_left=5)
    await isp.automate(line)
    await isp.reverse(await isp.pay(1000), 1000)

    assert (len(await isp.bills()), await isp.end(line)) == (2, end_of(line))
    assert [each["status"] for each in await merchant.all("orders")] == ["reversed", "pending"]


async def test_no_second_bill_follows_one_that_a_person_cancelled_or_sent(world, merchant, isp):
    first, second = await isp.line(days_left=5), await isp.line(days_left=5, shillings=2000)
    await isp.automate(first)
    await merchant.post(f"/v1/bills/{(await merchant.all('bills'))[0]['id']}/cancel")
    await merchant.order("INV1", 200_000, customer="AB102")
    await isp.ask(second, order="INV1")
    await isp.automate(second)
    await world.advance(days=6)

    assert await isp.bills() == [(1000, "cancelled"), (2000, "sent")]


async def test_a_bill_waits_for_daytime_and_none_comes_once_they_are_off(world, merchant, isp):
    line, other = await isp.line(days_left=7.5), await isp.line(days_left=7.5, shillings=2000)
    for each in (line, other):
        await isp.automate(each)
    settings = await isp.automate(other, enabled=False)
    assert settings == await merchant.get(f"/v1/subscriptions/{other['id']}/automatic-bills")
    await world.advance(hours=13)
    assert await isp.bills() == []
    await world.advance(hours=10)

    assert await isp.bills() == [(1000, "sent")]


@pytest.mark.parametrize("is_automatic", [False, True])
@pytest.mark.parametrize("remedy", ["void", "move", "correct"])
async def test_a_bill_that_was_paid_by_mistake_is_sent_again(merchant, isp, remedy, is_automatic):
    line = await isp.line(days_left=5, shillings=1500)
    await (isp.automate(line) if is_automatic else isp.ask(line))
    receipt = await enter(merchant, 1500, customer="AB102")
    assert await isp.bills() == [(1500, "paid")]

    if remedy == "move":
        await merchant.customer("AB103")
        await merchant.post(f"/v1/receipts/{receipt['id']}/assign", {"customer": "AB103", "reason": "Theirs"})
    else:
        await (void(merchant, receipt) if remedy == "void" else correct(merchant, receipt, 500))

    owed = 1000 if remedy == "correct" else 1500
    assert await isp.bills() == [(1500, "cancelled"), (owed, "sent")]
    (order,) = await merchant.all("orders")
    assert (order["status"], await isp.end(line)) == ("pending", end_of(line))
    await enter(merchant, owed, order=order["reference"])
    await isp.bills()
    assert (await state(merchant, order), await isp.end(line)) == (("paid", 150_000), end_of(line) + 30 * DAY)
    assert (len(isp.biller.cancelled), await isp.credit(line)) == (2, 0)


async def test_a_bill_whose_paybill_payment_was_another_customers_is_sent_again(merchant, isp):
    line = await isp.line()
    await isp.deposit(1000, (await isp.ask(line)).json["order"])
    await merchant.customer("AB103")
    (receipt,) = await merchant.all("receipts")
    await merchant.post(f"/v1/receipts/{receipt['id']}/assign", {"customer": "AB103", "reason": "Theirs"})

    assert (await isp.bills(), await isp.end(line)) == ([(1000, "cancelled"), (1000, "sent")], end_of(line))


async def test_someone_who_has_really_paid_since_the_slip_is_not_billed_again(world, merchant, isp):
    line = await isp.line()
    await isp.ask(line)
    receipt = await enter(merchant, 1000, customer="AB102")
    await world.advance(hours=1)
    await isp.deposit(1000, "AB102")
    await void(merchant, receipt)

    assert (await isp.bills(), await isp.end(line)) == ([(1000, "cancelled")], end_of(line) + 30 * DAY)
