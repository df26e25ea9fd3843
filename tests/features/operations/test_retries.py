"""A request that was carried out after the backup, and is retried after the restore, moves no money again."""

import pytest

from risiti.common.ids import derived_token
from risiti.errors import Conflict
from risiti.features.operations import holds
from risiti.rails.listing import Lists
from risiti.rails.registry import RAILS
from tests.features.operations.restoring import pull, reconcile, release, trust_keys
from tests.support.console import signed_in
from tests.support.money_out import SENDING, assert_books_agree, paid_in, pay_out, payout_form, wait_out
from tests.support.redis import running_redis

WAGES = 5_000_000
PAYBILL = {"paybill": "600300", "account": "ACC3001"}
CHECKOUTS = ("paystack", "flutterwave", "monnify")
# M-Pesa takes no id of ours for these, so it would pay each again.
BLIND = {"b2b": ({}, {"destination": PAYBILL}), "b2c v1": ({"b2c_version": "v1"}, {})}


def _left(connection):
    return [moved.amount_minor for moved in connection.money if moved.direction == "out"]


async def _paid(merchant, path, form):
    payout = await merchant.post(path, form, key="wages-7")
    await wait_out(merchant.world, rounds=2, seconds=6)
    return await merchant.becomes("payouts", payout, "completed")


async def _ids(merchant, type):
    return [event["id"] for event in await merchant.all("events", type=type)]


def test_what_a_provider_remembers_never_changes():
    assert derived_token("ten_1", "payout", "wages-7") == "1f89b412174e1046bdb06a9c6e68"


@pytest.mark.parametrize("reconciled", [True, False])
@pytest.mark.parametrize("kind", ["payout", "refund"])
async def test_a_retry_ends_as_the_original_did(merchant, back_up, restored, kind, reconciled):
    """All rails share one restore, which is the slow step."""
    forms = {}
    for provider in SENDING if kind == "payout" else (*CHECKOUTS, "pawapay", "mtn"):
        connection = await merchant.connect(provider)
        forms[connection] = payout_form(connection, WAGES)
        if kind == "refund":
            forms[connection] = {"receipt": (await paid_in(connection, 3 * WAGES))["id"], "amount_minor": WAGES}

    async def references(merchant):
        sent = [await merchant.post(f"/v1/{kind}s", form, key=each.id) for each, form in forms.items()]
        await wait_out(merchant.world, rounds=2, seconds=6)
        return [(await merchant.becomes("payouts", each, "completed"))["provider_reference"] for each in sent]

    await back_up()
    first = await references(merchant)

    async with restored(*forms) as there:
        for connection in forms if reconciled else ():
            await reconcile(connection)
        await release(there, force=not reconciled)

        assert await references(there) == first
        assert await there.all("reviews") == []
        assert sorted(await _ids(there, "payout.completed")) == sorted(await _ids(merchant, "payout.completed"))
        for connection in forms:
            assert _left(connection) == [WAGES], connection.simulator.provider
            await assert_books_agree(connection)


async def test_where_nothing_lists_payouts_one_under_a_new_key_waits_until_a_person_vouches(
    merchant, back_up, restored
):
    wallets = [await merchant.connect(each) for each in SENDING if not issubclass(RAILS[each], Lists)]
    collects_only = await merchant.connect("mtn", credentials={"disbursement_key": None})
    await back_up()
    for each in wallets:
        await merchant.becomes("payouts", await pay_out(each, WAGES), "completed")

    async with restored(*wallets, collects_only) as there:
        for each in (*wallets, collects_only):
            await reconcile(each)
        (hold,) = await holds.every(there.world.engine)
        assert hold.pays_unseen == [step.subject for step in hold.to_do] == sorted(each.id for each in wallets)
        status, _, told = await there.world.command("hold", "release", "--force")
        assert status and " ".join(told.split()).count("Risiti cannot know what") == len(wallets) == 3
        assert (await there.world.command("hold", "release", "--review-unseen"))[0] == 0

        again = [await pay_out(each, WAGES) for each in wallets]
        await wait_out(there.world, rounds=2, seconds=3600)
        reviews = {each["payout"]: each for each in await there.all("reviews", status="open", kind="payout_unchecked")}
        assert ([_left(each) for each in wallets], set(reviews)) == ([[WAGES]] * 3, {each["id"] for each in again})

        for payout, action in zip(again, ("cancel", "send"), strict=False):
            await there.post(f"/v1/reviews/{reviews[payout['id']]['id']}/resolve", {"action": action})
        for each in wallets:
            assert (await there.world.command("hold", "vouch", each.id, "--payouts", "--note", "All told"))[0] == 0
        await wait_out(there.world, rounds=2, seconds=6)
        assert ([len(_left(each)) for each in wallets], await there.open_reviews()) == ([1, 2, 2], [])

        await holds.place_since(there.world.engine, there.world.clock.now())
        assert (await holds.every(there.world.engine))[0].pays_unseen == hold.pays_unseen


async def test_an_unseen_payout_waits_on_any_connection_that_pays_the_same_wallet(world, merchant, paystack):
    mtn, pawapay = await merchant.connect("mtn"), await merchant.connect("pawapay")
    await merchant.patch(f"/v1/connections/{mtn.id}", {"enabled": False})
    await world.advance(seconds=1)
    await holds.place_since(world.engine, world.clock.now())
    await trust_keys(merchant)
    await world.command("hold", "vouch", pawapay.id, "--payouts", "--note", "It paid nothing")
    await release(merchant, force=True)

    ugandan = await pay_out(pawapay, currency="UGX", destination=dict(mtn.simulator.destination))
    others = [await pay_out(pawapay), await pay_out(paystack)]
    await wait_out(world, rounds=3)

    assert [each["payout"] for each in await merchant.open_reviews()] == [ugandan["id"]]
    assert [(await merchant.fresh("payouts", each))["status"] for each in others] == ["completed"] * 2
    assert (await world.command("hold", "vouch", paystack.id, "--payouts", "--note", "It lists them"))[0] != 0


async def test_a_retry_of_a_payout_that_failed_fails_too(merchant, paystack, back_up, restored):
    await back_up()
    paystack.simulator.plan.payout = "fails"
    await merchant.becomes("payouts", await merchant.post("/v1/payouts", payout_form(paystack), key="k"), "failed")
    paystack.simulator.plan.payout = "pays"

    async with restored(paystack) as there:
        await release(there, force=True)
        await there.becomes("payouts", await there.post("/v1/payouts", payout_form(paystack), key="k"), "failed")

    assert _left(paystack) == []


@pytest.mark.parametrize("way", BLIND)
@pytest.mark.parametrize(
    ("action", "status", "times"), [("same_money", "completed", 1), ("send", "completed", 2), ("cancel", "failed", 1)]
)
async def test_where_mpesa_would_pay_again_a_person_decides(merchant, back_up, restored, way, action, status, times):
    connection = await merchant.connect(credentials=BLIND[way][0])
    form = payout_form(connection, WAGES, **BLIND[way][1])
    await back_up()
    await _paid(merchant, "/v1/payouts", form)

    async with restored(connection) as there:
        await reconcile(connection)
        await release(there)
        other = await pay_out(connection, 70_000, **BLIND[way][1])
        await there.becomes("payouts", other, "completed")
        retry = await there.post("/v1/payouts", form, key="wages-7")
        await wait_out(there.world, rounds=3, seconds=50_000)  # A review never expires, nor does its payout.

        (review,) = await there.all("reviews", status="open", kind="payout_repeat")
        assert (review["payout"], _left(connection)) == (retry["id"], [WAGES, 70_000])
        await there.post(f"/v1/reviews/{review['id']}/resolve", {"action": action})
        await wait_out(there.world, rounds=2)

        assert (await there.fresh("payouts", retry))["status"] == status
        assert _left(connection).count(WAGES) == times
        await assert_books_agree(connection)


async def test_a_pull_does_not_reconcile_mpesa_money_out_and_after_force_what_cannot_be_checked_waits(
    merchant, mpesa, back_up, restored
):
    collects_only = await merchant.connect(credentials={"initiator_name": None})
    form = payout_form(mpesa, WAGES, destination=PAYBILL)
    await back_up()
    await _paid(merchant, "/v1/payouts", form)

    async with restored(mpesa, collects_only) as there:
        await pull(mpesa)
        await pull(collects_only)
        (hold,) = await holds.every(there.world.engine)
        assert (hold.unreconciled, hold.needs_statement) == ([], [mpesa.id])
        with pytest.raises(Conflict, match="only a statement shows: 1"):
            await release(there)
        await release(there, force=True)
        retry = await there.post("/v1/payouts", form, key="wages-7")
        new = await pay_out(mpesa, 70_000, destination=PAYBILL)
        await wait_out(there.world, rounds=1)
        assert ([each["kind"] for each in await there.open_reviews()], _left(mpesa)) == (
            ["payout_unchecked"] * 2,
            [WAGES],
        )

        await reconcile(mpesa)
        await wait_out(there.world, rounds=2)
        await there.becomes("payouts", new, "completed")
        (review,) = await there.open_reviews()
        clerk, owner = await signed_in(there, "clerk"), await signed_in(there)
        assert "An owner decides" in (await clerk.get(f"/console/reviews/{review['id']}")).text
        await owner.confirm(f"/console/reviews/{review['id']}", "It is the same money")

        assert (await there.fresh("payouts", retry))["receipt"] == review["receipt"]
        assert _left(mpesa) == [WAGES, 70_000]


async def test_an_mpesa_reversal_that_was_asked_for_again_is_tied_to_the_first(merchant, mpesa, back_up, restored):
    customer = await merchant.customer("AB102")
    form = {"receipt": (await paid_in(mpesa, WAGES, customer="AB102"))["id"]}
    await back_up()
    await _paid(merchant, "/v1/refunds", form)

    async with restored(mpesa) as there:
        retry = await there.post("/v1/refunds", form, key="wages-7")
        await reconcile(mpesa)
        await release(there, send_waiting=True)
        await wait_out(there.world, rounds=1)
        (review,) = await there.open_reviews()
        await there.post(f"/v1/reviews/{review['id']}/resolve", {"action": "same_money"})

        assert (await there.fresh("payouts", retry))["status"] == "completed"
        assert (await there.credit(customer), _left(mpesa)) == (0, [WAGES])


@pytest.mark.parametrize("provider", [each for each in SENDING if issubclass(RAILS[each], Lists)])
async def test_the_same_payout_under_a_new_key_waits_for_a_person(merchant, back_up, restored, provider):
    connection = await merchant.connect(provider)
    await back_up()
    await _paid(merchant, "/v1/payouts", payout_form(connection, WAGES))

    async with restored(connection) as there:
        await reconcile(connection)
        await release(there)
        again = await pay_out(connection, WAGES)
        await wait_out(there.world)

        assert [(each["kind"], each["payout"]) for each in await there.open_reviews()] == [
            ("payout_repeat", again["id"])
        ]
        assert ((await there.fresh("payouts", again))["outcome_unknown"], _left(connection)) == (False, [WAGES])


@pytest.mark.parametrize(
    ("provider", "pulled"), [*((each, pulled) for each in CHECKOUTS for pulled in (True, False)), ("mpesa", True)]
)
async def test_a_payment_that_was_paid_is_not_asked_for_again_and_its_events_keep_their_ids(
    merchant, back_up, restored, provider, pulled
):
    connection = await merchant.connect(provider)
    await back_up()
    payment = await merchant.post("/v1/payments", connection.form(order="A-1"), key="cart-1")
    connection.simulator.approve(connection.charges[-1])
    await merchant.becomes("payments", payment, "completed")

    async with restored(connection) as there:
        if pulled:
            await pull(connection)
        again = await there.post("/v1/payments", connection.form(order="A-1"), key="cart-1")

        assert (again["status"], len(connection.charges), await there.open_reviews()) == ("completed", 1, [])
        for type in ("order.paid", "payment.completed", "receipt.recorded"):
            assert await _ids(there, type) == await _ids(merchant, type) != []
        await assert_books_agree(connection)


@pytest.mark.parametrize("provider", ["paystack", "monnify"])
async def test_a_checkout_whose_url_was_lost_frees_its_order_and_can_still_be_paid(
    merchant, back_up, restored, provider
):
    connection = await merchant.connect(provider)
    await back_up()
    await merchant.post("/v1/payments", connection.form(order="A-1"), key="cart-1")

    async with restored(connection) as there:
        again = await there.post("/v1/payments", connection.form(order="A-1"), key="cart-1")
        assert (again["status"], again["failure"]["code"]) == ("abandoned", "checkout_lost")
        assert (await connection.view())["last_failure"] is None

        connection.simulator.approve(connection.charges[-1])
        await pull(connection)
        assert [each["status"] for each in await there.all("orders")] == ["paid"]


async def test_events_list_in_the_order_in_which_they_happened(merchant, mpesa):
    for number in range(6):
        await merchant.order(f"A-{number}")
        await mpesa.confirm(f"UAA100000{number}", 1000, f"A-{number}")

    seen, cursor = [], {}
    while page := (await merchant.get("/v1/events", type="order.paid", limit=2, **cursor))["data"]:
        seen, cursor = [*seen, *page], {"cursor": page[-1]["id"]}

    assert [each["data"]["reference"] for each in seen] == [f"A-{number}" for number in reversed(range(6))]
    assert await merchant.fresh("events", seen[0]) == seen[0]


async def test_a_receipt_that_is_voided_and_entered_again_is_a_new_event(merchant, mpesa):
    form = {"amount_minor": 100_000, "currency": "KES", "mpesa_code": "UAA1000001"}
    first = await merchant.post("/v1/receipts", form)
    await merchant.post(f"/v1/receipts/{first['id']}/void", {"note": "A slip"})
    await merchant.post("/v1/receipts", form | {"amount_minor": 10_000})

    assert len(set(await _ids(merchant, "receipt.recorded"))) == 2


async def test_a_database_that_went_back_in_time_another_way_is_held_by_hand(world, merchant, mpesa):
    status, _, errors = await world.command("hold", "place", "--since", "2026-03-01T02:00:00Z")

    assert status == 0, errors
    (hold,) = await holds.every(world.engine)
    assert (hold.backup_taken_at.isoformat(), hold.needs_statement) == ("2026-03-01T02:00:00+00:00", [mpesa.id])


async def test_a_payment_that_was_paid_at_its_second_connection_is_not_opened_at_its_first(merchant, back_up, restored):
    first, second = await merchant.connect("paystack"), await merchant.connect("monnify")
    form = second.form(connection=None, connections=[first.id, second.id])
    await back_up()
    await merchant.patch(f"/v1/connections/{first.id}", {"enabled": False})
    payment = await merchant.post("/v1/payments", form, key="sale-7")
    second.simulator.approve(second.charges[0])
    await merchant.becomes("payments", payment, "completed")

    async with restored(first, second) as merchant:
        again = await merchant.post("/v1/payments", form, key="sale-7")

        assert (again["status"], len(first.charges), len(second.charges)) == ("completed", 0, 1)
        assert [each["connection"] for each in await merchant.all("receipts")] == [second.id]


async def test_redis_does_not_answer_a_retry_with_a_row_that_the_restore_lost(
    back_up, restore, another_node, empty_database, tmp_path, monkeypatch
):
    monkeypatch.setattr("risiti.idempotency.redis._IN_FRONT_SECONDS", 30)  # A loaded machine would do without it.
    form = {"reference": "A-1", "amount_minor": 100_000, "currency": "KES"}
    async with running_redis(tmp_path) as redis:
        await back_up()
        async with another_node(redis_url=redis.url) as before:
            await before.post("/v1/orders", form, key="order-1")

        await restore()
        async with another_node(redis_url=redis.url, database_url=empty_database) as after:
            retried = await after.post("/v1/orders", form, key="order-1")

            assert [order["id"] for order in await after.all("orders")] == [retried["id"]]
