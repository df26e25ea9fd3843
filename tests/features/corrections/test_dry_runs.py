"""`?dry_run=true` gives a correction's effect, and leaves nothing behind."""

import asyncio

import asyncpg
import pytest

from risiti.features.corrections import previews
from risiti.features.subscriptions import adjustments
from risiti.idempotency import Keyed
from risiti.infra.audit import Actor
from risiti.infra.db import Overtaken
from risiti.outbox.wakeups import CHANNEL
from tests.features.subscriptions.isp import DAY, Isp
from tests.support.corrections import enter
from tests.support.helpers import every_row

DRY = {"dry_run": "true"}
WHY = {"reason": "A slip"}
ADJUSTMENT = {"customer": "AB102", "amount_minor": 50_000, "currency": "KES"} | WHY


@pytest.fixture
async def calls(world, merchant, mpesa):
    """One call of each correction, for a subscriber who paid 2,500 in cash for two periods three days ago."""
    isp = Isp(world, merchant, mpesa)
    await merchant.post("/v1/channels", world.sandbox.sms["africastalking"].channel())
    await merchant.post("/v1/endpoints", {"url": world.shop.url})
    plan, faster = await isp.plan(), await isp.plan(3000, name="Fast")
    line = await isp.subscriber(plan, login="ab102")
    await isp.subscriber(plan, "AB103", login="ab103")
    await isp.confirm_cutoffs()
    receipt = f"/v1/receipts/{(await enter(merchant, 2500, customer='AB102'))['id']}"
    await world.advance(days=3)
    order = await merchant.order("INV-1", 30_000, customer="AB102")
    for shillings in (100, 1200):
        await mpesa.confirm("UCE1AAA001", shillings, "AB103")
    await world.until_idle()
    (review,) = await merchant.all("reviews", kind="amount_differs")
    line, until = f"/v1/subscriptions/{line['id']}", (world.clock.now() + 10 * DAY).isoformat()
    return {
        "adjust": ("POST", "/v1/adjustments", ADJUSTMENT),
        "set-end": ("POST", f"{line}/set-end", {"until": until} | WHY),
        "extend": ("POST", f"{line}/extend", {"period": "P1D"} | WHY),
        "plan": ("PATCH", line, {"plan": faster["id"]}),
        "cancel": ("PATCH", line, {"enabled": False}),
        "correct": ("POST", f"{receipt}/correct", {"amount_minor": 100_000} | WHY),
        "reverse": ("POST", f"{receipt}/reverse", WHY),
        "void": ("POST", f"{receipt}/void", WHY),
        "assign": ("POST", f"{receipt}/assign", {"customer": "AB103"}),
        "pay-from-credit": ("POST", f"/v1/orders/{order['id']}/pay-from-credit", None),
        "resolve": ("POST", f"/v1/reviews/{review['id']}/resolve", {"action": "use_other_amount"}),
    }


async def standing(merchant):
    lines = await merchant.all("subscriptions")
    return {
        each["id"]: (
            each["balances"].get("KES", 0),
            [
                (
                    line["plan"],
                    line["status"],
                    (line["paid_until"] or "")[:13],
                    line["enabled"] and not line["cut_off_at"],
                )
                for line in lines
                if line["customer"] == each["id"]
            ],
        )
        for each in await merchant.all("customers")
    }


def foretold(effect, side):
    return {
        each["id"]: (
            sum(credit[f"{side}_minor"] for credit in each["credit"]),
            [
                (state["plan"], state["status"], (state["paid_until"] or "")[:13], state["login_works"])
                for state in (line[side] for line in each["subscriptions"])
            ],
        )
        for each in effect["customers"]
    }


@pytest.mark.parametrize(
    "name",
    "adjust set-end extend plan cancel correct reverse void assign pay-from-credit resolve".split(),  # noqa: SIM905
)
async def test_a_dry_run_foretells_what_the_call_then_does_under_the_same_key(world, merchant, calls, name):
    before = await standing(merchant)
    dry = await merchant.request(*calls[name], params=DRY, key="one")
    real = await merchant.request(*calls[name], key="one")
    await world.until_idle()

    assert (dry.status, real.status < 300, "Idempotent-Replayed" in real.headers) == (200, True, False)
    assert before | foretold(dry.json, "before") == before
    assert before | foretold(dry.json, "after") == await standing(merchant) != before
    orders = [(each["before"]["status"], each["after"]["status"]) for each in dry.json["orders"]]
    assert orders == ([("pending", "paid")] if name == "pay-from-credit" else [])


async def test_dry_runs_leave_no_row_and_wake_no_worker(world, merchant, calls):
    world.worker.stop()
    listener, heard = await asyncpg.connect(world.db._url), asyncio.Queue()
    world.stack.push_async_callback(listener.close)
    await listener.add_listener(CHANNEL, lambda *notice: heard.put_nowait(notice[-1]))
    before = await every_row(merchant)

    for call in calls.values():
        assert (await merchant.request(*call, params=DRY)).json["customers"]

    assert await every_row(merchant) == before
    await world.db.execute("SELECT pg_notify($1, 'the end')", CHANNEL)  # Notices come in the order of their commits.
    assert await heard.get() == "the end"
    await merchant.request(*calls["void"])
    assert await heard.get() != "the end"


async def test_a_dry_run_needs_no_key_and_is_not_given_a_stored_reply(merchant):
    await merchant.customer("AB102")
    await merchant.post("/v1/adjustments", ADJUSTMENT, key="one")

    for key, flag in (("one", "true"), ("one", "1"), (None, "true")):
        effect = await merchant.post("/v1/adjustments", ADJUSTMENT, key=key, params={"dry_run": flag})
        assert effect["customers"][0]["credit"] == [{"currency": "KES", "before_minor": 50_000, "after_minor": 100_000}]
    assert len(await merchant.all("adjustments")) == 1


async def test_a_dry_run_that_cannot_be_honoured_does_nothing(merchant):
    customer = await merchant.customer("AB102")
    cash = {"customer": "AB102", "amount_minor": 100, "currency": "KES"}

    for path, form, flag in (("/v1/receipts", cash, "true"), ("/v1/adjustments", ADJUSTMENT, "perhaps")):
        assert (await merchant.request("POST", path, form, params={"dry_run": flag})).status == 422
    assert (await merchant.request("POST", "/v1/adjustments", ADJUSTMENT | {"customer": "X"}, params=DRY)).status == 404
    assert await merchant.credit(customer) == 0


async def test_a_preview_that_loses_a_race_starts_again_from_nothing(world, merchant):
    await merchant.customer("AB102")
    actor, form, races = Actor.engine(merchant.tenant.id), adjustments.NewAdjustment(**ADJUSTMENT), [Overtaken]

    async def correct(engine):
        await adjustments.create(engine, actor, form, Keyed(f"try {len(races)}", ""))
        if races:
            raise races.pop()

    (customer,) = (await previews.preview(world.engine, merchant.tenant.id, correct)).customers
    assert [(each.before_minor, each.after_minor) for each in customer.credit] == [(0, 50_000)]


async def test_dry_runs_in_opposite_directions_do_not_upset_payments_that_come_meanwhile(world, merchant, mpesa):
    isp, accounts = Isp(world, merchant, mpesa), ("AB102", "AB103")
    lines = [await isp.subscriber(account=account) for account in accounts]
    receipts = [await enter(merchant, 1000, customer=account) for account in accounts]
    await world.until_idle()
    moves = [
        merchant.post(f"/v1/receipts/{receipt['id']}/assign", {"customer": other}, params=DRY)
        for receipt, other in [*zip(receipts, accounts[::-1], strict=True)] * 3
    ]

    await asyncio.gather(*moves, *(isp.pay(100, account) for account in accounts * 3))

    assert [await isp.credit(line) for line in lines] == [300, 300]
