import asyncio
import re
from datetime import UTC, datetime, timedelta

import pytest

from risiti.console.forms import minor_units
from risiti.errors import Invalid
from risiti.features.operations import pruning
from risiti.features.reports import search, tallies
from risiti.infra.audit import Actor
from risiti.rails import safaricom
from risiti.tenants import tenants
from tests.console.business import CODE, draft, furnish
from tests.support.console import signed_in
from tests.support.helpers import eventually
from tests.support.money_out import paid_in

SMS = f"{CODE} Confirmed. Ksh1,000.00 sent to A BUSINESS for account AB102 on 3/3/26 at 9:15 AM Cost, Ksh0.00."


@pytest.fixture
async def owner(merchant):
    return await signed_in(merchant, email="owner@example.com")


async def totals(merchant, days=30):
    return await tallies.totals(merchant.world.db, merchant.tenant, merchant.world.clock.now(), days)


@pytest.mark.parametrize("typed", ["1500", " 1,500 ", "1 500.00", "Ksh 1,500", "KES1500", "1500/="])
def test_an_amount_is_read_as_people_type_it(typed):
    assert minor_units(typed, "KES") == 150_000


@pytest.mark.parametrize("typed", ["", "1,50", "1.500,00", "1.005", "-5", "1e3", "9" * 5000, "5.000", "Ksh -5", "(5)"])
def test_a_doubtful_amount_is_refused(typed):
    with pytest.raises(Invalid):
        minor_units(typed, "KES")


async def test_an_empty_console_says_what_to_do_first(owner):
    page = await owner.get("/console")
    assert "Three steps to your first payment" in page.text
    assert "/console/setup/connections" in page.links


async def test_a_pasted_sms_leads_to_the_whole_story_and_its_retry_button(world, merchant, cluster, owner):
    ids = await furnish(merchant, cluster)
    page = await owner.get("/console/search", q=SMS)

    assert page.path == f"/console/receipts/{ids['receipts']}"
    story = [
        "Payment request created by your system (API key)",
        "Reported by M-Pesa Booked",
        "M-Pesa → to Sample Customer's credit KES 1,000.00",
        "Payment request paid",
    ]
    assert re.search(".*".join(map(re.escape, story)), page.text)
    assert page.text.count("Duplicate The same money") == 2
    for told in (
        "Subscription income",
        "Subscription renewed",
        "Updating the internet login Done",
        "customer Sent To +254700000001",
    ):
        assert told in page.text
    assert "Webhook to your system Gave up" in page.text

    world.shop.status = 200
    await merchant.patch(f"/v1/endpoints/{ids['endpoints']}", {"enabled": True})
    assert (await owner.send(page.form("Retry now"))).path == page.path
    await world.until_idle()
    assert "Webhook to your system Done" in (await owner.get(page.path)).text
    assert len(world.shop.events("payment.completed")) == 1


async def test_a_duplicate_that_began_first_is_still_told_after_the_booking(world, merchant, mpesa, owner):
    await mpesa.confirm(CODE, 10, "AB102")
    world.clock.advance(timedelta(seconds=-1))  # As when it read the clock, and then lost the race for the lock.
    await mpesa.confirm(CODE, 10, "AB102")
    assert re.search("Booked .* ledger .* Duplicate", (await owner.get("/console/search", q=CODE)).text)


async def test_search_finds_whatever_a_payer_can_quote(world, merchant, mpesa):
    await merchant.customer("AB-102", name="Mfano O'Sample Tatu", phone="0711000102")
    await merchant.order("INV 77")
    await mpesa.pay(reference="Web-9", phone="0711000102")
    hashed = safaricom.payer_key("254711000102").removeprefix("phone:")
    await mpesa.confirm(CODE, 10, "ab102", MSISDN=hashed)
    await mpesa.confirm("UCE1AAA002", 20, "xy 9", MSISDN="2547 ***** 102", FirstName="Stranger")
    await mpesa.confirm("UCE1AAA003", 30, "ab102", MSISDN="25472****102")

    async def find(typed):
        found = await search.search(world.db, merchant.tenant, typed)
        return {
            *(each.number for each in found.receipts),
            *(f"perhaps {each.number}" for each in found.masked),
            *(each.account_number for each in found.customers),
            *(each.reference for each in (*found.orders, *found.payments)),
        }

    by_phone = {CODE, "perhaps UCE1AAA002", "AB-102", "Web-9"}
    expected = dict.fromkeys(("0711000102", "+254 711 000 102", "254711000102", "711-000-102"), by_phone)
    expected |= {typed: {CODE} for typed in (CODE, " uce1aaa001 ")}
    expected |= {typed: {CODE, "AB-102"} for typed in (SMS, f"Paid KES 10 to AB102. M-Pesa ref {CODE}.")}
    expected |= {typed: {"AB-102"} for typed in ("ab 102", "AB1", "tatu mfa", "o'sample")}
    expected |= {"inv-77": {"INV 77"}, "Web-9": {"Web-9"}, "XY-9": {"UCE1AAA002"}, "strang": {"UCE1AAA002"}}
    expected |= {typed: set() for typed in ("", "%", "_", "' & !(:*", "\\", "x" * 5000, "漢" * 1000)}
    assert {typed: await find(typed) for typed in expected} == expected


async def test_an_unknown_code_is_asked_about_and_booked(world, merchant, owner):
    mpesa = await merchant.connect("mpesa", webhooks=False)
    moved = await mpesa.simulator.deposit(mpesa.account, 40_000, "AB102")

    page = await owner.send((await owner.get("/console/search", q=moved.number)).form("Ask M-Pesa"))
    await world.advance(seconds=10)

    assert moved.number in (await owner.get(page.path)).text
    assert [each["number"] for each in await merchant.all("receipts")] == [moved.number]


async def test_a_stray_payment_is_assigned_to_the_suggested_customer(merchant, mpesa, owner):
    customer = await merchant.customer("AB102")
    await mpesa.confirm(CODE, 450, "AB1O2")

    refused = await owner.submit("/console/reviews", "Assign", customer="NOBODY")
    assert (refused.status, refused.form("Assign").values["customer"]) == (404, "NOBODY")
    assert "There is no customer NOBODY." in refused.form("Assign").text
    page = await owner.agree(await owner.send(refused.form("Give to AB102")))

    assert "KES 450.00 is assigned to A customer. Open Decided Nothing to review" in page.text
    assert await merchant.credit(customer) == 45_000
    decided = await owner.get("/console/reviews", status="resolved")
    assert "Assigned to A customer" in decided.text and "by owner@example.com" in decided.text


async def test_cash_is_credited_once_however_its_form_comes_again(world, merchant, owner):
    customer = await merchant.customer("AB102")
    refused = await owner.submit("/console/receipts/new?customer=AB102", "Record it", amount="1,50")
    form = refused.form("Record it")
    assert "Amount must be a number" in form.text

    pages = await asyncio.gather(*(owner.send(form, amount="1,500") for _ in range(5)))
    changed = await owner.send(form, amount="15")
    await world.db.execute("DELETE FROM risiti_idempotency_keys")  # As after a crash, or a week.
    pages.append(await owner.send(form, amount="1,500"))

    assert len({page.path for page in pages}) == 1
    assert (changed.status, "sent before with other values" in changed.text) == (409, True)
    assert await merchant.credit(customer) == 150_000


async def test_a_voided_receipt_leaves_the_credit_and_the_totals(merchant, owner):
    customer = await merchant.customer("AB102")
    page = await owner.submit("/console/receipts/new?customer=AB102", "Record it", amount="900")
    assert (await totals(merchant)).collected_minor == 90_000

    page = await owner.submit(f"{page.path}/void", "Show the effect", reason="A typing slip")
    page = await owner.send(page.form("Confirm"))

    assert "A typing slip by owner@example.com" in page.text and "Receipt voided" in page.text
    assert (await merchant.credit(customer), (await totals(merchant)).collected_minor) == (0, 0)


@pytest.mark.parametrize(("name", "status"), [("a\x00", 400), ("a" * 2_000_000, 413)], ids=["NUL", "2 MB"])
async def test_an_unfit_form_is_refused_with_a_page(owner, name, status):
    page = await owner.submit("/console/customers/new", "Save", name=name, account_number="AB102")
    assert (page.status, "That did not work" in page.text) == (status, True)


async def test_a_payout_leaves_once_and_only_when_confirmed(world, merchant, mpesa, owner):
    path = f"/console/payouts/confirm/{await draft(owner)}"
    tabs = [await owner.get(path) for _ in range(2)]
    assert "KES 1,200.00 To +254700000004" in tabs[0].text
    assert await merchant.all("payouts") == []

    await asyncio.gather(*(owner.send(tab.form("Send KES 1,200.00")) for tab in tabs * 2))

    (payout,) = await merchant.all("payouts")
    await merchant.becomes("payouts", payout, "completed")
    assert (await owner.get(path)).path == f"/console/payouts/{payout['id']}"
    assert [moved.amount_minor for moved in mpesa.money] == [120_000]
    assert (await (await signed_in(merchant)).get(path)).status == 404


async def test_a_part_refund_goes_back_once(merchant, paystack, owner):
    path = f"/console/receipts/{(await paid_in(paystack))['id']}/refund"
    assert "Only NGN 1,000.00 of receipt" in (await owner.submit(path, "Continue", amount="1,000.01")).text

    form = (await owner.submit(path, "Continue", amount="300")).form("Refund NGN 300.00")
    await asyncio.gather(*(owner.send(form) for _ in range(3)))

    (refund,) = await merchant.all("refunds")
    assert (await merchant.becomes("payouts", refund, "completed"))["amount_minor"] == 30_000


async def test_a_payout_waits_for_its_one_time_password(merchant, paystack, owner):
    paystack.simulator.plan.payout = "otp"
    to = {"destination.bank_code": "058", "destination.account": "0123456789", "destination.name": "A SUPPLIER"}
    page = await owner.submit("/console/payouts/new?to=bank", "Continue", to, amount="500", currency="ngn")
    path = (await owner.send(page.form("Send NGN 500.00"))).path

    async def asked():
        return "1 payout needs a one-time password" in (await owner.get("/console")).text

    await eventually(asked)
    assert "One-time password was refused" in (await owner.submit(path, "/otp", otp="000000")).text
    await owner.submit(path, "/otp", otp="123456")
    await merchant.becomes("payouts", {"id": path.rpartition("/")[2]}, "completed")


async def test_the_overview_tells_declines_from_outages_and_counts_late_money_as_paid(world, merchant, mpesa, owner):
    await merchant.customer("AB102")
    late = await mpesa.pay()
    for payment, result in ((late, 1032), (await mpesa.pay(), 1032), (await mpesa.pay(), 1025)):
        await mpesa.call_back(payment, result=result)
    for _ in range(3):
        await mpesa.call_back(late, CODE)
    mpesa.simulator.plan.drop = 1
    await mpesa.simulator.deposit(mpesa.account, 40_000, "AB102")
    await world.advance(minutes=1)
    await merchant.post(f"/v1/connections/{mpesa.id}/reconcile")

    text = (await owner.get("/console")).text
    assert "Collected in 30 days KES 1,400.00 2 payments" in text
    assert re.search("by payers 1 .* paid: 1.* outages 1 .* stopped 2 .* Recovered KES 400.00 1 payment ", text)


async def test_days_are_the_tenants_own_and_folding_changes_no_total(world):
    merchant = await world.merchant(time_zone="Asia/Kathmandu")  # Its day begins at 18:15 UTC.
    mpesa = await merchant.connect("mpesa")
    midnight = datetime.now(UTC).replace(hour=18, minute=15, second=0) - timedelta(days=3)
    for number, seconds in enumerate((-1, 0, 1, 3600)):
        await mpesa.confirm(f"UCE1AAA00{number}", 10**number, "AB102", at=midnight + timedelta(seconds=seconds))
    before = await totals(merchant)
    assert before.collected == {mpesa.id: {midnight.date(): 100, midnight.date() + timedelta(1): 111_000}}

    await mpesa.confirm("UCE1AAA000", 1, "AB102", at=midnight - timedelta(seconds=1))
    await pruning.set_timer(world.db, world.clock.now() - timedelta(hours=1))
    await world.until_idle()

    after = await totals(merchant)
    assert (after.collected, after.counts["duplicate"]) == (before.collected, 1)
    assert [tuple(row) for row in await world.db.fetch("SELECT count(*), every(folded) FROM tallies")] == [(3, True)]


async def test_a_suspended_business_is_signed_out(world, merchant, owner):
    form = tenants.Suspension(suspended=True)
    await tenants.set_suspended(world.db, Actor.engine(merchant.tenant.id), form, world.clock.now())
    assert (await owner.get("/console")).path.startswith("/console/sign-in")
