"""A subscriber who was told an end or a sum that no longer holds is told the new one, once."""

from datetime import timedelta

import pytest

from tests.features.subscriptions.isp import DAY, NAIROBI, Isp, end_of
from tests.support.corrections import correct, void


class TextingIsp(Isp):
    def __init__(self, world, merchant, mpesa, sms):
        super().__init__(world, merchant, mpesa)
        self.sms, self._read = sms, 0
        self.pay_to = f"paybill {mpesa.account}, account AB102"

    async def line(self, days_left=None, shillings=1000, login=None, **terms):
        form = {"customer": "AB102", "plan": (await self.plan(shillings, **terms))["id"], "login": login}
        if days_left is not None:
            form["paid_until"] = (self.world.clock.now() + days_left * DAY).isoformat()
        return await self.merchant.post("/v1/subscriptions", form)

    async def news(self):
        """The texts since the last call."""
        await self.world.until_idle()
        texts, self._read = self.sms.sent[self._read :], len(self.sms.sent)
        return [each.text.removeprefix("TEST A business: ") for each in texts]

    async def until(self, line):
        return f"{(await self.end(line)).astimezone(NAIROBI):%-d %b %Y %H:%M}"

    async def paid_up(self, line, name="Home"):
        return f"your {name} is now paid up to {await self.until(line)}."

    async def set_price(self, line, shillings):
        await self.merchant.patch(f"/v1/plans/{line['plan']}", {"amount_minor": shillings * 100})
        await self.world.until_idle()

    async def set_end(self, line, until):
        form = {"until": until.isoformat(), "reason": "A slip"}
        await self.merchant.post(f"/v1/subscriptions/{line['id']}/set-end", form)

    async def adjust(self, shillings):
        form = {"customer": "AB102", "amount_minor": shillings * 100, "currency": "KES", "reason": "Goodwill"}
        await self.merchant.post("/v1/adjustments", form)

    async def cash(self, shillings):
        form = {"customer": "AB102", "amount_minor": shillings * 100, "currency": "KES"}
        return await self.merchant.post("/v1/receipts", form)


@pytest.fixture
async def isp(world, merchant, mpesa, sms, customer):
    await world.advance_to(hour=10)
    return TextingIsp(world, merchant, mpesa, sms)


@pytest.fixture
async def renewed(isp):
    """A line whose customer has been told its end, by the receipt for it."""
    line = await isp.line(days_left=10)
    line["code"] = await isp.pay(1000)
    assert [text.endswith(f"paid up to {await isp.until(line)}.") for text in await isp.news()] == [True]
    return line


@pytest.fixture
async def reminded(world, isp):
    line = await isp.line(days_left=4, reminders=["P3D"])
    await world.advance(days=1)
    assert await isp.news() == [f"your Home ends on {await isp.until(line)}. Pay KES 1,000 to {isp.pay_to} to renew."]
    return line


@pytest.mark.parametrize("cause", ["reversal", "move", "plan change", "set-end", "extension", "adjustment"])
async def test_a_new_end_is_told_once_whatever_moved_it(world, merchant, isp, renewed, cause):
    before = await isp.end(renewed)
    if cause == "reversal":
        await isp.reverse(renewed["code"], 1000)
    elif cause == "move":
        await merchant.customer("AB103")
        (receipt,) = await merchant.all("receipts")
        await merchant.post(f"/v1/receipts/{receipt['id']}/assign", {"customer": "AB103", "note": "Theirs"})
    elif cause == "plan change":
        await isp.change(renewed, plan=(await isp.plan(4000))["id"])
    elif cause == "set-end":
        await isp.set_end(renewed, before + DAY)
    elif cause == "extension":
        await merchant.post(f"/v1/subscriptions/{renewed['id']}/extend", {"period": "P2D", "reason": "An outage"})
    else:
        await isp.adjust(1000)

    moved = f"KES 1,000 ({renewed['code']}) was not for account AB102, and has been moved. Y"
    assert await isp.news() == [(moved if cause == "move" else "y") + (await isp.paid_up(renewed))[1:]]
    assert await isp.end(renewed) != before
    await isp.change(renewed, login="another")
    await world.advance(days=1)
    assert await isp.news() == []


async def test_someone_who_was_told_nothing_hears_of_no_change(isp):
    line = await isp.line(days_left=10)
    await isp.set_end(line, end_of(line) + DAY)
    await isp.set_price(line, 800)

    assert await isp.news() == []


async def test_a_new_price_is_told_only_to_those_who_were_asked_for_the_old_one(isp, reminded):
    await isp.set_price(reminded, 800)
    until = await isp.until(reminded)
    assert await isp.news() == [
        f"your Home is paid up to {until}. The sum to renew it is now KES 800. Pay to {isp.pay_to}."
    ]

    await isp.pay(800)
    await isp.set_price(reminded, 700)
    assert [text.startswith("we received KES 800") for text in await isp.news()] == [True]


async def test_a_price_cut_that_lets_credit_renew_gives_the_new_end(isp, reminded):
    await isp.pay(800)
    assert [text.partition("AB102. ")[2] for text in await isp.news()] == [
        f"KES 200 is still due to renew. Pay to {isp.pay_to}."
    ]
    await isp.set_price(reminded, 800)

    (text,) = await isp.news()
    assert await isp.end(reminded) == end_of(reminded) + 30 * DAY
    assert f"paid up to {await isp.until(reminded)}" in text


@pytest.mark.parametrize("cause", ["reversal", "payout"])
async def test_losing_a_part_payment_gives_the_new_sum(merchant, isp, reminded, cause):
    code = await isp.pay(600)
    await isp.news()
    if cause == "reversal":
        await isp.reverse(code, 600)
    else:
        sender = await merchant.connect("mpesa")
        form = {"connection": sender.id, "amount_minor": 60_000, "currency": "KES", "customer": "AB102"}
        payout = await merchant.post("/v1/payouts", form | {"destination": {"phone": "0711000102"}})
        await merchant.becomes("payouts", payout, "completed")

    assert ["is now KES 1,000." in text for text in await isp.news()] == [True]


async def test_reversing_a_first_payment_says_that_nothing_is_paid(isp):
    await isp.line()
    code = await isp.pay(1000)
    await isp.news()
    await isp.reverse(code, 1000)

    assert await isp.news() == [f"your Home is not paid up. Pay KES 1,000 to {isp.pay_to} to start it."]


@pytest.mark.parametrize("grace", [None, "P5D"])
async def test_an_end_that_moves_into_the_past_gives_one_text(world, isp, grace):
    line = await isp.line(days_left=1, grace=grace)
    code = await isp.pay(1000)
    await world.advance(hours=1)
    await isp.news()
    await isp.reverse(code, 1000)
    await isp.news()
    await isp.set_end(line, world.clock.now() - DAY)

    assert await isp.news() == [f"your Home ended on {await isp.until(line)}. Pay KES 1,000 to {isp.pay_to} to renew."]


async def test_a_cancellation_is_told_and_so_is_its_undoing(isp, renewed):
    await isp.change(renewed, enabled=False)
    assert await isp.news() == ["your Home has been cancelled."]
    await isp.change(renewed, enabled=True)
    assert await isp.news() == [await isp.paid_up(renewed)]


async def test_a_suspended_customer_who_pays_is_told_why_nothing_happened(isp):
    line = await isp.line(days_left=10)
    await isp.change(line, suspended=True)
    await isp.pay(1000)
    (text,) = await isp.news()
    assert text.endswith("Your Home is suspended, so we keep it as credit. Please contact us.")

    await isp.change(line, suspended=False)
    assert await isp.news() == [await isp.paid_up(line)]


async def test_a_cash_receipt_quotes_no_id(isp):
    await isp.cash(600)

    assert await isp.news() == ["we received KES 600 (in cash) for account AB102. Thank you."]


async def test_a_corrected_receipt_gives_the_new_end(merchant, isp):
    line = await isp.line(days_left=10)
    receipt = await isp.cash(10_000)
    await isp.news()
    await merchant.post(f"/v1/receipts/{receipt['id']}/correct", {"amount_minor": 100_000, "reason": "A slip"})

    assert await isp.news() == [
        "your payment (in cash) for account AB102 was KES 1,000, not KES 10,000. "
        f"Your Home is now paid up to {await isp.until(line)}."
    ]
    assert await isp.end(line) == end_of(line) + 30 * DAY


VOIDED = "our receipt for KES 5,000 (in cash) on account AB102 was a mistake, and is cancelled."


async def test_a_voided_receipt_is_told_once(merchant, isp):
    receipt = await isp.cash(5000)
    await isp.news()
    await void(merchant, receipt)
    assert await isp.news() == [VOIDED]

    await isp.cash(50)
    assert await isp.news() == ["we received KES 50 (in cash) for account AB102. Thank you."]


async def test_a_void_and_the_time_that_it_took_are_one_text(merchant, isp):
    await isp.line(shillings=5000)
    receipt = await isp.cash(5000)
    await isp.news()
    await void(merchant, receipt)

    assert await isp.news() == [f"{VOIDED} Your Home is not paid up. Pay KES 5,000 to {isp.pay_to} to start it."]


async def test_a_corrected_amount_is_told_though_the_end_stays(merchant, isp):
    await isp.line(shillings=1500)
    receipt = await isp.cash(1900)
    await isp.news()
    await correct(merchant, receipt, 1600)

    assert await isp.news() == ["your payment (in cash) for account AB102 was KES 1,600, not KES 1,900."]


async def test_a_receipt_that_is_moved_and_moved_back_is_told_to_both_each_time(merchant, isp):
    await merchant.customer("AB103", phone="0711000103")
    receipt = await isp.cash(700)
    await isp.news()
    for loser, owner in (("AB102", "AB103"), ("AB103", "AB102")):
        await merchant.post(f"/v1/receipts/{receipt['id']}/assign", {"customer": owner, "reason": "Theirs"})

        assert sorted(await isp.news()) == [
            f"KES 700 (in cash) was not for account {loser}, and has been moved.",
            f"we received KES 700 (in cash) for account {owner}. Thank you.",
        ]


@pytest.mark.parametrize("right", [None, 500])
async def test_a_text_that_never_left_is_not_corrected(world, merchant, isp, right):
    isp.sms.plan.credit = 0
    receipt = await isp.cash(5000)
    assert await isp.news() == []
    await (correct(merchant, receipt, right) if right else void(merchant, receipt))
    await world.until_idle()
    isp.sms.plan.credit = 10
    await world.advance(hours=1)

    assert await isp.news() == (["we received KES 500 (in cash) for account AB102. Thank you."] if right else [])


async def test_a_customer_with_two_lines_is_told_which_was_renewed_and_which_ended(world, isp):
    home, shop = await isp.line(5, 1500, "home"), await isp.line(6, 4000, "shop")
    await isp.pay(1500)
    (text,) = await isp.news()
    assert text.endswith(f"You are paid up to {await isp.until(home)}. This is for Home (home).")

    await world.advance(days=6)
    assert await isp.news() == [
        f"your Home (shop) ended on {await isp.until(shop)}. Pay KES 4,000 to {isp.pay_to} to renew."
    ]


async def test_one_payment_for_two_lines_gives_each_end_once(isp):
    first, second = await isp.line(5, 1500), await isp.line(6, 4000)
    await isp.pay(5500)

    receipt, update = sorted(await isp.news())
    assert receipt.endswith(f"You are paid up to {await isp.until(second)}. This is for Home (line 2).")
    assert update == await isp.paid_up(first, "Home (line 1)")


async def test_a_new_end_waits_behind_the_receipt_that_gives_the_old_one(world, isp, sms):
    line = await isp.line(days_left=10)
    sms.plan.request = "outage"
    await isp.pay(1000)
    await world.advance(minutes=1)
    sms.plan.request = "answers"
    await isp.set_end(line, await isp.end(line) + DAY)
    assert await isp.news() == []
    for _ in range(2):
        await world.advance(minutes=10)

    assert (await isp.news())[1:] == [await isp.paid_up(line)]


async def test_a_tenant_that_sends_no_receipt_for_a_renewal_sends_nothing_in_its_place(merchant, isp, reminded):
    await merchant.patch("/v1/message-templates/receipt_renewed", {"enabled": False})
    await isp.pay(1000)

    assert await isp.news() == []


async def test_a_till_is_named_only_if_there_is_no_paybill(world, merchant, mpesa, isp, reminded):
    await merchant.connect("mpesa", credentials={"shortcode": "600200", "till_number": "5550001"})
    await isp.set_price(reminded, 900)
    await merchant.patch(f"/v1/connections/{mpesa.id}", {"enabled": False})
    await isp.set_price(reminded, 800)

    ways = [text.partition("Pay to ")[2] for text in await isp.news()]
    assert ways == [f"{isp.pay_to}.", "till 5550001 for account AB102."]


async def test_at_night_a_reminder_waits_for_the_morning_and_a_receipt_does_not(world, isp):
    await isp.line(days_left=3.5, reminders=["P3D"])
    await world.advance(hours=13)
    assert await isp.news() == []
    await isp.pay(100, "AB102")
    assert [text.startswith("we received") for text in await isp.news()] == [True]


@pytest.mark.parametrize(("prices", "asked"), [((), "1,000"), ((800,), "800"), ((800, 1000), "1,000")])
async def test_the_morning_brings_one_text_with_the_sum_that_holds_then(world, isp, prices, asked):
    line = await isp.line(days_left=3.5, reminders=["P3D"])
    await world.advance(hours=13)
    for price in prices:
        await isp.set_price(line, price)
    await world.advance(hours=8, minutes=58)
    assert await isp.news() == []
    await world.advance(minutes=3)

    assert [f"KES {asked}" in text for text in await isp.news()] == [True]


async def test_a_price_that_is_put_back_overnight_is_never_mentioned(world, isp, reminded):
    await world.advance(hours=12)
    for price in (100, 1000):
        await isp.set_price(reminded, price)
    await world.advance(hours=12)

    assert await isp.news() == []


async def test_a_reminder_does_not_wait_if_the_line_would_end_first(world, isp):
    await isp.line(days_left=timedelta(hours=16) / DAY, period="P1D", reminders=["PT2H"])
    await world.advance(hours=14)

    assert [text.startswith("your Home ends on") for text in await isp.news()] == [True]
