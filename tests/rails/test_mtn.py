"""What is MTN MoMo's own: its reasons, the replies that leave an outcome unknown, and its traps."""

from dataclasses import replace
from typing import get_args

import pytest

from risiti.common.ids import uuid_from
from risiti.common.money import Money
from risiti.errors import Invalid
from risiti.rails.calls import ProviderError, Refused
from risiti.rails.mtn import Mtn, forms
from risiti.rails.mtn.credentials import Target
from risiti.rails.mtn.markets import MARKETS
from risiti.rails.mtn.reasons import failure_of
from risiti.rails.notice import Pending, Unreadable
from risiti.rails.sending import Destination, NeverReceived, Original
from risiti.rails.wire import Field
from tests.support.merchant import send
from tests.support.money_out import assert_books_agree, paid_in, pay_out, wait_out
from tests.support.replay import attempt, replaying, transfer

REFERENCE = "3f6c1a52-8d47-4b0e-9a31-5c2e7d90b614"
KEYS = {"api_user": "user", "api_key": "key", "collection_key": "c", "disbursement_key": "d"}
PAID = {"status": "SUCCESSFUL", "amount": "700", "currency": "UGX", "financialTransactionId": "31800450127"}


@pytest.fixture
async def mtn():
    async with replaying("mtn", **KEYS, target_environment="mtnuganda") as replay:
        yield replay


def rail_like(rail, context=None, **credentials):
    return Mtn(rail.credentials.model_copy(update=credentials), replace(rail.context, **(context or {})))


def test_every_target_has_a_market_and_a_reference_never_changes():
    assert set(get_args(Target)) == MARKETS.keys()
    assert uuid_from("1f89b412174e1046bdb06a9c6e68") == "b21fb9fb-ae8a-4b43-b32f-358c1b8a8071"


@pytest.mark.parametrize(
    ("code", "of_payment", "of_payout"),
    [
        ("APPROVAL_REJECTED", "decline", "decline"),
        ("EXPIRED", "decline", "provider"),
        ("INTERNAL_PROCESSING_ERROR", "decline", "provider"),
        ("NOT_ENOUGH_FUNDS", "decline", "config"),
        ("SENDER_ACCOUNT_NOT_ACTIVE", "decline", "config"),
        ("PAYEE_NOT_FOUND", "config", "decline"),
        ("LOW_BALANCE_OR_PAYEE_LIMIT_REACHED_OR_NOT_ALLOWED", "decline", "decline"),
        ("INVALID_CALLBACK_URL_HOST", "config", "config"),
        ("VALIDATION_ERROR", "config", "config"),
        ("SERVICE_UNAVAILABLE", "provider", "provider"),
        ("SOMETHING_NEW", "decline", "decline"),
    ],
)
def test_whom_a_reason_blames_depends_on_who_pays(code, of_payment, of_payout):
    for reason in (code, {"code": code, "message": "Words"}):
        failures = [failure_of(Field(reason), is_payout=is_payout) for is_payout in (False, True)]
        assert [(each.kind, each.code) for each in failures] == [(of_payment, code), (of_payout, code)]


def test_a_note_is_never_empty_or_long_and_has_no_punctuation():
    for given, sent in {"O'Neil & Söns <1>": "O Neil Sons 1", "é" * 200: "e" * 160, "工资": "Payment"}.items():
        form = forms.of_payment(replace(attempt(REFERENCE), description=given))
        assert form["payerMessage"] == form["payeeNote"] == sent


async def test_only_202_is_accepted_and_only_a_documented_refusal_is_sure(mtn):
    replies = [
        ((200, b"<html>Request Rejected</html>"), "unknown", False),
        ((409, {"code": "RESOURCE_ALREADY_EXIST"}), "unknown", False),
        ((500, {"code": "INTERNAL_PROCESSING_ERROR"}), "unknown", False),
        ((500, {"code": "PAYEE_NOT_FOUND"}), "unknown", False),
        ((503, b""), "unknown", False),
        ((500, {"code": "INVALID_CURRENCY"}), "config", False),
        ((401, b""), "config", False),
        ((403, b"<html>Forbidden</html>"), "config", False),
        ((429, b""), "provider", False),
        ((400, b""), "config", True),
        ((404, {"code": "PAYEE_NOT_FOUND"}), "decline", True),
    ]
    for mtn.replies["*"], kind, needs_a_query in replies:
        with pytest.raises(ProviderError) as raised:
            await mtn.rail.send(transfer(REFERENCE), None)
        assert (raised.value.failure.kind, isinstance(raised.value, Refused)) == (kind, needs_a_query), mtn.replies


async def test_only_the_status_says_that_money_moved(mtn):
    async def said(**changes):
        mtn.replies["*"] = PAID | changes
        return (await mtn.rail.query(attempt(REFERENCE)))[0].says

    assert (await said()).keys == ("mtn-ug:31800450127", f"mtn:{REFERENCE}")
    assert (await said(financialTransactionId="0")).keys == (f"mtn:{REFERENCE}",)
    assert (await said(status="FAILED")).kind == "decline"
    assert await said(status="CREATED") == Pending()
    for unreadable in ({"amount": "700.5"}, {"status": None}):
        with pytest.raises(ProviderError, match="could not be read"):
            await said(**unreadable)
    assert isinstance(mtn.read(PAID | {"externalId": "../account/balance"}).says, Unreadable)

    mtn.replies["*"] = 404, {"statusCode": 404, "message": "Resource not found"}  # From the gateway.
    with pytest.raises(ProviderError):
        await mtn.rail.query_payout(transfer(REFERENCE))
    mtn.replies["*"] = 404, {"code": "RESOURCE_NOT_FOUND"}
    with pytest.raises(NeverReceived):
        await mtn.rail.query_payout(transfer(REFERENCE))


async def test_what_an_account_cannot_carry_is_refused_before_any_call(mtn):
    rail, shillings, phone = mtn.rail, Money(700, "UGX"), Destination(phone="+256770000105")
    refusals = {
        "UGX only in Uganda": lambda: rail.vet(Money(700, "GHS"), None),
        "EUR only in MTN's sandbox": lambda: rail_like(rail, target_environment="sandbox").vet(shillings, None),
        "number in Uganda": lambda: rail.vet(shillings, "+254700000001"),
        "must be a phone": lambda: rail.vet_payout(shillings, Destination(till="600300")),
        "no disbursement_key": lambda: rail_like(rail, disbursement_key=None).vet_payout(shillings, phone),
        "reaches only MTN's sandbox": lambda: rail_like(rail, {"base_url": None}).vet(shillings, None),
    }
    assert not rail.can_refund(Original("1", ("mtn-ug:31800450127",), shillings))
    for words, refused in refusals.items():
        with pytest.raises(Invalid, match=words):
            refused()


@pytest.mark.parametrize(
    ("public_url", "live", "callbacks", "host"),
    [
        ("https://pay.example.com", True, True, "pay.example.com"),
        ("https://pay.example.com", True, False, None),
        ("http://pay.example.com", True, True, None),
        ("http://pay.example.com", False, True, "pay.example.com"),
        ("http://127.0.0.1:8000", False, True, None),
    ],
)
async def test_no_callback_is_asked_for_at_a_url_that_mtn_would_refuse(mtn, public_url, live, callbacks, host):
    context = {"base_url": None, "live": live, "callback_url": lambda *_: f"{public_url}/hooks"}
    assert rail_like(mtn.rail, context, callbacks=callbacks).api.callback_host == host


async def test_a_callback_that_claims_money_books_none_and_a_404_ends_nothing(world, merchant):
    connection = await merchant.connect("mtn")
    simulator = connection.simulator
    payment = await connection.pay()
    (charge,) = connection.charges

    claim = PAID | {"externalId": charge.id, "amount": "100000", "payer": charge.request["payer"]}
    assert (await send(world.http, "PUT", connection.webhook_url, json=claim)).status == 200
    simulator.status_lag = 3
    await wait_out(world, rounds=2)
    assert ((await merchant.fresh("payments", payment))["status"], await merchant.all("receipts")) == ("processing", [])

    simulator.status_lag = 0
    simulator.approve(charge)
    await merchant.becomes("payments", payment, "completed")
    assert [(each.method, each.statuses) for each in simulator.callbacks] == [("PUT", [200])]


async def test_a_payout_that_mtn_does_not_know_yet_is_resent_under_its_id_and_paid_once(world, merchant):
    connection = await merchant.connect("mtn")
    plan, connection.simulator.status_lag = connection.simulator.plan, 100
    plan.request, plan.drop = "cut", 1
    payout = await pay_out(connection, reason="工资")
    await world.until_idle()

    plan.request = "answer"
    await wait_out(world, rounds=1)
    connection.simulator.status_lag = 0
    await wait_out(world, rounds=1)

    steps = [change["after"] for change in await merchant.all("audit", subject=payout["id"])]
    assert (steps.count("about to send"), steps[-1], len(connection.money)) == (2, "completed", 1)


async def test_a_foreign_callback_host_is_explained_and_all_works_with_callbacks_off(world, merchant):
    connection = await merchant.connect("mtn")
    connection.simulator.gateway.callback_hosts[connection.account] = "old.example.com"
    failure = (await connection.pay())["failure"]
    assert (failure["class"], "turn callbacks off" in failure["detail"]) == ("config", True)

    await merchant.patch(f"/v1/connections/{connection.id}", {"credentials": {"callbacks": False}})
    payment = await connection.pay()
    connection.simulator.approve(connection.charges[0])
    await wait_out(world, rounds=1)
    assert ((await merchant.fresh("payments", payment))["status"], connection.simulator.callbacks) == ("completed", [])


async def test_a_fault_of_ours_that_a_callback_reveals_reaches_the_breaker(world, merchant):
    connection = await merchant.connect("mtn")
    await connection.pay()

    connection.simulator.decline(connection.charges[0], "PAYEE_NOT_ALLOWED_TO_RECEIVE")
    await world.until_idle()

    assert (await connection.view())["last_failure"]["code"] == "PAYEE_NOT_ALLOWED_TO_RECEIVE"


async def test_part_refunds_draw_on_the_disbursement_balance_and_the_two_balances_add_up(world, merchant):
    connection = await merchant.connect("mtn", credentials={"target_environment": "mtnghana"})
    connection.simulator.top_up(connection.account, 1000, "GHS")
    receipt = await paid_in(connection, 1250, currency="GHS", phone="0241234567")

    for _ in range(2):
        await merchant.post("/v1/refunds", {"receipt": receipt["id"], "amount_minor": 305})
        await world.until_idle()

    assert (connection.charges[0].request["amount"], receipt["payer_phone"]) == ("12.50", "+233241234567")
    assert (await merchant.fresh("receipts", receipt))["reversed_minor"] == 610
    (balance,) = await (await world.engine.connections.by_id(connection.id)).rail.balances()
    assert (balance.currency, balance.spendable_minor, balance.rest_minor) == ("GHS", 390, 1250)
    await assert_books_agree(connection)


async def test_the_sandbox_takes_euros_and_is_for_test_tenants(merchant):
    connection = await merchant.connect("mtn", credentials={"target_environment": "sandbox"})

    receipt = await paid_in(connection, 150, currency="EUR", phone="+46733123449")

    assert (receipt["amount_minor"], receipt["currency"]) == (150, "EUR")
    assert Mtn.credentials_form(**connection.credentials).is_live() is False


async def test_the_check_finds_a_wrong_country_and_a_wrong_disbursement_key(merchant):
    connection = await merchant.connect("mtn", credentials={"disbursement_key": "wrong"})
    path = f"/v1/connections/{connection.id}"

    async def problems():
        return [each["message"] for each in (await merchant.post(f"{path}/check"))["findings"] if not each["ok"]]

    assert await problems() == ["MTN refused the disbursement key."]
    await merchant.patch(path, {"credentials": {"target_environment": "mtnghana"}})
    assert await problems() == ["The API user does not belong to this target environment."]
