"""The MTN, Airtel, pawaPay and bank simulators refuse what their providers do, and the rails send none of it."""

import json

import aiohttp
import phonenumbers
import pytest

from risiti.rails.mtn.markets import MARKETS as MTN_MARKETS
from risiti.rails.networks import AIRTEL
from risiti.testing.sandbox.airtel.requests import MARKETS as AIRTEL_MARKETS
from risiti.testing.sandbox.bank.answers import acknowledges
from risiti.testing.sandbox.mtn import forms
from risiti.testing.sandbox.mtn.gateway import Caller
from risiti.testing.sandbox.server import open_sandbox
from tests.support.merchant import send
from tests.support.money_out import pay_out

PROMPT = {"reference": "Order7", "subscriber": {"msisdn": "970000201"}, "transaction": {"amount": 10, "id": "a1"}}
PAYOUT = {
    "payee": {"msisdn": "970000202", "currency": "ZMW"},
    "reference": "Wages",
    "pin": "A" * 172,
    "transaction": {"amount": 10, "id": "wages7", "type": "B2C"},
}


def changed(body, path, value):
    name, _, rest = path.partition(".")
    return body | {name: changed(body[name], rest, value) if rest else value}


@pytest.fixture
async def airtel():
    """The simulator, and a call that gives the code of its answer."""
    async with open_sandbox() as sandbox, aiohttp.ClientSession() as http:
        simulator = sandbox.simulators["airtel"]
        login = simulator.new_credentials() | {"grant_type": "client_credentials"}
        token = (await send(http, "POST", f"{simulator.url}/auth/oauth2/token", json=login)).json["access_token"]
        headers = {"Authorization": f"Bearer {token}", "X-Country": "ZM", "X-Currency": "ZMW"}

        async def code_for(body):
            path = "standard/v2/disbursements" if "pin" in body else "merchant/v1/payments"
            answer = (await send(http, "POST", f"{simulator.url}/{path}/", headers=headers, json=body)).json
            return answer.get("status_code") or answer["status"].get("response_code") or answer["status"]["result_code"]

        yield simulator, code_for


async def test_airtel_refuses_a_bad_field_in_its_own_code_and_moves_nothing(airtel):
    simulator, code_for = airtel
    for body, path, value, code in [
        (PROMPT, "reference", None, "ROUTER003"),
        (PROMPT, "subscriber", "970000201", "ROUTER003"),
        (PROMPT, "transaction.amount", "10", "ROUTER003"),
        (PROMPT, "transaction.amount", 0, "DP00800001004"),
        (PROMPT, "transaction.amount", 10.001, "DP00800001004"),
        (PROMPT, "transaction.currency", "UGX", "ESB000035"),
        (PROMPT, "subscriber.country", "UG", "ESB000034"),
        (PROMPT, "subscriber.msisdn", "260970000201", "ESB000033"),
        (PROMPT, "subscriber.msisdn", "097000020", "ESB000033"),
        (PAYOUT, "transaction.type", "C2B", "ROUTER003"),
        (PAYOUT, "transaction.id", "wages-7", "ROUTER003"),
        (PAYOUT, "transaction.amount", -10, "DP00900001004"),
        (PAYOUT, "payee.currency", "UGX", "DP00900001013"),
        (PAYOUT, "payee.msisdn", "12", "DP00900001013"),
        (PAYOUT, "payee.msisdn", "970000000", "DP00900001012"),
    ]:
        assert (await code_for(changed(body, path, value)), simulator.charges, simulator.payouts) == (code, {}, []), (
            path
        )

    codes = [await code_for(body) for body in (PROMPT, PROMPT, PAYOUT, PAYOUT)]
    assert codes == ["DP00800001006", "ESB000041", "DP00900001001", "DP00900001011"]


async def test_airtel_locks_the_wallet_after_three_wrong_pins(airtel):
    simulator, code_for = airtel

    codes = [await code_for(PAYOUT | {"pin": pin}) for pin in ("1234", "1234", "1234", PAYOUT["pin"])]

    assert (codes, simulator.payouts) == (["DP00900001013"] * 3 + ["ROUTER115"], [])


def test_mtn_finds_no_wallet_for_a_number_that_cannot_be_the_countrys():
    uganda = Caller("an account", "mtnuganda")
    for msisdn in ("2560770000101", "25677000010", "2567700001011", "254700000001", "00000000"):
        fates = [forms.fate_of(uganda, operation, msisdn) for operation in ("requesttopay", "transfer")]
        assert fates == ["PAYER_NOT_FOUND", "PAYEE_NOT_FOUND"], msisdn


def test_a_mobile_number_of_each_country_is_one_that_its_simulator_takes():
    def example(country):
        number = phonenumbers.example_number_for_type(country, phonenumbers.PhoneNumberType.MOBILE)
        return str(number.country_code), phonenumbers.national_significant_number(number)

    for target, market in MTN_MARKETS.items():
        assert not market.network or forms.has_wallet(Caller("", target), "".join(example(market.network.country)))
    for country in AIRTEL:
        assert AIRTEL_MARKETS[country].phone(example(country)[1]) == "".join(example(country))


@pytest.mark.parametrize(
    ("provider", "phone", "code"),
    [("mtn", "+256771230000", "PAYEE_NOT_FOUND"), ("airtel", "+260971230000", "DP00900001012")],
)
async def test_a_payout_to_a_number_with_no_wallet_fails(merchant, provider, phone, code):
    connection = await merchant.connect(provider)

    payout = await merchant.becomes("payouts", await pay_out(connection, destination={"phone": phone}), "failed")

    assert (payout["failure"]["code"], connection.money) == (code, [])


async def test_every_bank_takes_the_rails_answer_and_none_takes_what_mpesa_would_not_carry(world, merchant):
    tills = [{"preset": preset, "other_numbers": ["7654321"]} for preset in ("kcb", "ncba")]
    for credentials in [*({"preset": each} for each in ("kcb", "equity", "coop", "ncba")), *tills]:
        bank = await merchant.connect("bank", credentials=credentials)
        simulator = bank.simulator
        assert await simulator.deposit(bank.account, 25_000_100, "A-1") is None
        assert await simulator.deposit(bank.account, 100, "A-1", payer="256770000101") is None
        assert await simulator.deposit(bank.account, 25_000_000, "A-1")
    await simulator.until_idle()

    assert ([each.statuses for each in simulator.callbacks], simulator.unacknowledged) == ([[200]] * 6, [])
    refusing = json.dumps({"statusCode": "1", "ResultCode": "1", "header": {}}).encode()
    assert [acknowledges(each.body, 200, refusing) for each in simulator.callbacks] == [False, True, True] + [False] * 3
