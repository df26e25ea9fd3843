"""At MTN, pawaPay and Airtel a prompt can be asked about by our own id, so only a sure "no" may end it."""

from dataclasses import replace

import pytest

from risiti.common.money import Money
from risiti.features.payments.failover import lets_it_move
from risiti.rails.calls import ProviderError
from risiti.rails.pawapay import account
from risiti.rails.sending import NeverReceived
from risiti.rails.wire import Field
from tests.support.money_out import pay_out
from tests.support.replay import attempt, replaying, transfer

ID = "3f6c1a52-8d47-4b0e-9a31-5c2e7d90b614"
PROMPT = replace(attempt(ID), amount=Money(5000, "RWF"), phone="+250780000301")
KEYS = {
    "mtn": {"api_user": "user", "api_key": "key", "collection_key": "c", "target_environment": "mtnrwanda"},
    "pawapay": {"api_token": "token"},
    "airtel": {"client_id": "id", "client_secret": "secret", "country": "RW"},
}
PREDICT = "/v2/predict-provider"


async def fate(replay, reply, path="*"):
    replay.replies[path] = reply
    with pytest.raises(ProviderError) as raised:
        await replay.rail.collect(PROMPT)
    error = raised.value
    return "stays" if error.may_have_acted else "moves" if lets_it_move(error, was_sent=True) else "fails"


@pytest.mark.parametrize("provider", KEYS)
async def test_a_4xx_that_may_be_a_proxys_leaves_the_prompt_to_be_asked_about(provider):
    async with replaying(provider, **KEYS[provider]) as replay:
        replay.replies[PREDICT] = {"provider": "MTN_MOMO_RWA"}
        for reply in [(400, b"<html>Error</html>"), (404, {"statusCode": 404}), (499, b"")]:
            assert await fate(replay, reply) == "stays", reply


async def test_mtns_own_refusal_lets_a_payment_move_unless_it_is_about_the_payer():
    async with replaying("mtn", **KEYS["mtn"]) as replay:
        replies = [(400, b""), (400, {"code": "BAD_REQUEST"}), (404, {"code": "PAYER_NOT_FOUND"})]
        assert [await fate(replay, each) for each in replies] == ["moves", "moves", "fails"]


async def test_a_step_before_the_prompt_lets_it_move_unless_the_number_is_at_fault():
    def reason(code):
        return {"failureReason": {"failureCode": code}}

    async with replaying("pawapay", **KEYS["pawapay"]) as replay:
        for reply in [(404, b"<html>Error</html>"), (401, reason("AUTHENTICATION_ERROR")), reason("UNKNOWN_ERROR")]:
            assert await fate(replay, reply, PREDICT) == "moves", reply
        # Were these faults of set-up, any payer could open the breaker by mistyping a number.
        for reply in [(400, reason("INVALID_PARAMETER")), reason("INVALID_INPUT")]:
            assert await fate(replay, reply, PREDICT) == "fails", reply


async def test_airtels_not_found_is_no_failure_even_beside_the_status_of_one():
    async with replaying("airtel", **KEYS["airtel"]) as replay:
        replay.replies["*"] = {"data": {"transaction": {"status": "TF"}}, "status": {"response_code": "DP00900001015"}}
        with pytest.raises(NeverReceived):
            await replay.rail.query_payout(transfer(ID))


async def test_an_airtel_connection_keeps_its_account_while_a_payout_may_be_resent(world, merchant):
    connection = await merchant.connect("airtel")
    await connection.pay()  # It has a token from now on.
    connection.simulator.plan.request, connection.simulator.plan.drop = "cut", 1
    await pay_out(connection)
    await world.until_idle()

    for change, status in [({"client_id": "another"}, 409), ({"country": "MW"}, 409), ({"client_secret": "new"}, 200)]:
        reply = await merchant.request("PATCH", f"/v1/connections/{connection.id}", {"credentials": change})
        assert reply.status == status, change


def test_pawapays_check_names_the_operators_that_are_down():
    def outages(**statuses):
        types = {name: {"status": status} for name, status in statuses.items()}
        provider = {"provider": "MTN_MOMO_RWA", "currencies": [{"currency": "RWF", "operationTypes": types}]}
        findings = account.findings(Field({"countries": [{"providers": [provider]}]}), "")
        return [(each.ok, each.message) for each in findings if each.name == "outages"]

    assert outages(DEPOSIT="OPERATIONAL", PAYOUT=None) == []
    said = "For now, MTN_MOMO_RWA (RWF) refuses deposits; MTN_MOMO_RWA (RWF) queues payouts."
    assert outages(DEPOSIT="CLOSED", PAYOUT="DELAYED") == [(True, said)]
