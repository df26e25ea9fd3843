"""Each correction is a form with a reason, a page that shows its effect, and one confirmation."""

import asyncio
from datetime import timedelta

import pytest

from tests.features.subscriptions.isp import DAY, NAIROBI, Isp
from tests.support.console import signed_in
from tests.support.corrections import enter, reverse


@pytest.fixture
def isp(world, merchant, mpesa):
    return Isp(world, merchant, mpesa)


@pytest.fixture
async def owner(merchant):
    return await signed_in(merchant, "owner", "owner@example.com")


@pytest.fixture
async def clerk(merchant):
    return await signed_in(merchant, "clerk", "clerk@example.com")


def page_of(subscription):
    return f"/console/customers/{subscription['customer']}"


def said(moment):
    local = moment.astimezone(NAIROBI)
    return f"{local.day} {local:%b %Y, %H:%M}"


async def ask(visitor, start, link, **values):
    """Follows the link on the page at `start`, and fills the form in."""
    (path,) = {each for each in (await visitor.get(start)).links if each.endswith(link)}
    return await visitor.submit(path, "Show the effect", {"reason": "A slip"} | values)


async def confirm(visitor, preview):
    page = await visitor.send(preview.form("Confirm"))
    assert page.status == 200, page.text
    await visitor.world.until_idle()
    return page


async def test_credit_is_adjusted_once_and_only_when_confirmed(world, merchant, owner):
    customer = await merchant.customer("AB102")
    home = f"/console/customers/{customer['id']}"
    preview = await ask(owner, home, "/adjust", amount="1,500")
    assert "Their credit goes from KES 0.00 to KES 1,500.00." in preview.text
    assert await merchant.credit(customer) == 0

    tabs = [preview, await owner.get(preview.path)]
    pages = await asyncio.gather(*(owner.send(tab.form("Confirm")) for tab in tabs * 2))
    await world.db.execute("DELETE FROM risiti_idempotency_keys")  # As after a crash, or a week.
    pages += [await owner.send(preview.form("Confirm")), await owner.get(preview.path)]

    assert {page.path for page in pages} == {home}
    assert "You had confirmed this already" in pages[-1].text
    assert "Credit adjusted KES 1,500.00: A slip by owner@example.com" in pages[-1].text
    assert await merchant.credit(customer) == 150_000
    await confirm(owner, await ask(owner, home, "/adjust", direction="take", amount="400"))
    assert await merchant.credit(customer) == 110_000


async def test_an_effect_that_has_changed_is_shown_again_and_not_done(isp, owner):
    line = await isp.subscriber()
    preview = await ask(owner, page_of(line), "/adjust", amount="600")
    assert "It stays expired." in preview.text
    await isp.pay(500)

    again = await owner.send(preview.form("Confirm"))

    assert (again.status, "The effect has changed" in again.text, await isp.credit(line)) == (409, True, 500)
    assert "from KES 500.00 to KES 100.00" in again.text and "It is expired, and will be active." in again.text
    await confirm(owner, again)
    assert await isp.credit(line) == 100


@pytest.mark.parametrize(("minutes", "status"), [(5, 200), (120, 409)])
async def test_time_that_starts_at_once_may_end_a_little_later_than_was_shown(world, isp, clerk, minutes, status):
    preview = await ask(clerk, page_of(await isp.subscriber()), "/extend", period="P1D")
    await world.advance(minutes=minutes)
    assert (await clerk.send(preview.form("Confirm"))).status == status


async def test_the_longest_reason_is_kept_whole_and_nobody_else_can_confirm_it(merchant, isp, clerk, owner):
    preview = await ask(clerk, page_of(await isp.subscriber()), "/extend", reason="🙂" * 500)
    assert (await owner.get(preview.path)).status == 404
    assert "🙂" * 500 in (await confirm(clerk, preview)).text


async def test_a_missing_reason_or_a_refusal_shows_beside_the_form(merchant, isp, clerk):
    line = await isp.subscriber(login="one")
    await isp.subscriber(account="AB103", login="two")

    blank = await ask(clerk, page_of(line), "/login", login="three", reason=" ")
    taken = await ask(clerk, page_of(line), "/login", login="two")

    assert "Reason is needed." in blank.form("Show the effect").text
    assert "has the login two" in taken.form("Show the effect").text
    assert taken.form("Show the effect").values["reason"] == "A slip"


async def test_a_login_form_left_open_does_not_undo_a_colleagues_change(merchant, isp):
    line, clerk = await isp.subscriber(login="one"), await signed_in(merchant, "clerk")
    form = (await clerk.get(f"/console/subscriptions/{line['id']}/login")).form("Show the effect")
    await merchant.patch(f"/v1/subscriptions/{line['id']}", {"login": "theirs"})

    assert "changed by someone else" in (await clerk.send(form, login="mine", reason="A slip")).text
    await confirm(clerk, await clerk.send(form, reason="A slip"))

    assert (await isp.fresh(line))["login"] == "theirs"


async def test_a_refusal_names_the_forms_own_inputs_and_local_times(world, merchant, isp, mpesa):
    line = await isp.subscriber()
    await isp.pay(1000)
    await world.advance(days=2, hours=1)
    clerk, used_until = await signed_in(merchant, "clerk"), await isp.end(line) - 28 * DAY
    for reference in ("INV-1", "INV-2"):
        await merchant.order(reference)
    await mpesa.confirm("UCE1AAA001", 1500, "INV-1")
    (receipt,) = await merchant.all("receipts", number="UCE1AAA001")
    start = f"/console/receipts/{receipt['id']}"

    too_early = await ask(clerk, page_of(line), "/set-end", until="2020-01-01T00:00")
    assert f"Paid until must not be before {said(used_until)}" in too_early.text
    assert "tick “Move all of it, and reverse the order”" in (await ask(clerk, start, "/assign", order="INV-2")).text
    preview = await ask(clerk, start, "/assign", order="INV-2", reverse_order="true")
    assert "Order INV-1 It will be reversed." in preview.text and "Order INV-2 It will be paid." in preview.text


async def test_a_year_given_for_a_day_is_put_right_by_setting_the_end(merchant, isp, clerk):
    line = await isp.subscriber(days_left=3)
    right = (await isp.end(line) + DAY).replace(second=0, microsecond=0)
    await merchant.post(f"/v1/subscriptions/{line['id']}/extend", {"period": "P1Y", "reason": "An outage"})
    wrong = await isp.end(line)

    preview = await ask(clerk, page_of(line), "/set-end", until=f"{right.astimezone(NAIROBI):%Y-%m-%dT%H:%M}")
    assert f"Its end moves from {said(wrong)} to {said(right)}." in preview.text
    page = await confirm(clerk, preview)

    assert await isp.end(line) == right
    assert f"End date set A slip Paid until {said(right)} . by clerk@example.com" in page.text
    assert f"Time given An outage Paid until {said(wrong)} . by your system" in page.text


async def test_a_change_of_plan_can_wait_be_called_off_or_happen_now(isp, clerk):
    line, fast = await isp.subscriber(), await isp.plan(2000, name="Fast")
    await isp.pay(1000)
    end = await isp.end(line)

    preview = await ask(clerk, page_of(line), "/plan", plan=fast["id"], when="period_end")
    assert f"The plan becomes Fast on {said(end)}." in preview.text
    assert f"Changes to Fast on {said(end)}" in (await confirm(clerk, preview)).text

    preview = await ask(clerk, page_of(line), "/plan")
    assert "The change to Fast is called off." in preview.text
    assert "Changes to Fast" not in (await confirm(clerk, preview)).text

    preview = await ask(clerk, page_of(line), "/plan", plan=fast["id"])
    assert "The plan becomes Fast now." in preview.text
    assert "Plan changed to Fast A slip by clerk@example.com" in (await confirm(clerk, preview)).text
    assert abs(await isp.end(line) - (end - 15 * DAY)) < timedelta(minutes=1)


async def test_a_cancelled_subscription_is_restored_and_its_login_edited(isp, clerk):
    line = await isp.subscriber(login="ab102")
    await isp.pay(2000)
    end = await isp.end(line)

    for link, values, sentence, credit in (
        ("/cancel", {}, "The login ab102 stops working.", 1000),
        ("/restore", {}, "It is cancelled, and will be active.", 0),
        ("/suspend", {}, "It is active, and will be suspended.", 0),
        ("/resume", {}, "The login ab102 starts working.", 0),
        ("/login", {"login": "new"}, "The login ab102 stops working. The login new starts working.", 0),
        ("/login", {"login": ""}, "The login new stops working.", 0),
    ):
        preview = await ask(clerk, page_of(line), link, **values)
        assert sentence in preview.text
        page = await confirm(clerk, preview)
        assert await isp.credit(line) == credit

    assert (await isp.end(line), (await isp.fresh(line))["login"]) == (end, None)
    for title in ("Cancelled", "Restored", "Suspended", "Resumed", "Login changed to new", "Login removed"):
        assert f"{title} A slip by clerk@example.com" in page.text


async def test_a_wrong_amount_is_corrected_and_shows_on_both_pages(world, merchant, isp):
    line = await isp.subscriber(await isp.plan(150, "P7D"))
    receipt = await enter(merchant, 1500, customer="AB102")
    await world.advance(days=1)
    clerk, wrong = await signed_in(merchant, "clerk", "clerk@example.com"), await isp.end(line)

    preview = await ask(clerk, f"/console/receipts/{receipt['id']}", "/correct", amount="150")
    assert "Its amount changes from KES 1,500.00 to KES 150.00." in preview.text
    assert f"Its end moves from {said(wrong)} to {said(wrong - 63 * DAY)}. It stays active." in preview.text
    page = await confirm(clerk, preview)

    assert (await isp.end(line), await isp.credit(line)) == (wrong - 63 * DAY, 0)
    told = "Receipt corrected From KES 1,500.00 to KES 150.00: A slip by clerk@example.com"
    assert told in page.text and told in (await clerk.get(page_of(line))).text


async def test_a_move_shows_what_happens_to_both_customers(world, merchant, isp):
    wrong, right = await isp.subscriber(login="wrong"), await isp.subscriber(account="AB103", login="right")
    await merchant.patch(f"/v1/customers/{right['customer']}", {"name": "The payer"})
    await isp.confirm_cutoffs()
    receipt = await enter(merchant, 1000, customer="AB102")
    await world.advance(days=3)
    clerk = await signed_in(merchant, "clerk", "clerk@example.com")

    preview = await ask(clerk, f"/console/receipts/{receipt['id']}", "/assign", customer="AB103")
    assert "It moves from A customer to The payer." in preview.text
    assert "The login wrong stops working." in preview.text and "The login right starts working." in preview.text
    assert "A slip by clerk@example.com" in (await confirm(clerk, preview)).text

    assert [(await isp.fresh(each))["status"] for each in (wrong, right)] == ["expired", "active"]
    assert (await isp.credit(wrong), await isp.credit(right)) == (0, 0)
    assert len(await isp.told("receipt.settled")) == 2  # One for each customer, though the job ran as well.
    for each in (wrong, right):
        assert "Receipt given to The payer A slip by clerk@example.com" in (await clerk.get(page_of(each))).text


async def test_a_reversal_leaves_a_debt_that_only_an_owner_can_write_off(world, merchant, isp):
    line = await isp.subscriber(await isp.plan(3000))
    receipt = f"/console/receipts/{(await enter(merchant, 3000, customer='AB102'))['id']}"
    await world.advance(days=3, hours=1)
    clerk, owner = [await signed_in(merchant, role, f"{role}@example.com") for role in ("clerk", "owner")]

    preview = await ask(clerk, receipt, "/reverse", reason="Handed back")
    assert "Their credit goes from KES 0.00 to a debt of KES 300.00." in preview.text
    await confirm(clerk, preview)
    assert "An owner can write this debt off" in (await clerk.get("/console/reviews")).text
    await confirm(owner, await ask(owner, "/console/reviews", "/adjust?currency=KES", reason="Goodwill"))

    assert (await isp.credit(line), await isp.debts_in_review()) == (0, [])
    for path in (receipt, page_of(line)):
        text = (await clerk.get(path)).text
        assert "Receipt reversed KES 3,000.00: Handed back by clerk@example.com" in text
        assert "Credit adjusted KES 300.00: Goodwill by owner@example.com" in text


async def test_a_voided_reversal_shows_who_undid_it(merchant, mpesa, clerk):
    customer = await merchant.customer("AB102")
    await mpesa.confirm("UCE1AAA001", 900, "AB102")
    (receipt,) = await merchant.all("receipts")
    reversal = await reverse(merchant, receipt)
    await confirm(clerk, await ask(clerk, f"/console/receipts/{reversal['id']}", "/void"))

    assert await merchant.credit(customer) == 90_000
    assert (
        "reversal undone KES 900.00: A slip by clerk@" in (await clerk.get(f"/console/customers/{customer['id']}")).text
    )
    assert "Receipt had its reversal undone" in (await clerk.get(f"/console/receipts/{receipt['id']}")).text


async def test_a_voided_receipt_stays_in_its_customers_corrections(merchant, clerk):
    customer = await merchant.customer("AB102")
    receipt = await enter(merchant, 900, customer="AB102")
    await confirm(clerk, await ask(clerk, f"/console/receipts/{receipt['id']}", "/void"))

    assert await merchant.credit(customer) == 0
    assert "Receipt voided A slip by clerk@" in (await clerk.get(f"/console/customers/{customer['id']}")).text


@pytest.mark.parametrize(("action", "minor"), [("use_other_amount", 15_000), ("dismiss", 150_000)])
async def test_either_amount_can_be_chosen_in_a_review(merchant, mpesa, clerk, action, minor):
    customer = await merchant.customer("AB102")
    for shillings in (1500, 150):
        await mpesa.confirm("UCE1AAA001", shillings, "AB102")

    preview = await ask(clerk, "/console/reviews", "/amount", action=action)
    assert ("from KES 1,500.00 to KES 150.00" in preview.text) == (action == "use_other_amount")
    assert "A slip by clerk@example.com" in (await confirm(clerk, preview)).text

    assert (await merchant.credit(customer), await merchant.open_reviews()) == (minor, [])


async def test_one_transfer_pays_a_second_order_from_credit(merchant, mpesa, clerk):
    customer = await merchant.customer("AB102")
    _, second = [await merchant.order(reference, customer="AB102") for reference in ("INV-1", "INV-2")]
    start = f"/console/orders/{second['id']}"
    assert "Pay from credit" not in (await clerk.get(start)).text
    await mpesa.confirm("UCE1AAA001", 2000, "INV-1")

    preview = await ask(clerk, start, "/pay-from-credit")
    assert "Order INV-2 It will be paid." in preview.text and "from KES 1,000.00 to KES 0.00" in preview.text
    await confirm(clerk, preview)

    assert ([each["status"] for each in await merchant.all("orders")], await merchant.credit(customer)) == (
        ["paid"] * 2,
        0,
    )
    text = (await clerk.get(f"/console/customers/{customer['id']}")).text
    assert "Order INV-2 paid from credit KES 1,000.00: A slip by clerk@example.com" in text


async def test_a_request_for_payment_names_one_of_several_lines(world, merchant, isp, mpesa, clerk):
    first = await isp.subscriber(days_left=1)
    form = {"customer": "AB102", "plan": first["plan"], "paid_until": (world.clock.now() + 9 * DAY).isoformat()}
    second = await merchant.post("/v1/subscriptions", form)
    ends = [await isp.end(each) for each in (first, second)]

    values = {"subscription": second["id"], "amount": "1,000", "phone": "0700000001"}
    await clerk.submit(f"{page_of(first)}/request", "Send the request", values)
    (payment,) = await merchant.all("payments")
    await mpesa.call_back(payment, "UCE1AAA001")
    await world.until_idle()

    assert [await isp.end(each) for each in (first, second)] == [ends[0], ends[1] + 30 * DAY]


async def test_a_request_through_a_checkout_gives_the_link_to_send(merchant, paystack, clerk):
    customer = await merchant.customer("AB102", email="payer@example.com")
    page = await clerk.submit(f"/console/customers/{customer['id']}/request", "Send", amount="500", currency="NGN")

    (payment,) = await merchant.all("payments")
    assert f"Send this link to the payer {payment['checkout_url']}" in page.text


async def test_a_correction_that_takes_back_many_periods_is_one_line_of_history(world, merchant, isp):
    line = await isp.subscriber()
    form = {"amount_minor": 1_000_000, "currency": "KES", "customer": line["customer"]}
    cash = await merchant.post("/v1/receipts", form)
    await world.until_idle()

    await merchant.post(f"/v1/receipts/{cash['id']}/correct", {"amount_minor": 100_000, "reason": "A slip"})
    await world.until_idle()

    history = (await (await signed_in(merchant)).get(page_of(line))).text
    assert history.count("time taken back") == 1
    assert "time taken back, 9 times KES 1,000.00 returned to their credit" in history
