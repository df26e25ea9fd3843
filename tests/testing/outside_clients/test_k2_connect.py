"""Kopo Kopo's own SDK against its simulator."""

import json
from datetime import timedelta
from types import SimpleNamespace

import pytest

from tests.support.outside_clients import Threaded

# The SDK compares strings with `is`, which Python warns of as it compiles the file.
pytestmark = pytest.mark.filterwarnings("ignore::SyntaxWarning")

PHONE = "+254700000001"


class Merchant:
    """`k2connect.initialize` takes no URL that has a path, so its services are made one by one."""

    def __init__(self, sandbox):
        import k2connect

        self.sdk, self.shop, self.simulator = k2connect, sandbox.shop, sandbox.simulators["kopokopo"]
        self.credentials = self.simulator.new_credentials()
        self.till, self.url = self.credentials["till_number"], f"{self.simulator.url}/"

    async def log_in(self, secret):
        tokens = self.sdk.TokenService(self.url, self.credentials["client_id"], secret)
        token = tokens.get_access_token(await Threaded(tokens).request_access_token())
        self.payments = Threaded(self.sdk.IncomingPaymentsService(self.url, token))
        self.webhooks = Threaded(self.sdk.K2WebhookSubscriptionService(self.url, token))
        self.polling = Threaded(self.sdk.PollingService(self.url, token))

    async def push(self, **changes):
        request = {
            "payment_channel": "M-PESA STK Push",
            "till_number": self.till,
            "subscriber": {"first_name": "Amina", "last_name": "Mfano", "phone_number": PHONE},
            "amount": {"currency": "KES", "value": 150.0},
            "callback_url": self.shop.url,
            "metadata": {"order": 7},
        }
        return await self.payments.create_incoming_payment(request | changes)

    def scope(self, scope):
        return {"scope": scope, "scope_reference": self.till if scope == "till" else ""}

    async def subscribe(self, topic, scope="till", **more):
        subscription = {"event_type": topic, "webhook_uri": self.shop.url, **self.scope(scope), **more}
        await self.webhooks.create_subscription(subscription)

    async def callback(self, api_key=None):
        """The only one that came, once the SDK has checked its signature."""
        await self.simulator.until_idle()
        (delivery,) = self.shop.deliveries
        request = SimpleNamespace(
            headers={"X-KopoKopo-Signature": delivery.headers["x-kopokopo-signature"]},
            get_data=lambda: delivery.body,
            get_json=lambda: delivery.event,
        )
        return self.sdk.ResultProcessor(self.url, api_key or self.credentials["api_key"]).process(request)


@pytest.fixture
async def k2(sandbox):
    merchant = Merchant(sandbox)
    await merchant.log_in(merchant.credentials["client_secret"])
    return merchant


@pytest.fixture
def decompose():
    from k2connect.payload_decomposer import decompose

    return decompose


async def test_a_prompts_result_is_signed_and_parsed_and_equals_its_status(k2, decompose):
    location = await k2.push()

    callback = await k2.callback()
    result, (moved,) = decompose(callback), k2.simulator.money
    assert (result.status, result.transaction_reference, result.amount) == ("Success", moved.number, "150.0")
    assert (result.self, result.callback_url, result.metadata) == (location, k2.shop.url, {"order": 7})
    assert await k2.payments.query_resource(result.self) == json.loads(callback)
    assert await k2.payments.view_incoming_payment({"incoming_payment_reference": result.id}) == json.loads(callback)
    with pytest.raises(Exception, match="Invalid result"):
        await k2.callback(api_key=k2.credentials["client_secret"])


async def test_a_prompt_for_more_than_mpesa_allows_fails(k2):
    await k2.push(amount={"currency": "KES", "value": 250_001})

    # The SDK is wrong here: its parser wants a resource, which is null in Kopo Kopo's own example of a failure.
    result = json.loads(await k2.callback())["data"]["attributes"]
    assert (result["status"], result["event"]["resource"], k2.simulator.money) == ("Failed", None, [])


@pytest.mark.parametrize("scope", ["till", "company"])
async def test_a_payment_to_the_till_is_reported_and_parsed(k2, decompose, scope):
    await k2.subscribe("buygoods_transaction_received", scope)
    moved = await k2.simulator.deposit(k2.till, 25_000, "")

    event = decompose(await k2.callback())
    assert (event.reference, event.amount, event.till_number) == (moved.number, "250.0", k2.till)
    assert event.links_self.endswith(event.id) and event.links_resource.endswith(event.resourceId)
    assert len(event.hashed_phone_number) == 64


async def test_a_subscription_can_ask_for_darajas_style(k2):
    await k2.subscribe("buygoods_transaction_received", enable_daraja_payload=True)
    moved = await k2.simulator.deposit(k2.till, 25_000, "")

    body = json.loads(await k2.callback())
    assert (body["TransID"], body["TransAmount"], body["BusinessShortCode"]) == (moved.number, "250.0", k2.till)


@pytest.mark.parametrize(
    ("topic", "stale", "status"),
    [
        ("buygoods_transaction_reversed", "reversal_time", "Reversed"),
        ("settlement_transfer_completed", "reference", "Transferred"),
    ],
)
async def test_a_reversal_and_a_settlement_lack_only_what_kopo_kopos_examples_lack(k2, decompose, topic, stale, status):
    await k2.subscribe(topic, "company")
    moved = await k2.simulator.deposit(k2.till, 25_000, "")
    k2.simulator.take_back(moved) if status == "Reversed" else k2.simulator.settle(k2.till)

    # The SDK is wrong here: it wants one field that the same webhook lacks in the fixtures of Kopo Kopo's Node SDK.
    body = json.loads(await k2.callback())
    body["event"]["resource"][stale] = None
    event = decompose(json.dumps(body))
    assert (event.topic, event.status, event.currency) == (topic, status, "KES")


@pytest.mark.parametrize("scope", ["till", "company"])
async def test_polling_lists_only_this_merchants_payments(k2, scope):
    moved = await k2.simulator.deposit(k2.till, 25_000, "")
    await k2.simulator.deposit(k2.simulator.new_credentials()["till_number"], 10_000, "")
    window = {"from_time": moved.at - timedelta(hours=1), "to_time": moved.at + timedelta(hours=1)}
    request = {name: moment.isoformat() for name, moment in window.items()} | {"callback_url": k2.shop.url}

    location = await k2.polling.initiate_polling_request(request | k2.scope(scope))
    pending, ready = [await k2.polling.polling_request_status(location) for _ in range(2)]

    result = ready["data"]["attributes"]
    assert (pending["data"]["attributes"]["status"], result["_links"]["self"]) == ("Pending", location)
    assert [row["resource"]["reference"] for row in result["transactions"]] == [moved.number]
    assert json.loads(await k2.callback()) == ready


async def test_refusals_reach_the_sdk_as_errors(k2):
    from k2connect.exceptions import K2Error

    for words, change in [
        ("phone number", {"subscriber": {"first_name": "A", "last_name": "B", "phone_number": "+254200000001"}}),
        ("Amount currency", {"amount": {"currency": "UGX", "value": 150}}),
        *(("Amount value", {"amount": {"currency": "KES", "value": value}}) for value in (0, -5, 1.5, "ten")),
        ("Till number", {"till_number": "zzz"}),
        ("Payment channel", {"payment_channel": "Airtel Money"}),
        ("Metadata", {"metadata": dict.fromkeys("abcdef", 1)}),
        ("callback url", {"callback_url": "shop"}),
    ]:
        with pytest.raises(K2Error, match=f"400.*{words}"):
            await k2.push(**change)
    with pytest.raises(K2Error, match="404"):
        await k2.polling.polling_request_status(f"{k2.url}api/v2/polling/none")
    with pytest.raises(K2Error, match="invalid_client"):
        await k2.log_in("wrong")
    assert k2.simulator.charges == {}
