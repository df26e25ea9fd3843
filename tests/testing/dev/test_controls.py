"""The controls of a real `risiti dev`, through the client that the pytest plugin hands out."""

import http.client
import json
import re
import socket
import subprocess
import sys
import threading
from concurrent.futures import ThreadPoolExecutor
from datetime import UTC, datetime, timedelta
from http.server import BaseHTTPRequestHandler, HTTPServer
from pathlib import Path
from types import SimpleNamespace
from urllib.parse import urlsplit

import pytest
from standardwebhooks import Webhook

from risiti.errors import Conflict
from risiti.outbox import leaps
from risiti.rails.registry import RAILS
from risiti.testing.client import Refused, Tenant
from risiti.testing.dev import clock, tenants
from risiti.testing.sandbox.server import SIMULATORS
from tests.support.helpers import ROOT, program
from tests.support.processes import environment
from tests.support.rails import COLLECTING

SIMULATOR = {each.provider: each for each in SIMULATORS}


@pytest.fixture(scope="module")
def dev(postgresql, tmp_path_factory):
    """What it printed. It must leave the real data that its environment names alone, and delete its own."""
    real = tmp_path_factory.mktemp("real")
    env = environment(data_dir=real / "data", database_url=f"postgresql://real@/real?host={real}")
    command = [sys.executable, "-m", "risiti", "dev", "--port", "0", "--json"]
    with subprocess.Popen(command, env=env, stdout=subprocess.PIPE, text=True) as process:
        try:
            about = json.loads("".join(iter(lambda: next(process.stdout), "}\n")) + "}")
            yield about
        finally:
            process.terminate()
    assert (process.returncode, Path(about["data_dir"]).exists(), list(real.iterdir())) == (0, False, [])


@pytest.fixture
def risiti(dev):
    with Tenant(dev["url"], providers=["mpesa"]) as tenant:
        yield tenant


@pytest.fixture
def endpoint(risiti):
    """It checks signatures as a shop does, against the real time."""
    shop = SimpleNamespace(status=200, verified=[])

    class Handler(BaseHTTPRequestHandler):
        def do_POST(self):
            body = self.rfile.read(int(self.headers["Content-Length"]))
            shop.verified.append(Webhook(shop.secret).verify(body, dict(self.headers))["type"])
            self.send_response(shop.status)
            self.end_headers()

    with HTTPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, args=(0.02,)).start()
        form = {"url": f"http://127.0.0.1:{server.server_port}", "types": ["order.paid"]}
        vars(shop).update(risiti.api("POST", "/v1/endpoints", form))
        yield shop
        server.shutdown()


def start(tenant, provider="mpesa", **more):
    it = SIMULATOR[provider]
    form = {"amount_minor": it.amount_minor, "currency": it.currency, "phone": it.payer_phone, "email": "a@example.com"}
    return tenant.api("POST", "/v1/payments", form | {"connection": tenant.connections[provider]} | more)


def status_of(method, url, body=None, **headers):
    parts = urlsplit(url)
    connection = http.client.HTTPConnection(parts.netloc)
    connection.request(method, parts.path, body, {name.replace("_", "-"): it for name, it in headers.items()})
    status = connection.getresponse().status
    connection.close()
    return status


def test_the_first_tenant_has_every_rail_a_network_and_the_controls(dev):
    controls = f"{dev['url']}/dev/tenants/{dev['tenant']}"

    assert (dev["connections"].keys(), dev["api_key"][:9]) == (RAILS.keys(), "rsk_test_")
    assert [status_of("GET", it) for it in (f"{dev['network']}/mikrotik_router", f"{controls}/clock")] == [200, 200]
    assert status_of("DELETE", controls) == 409


def test_tenants_at_the_same_time_share_no_plan_prompt_money_breaker_or_clock(dev):
    with ThreadPoolExecutor() as threads:
        troubled, calm = threads.map(lambda _: Tenant(dev["url"], providers=["mpesa"]), range(2))
    with calm:
        with troubled:
            start(troubled)
            troubled.pay()
            troubled.advance(hours=2)
            troubled.plan(request="outage")
            for _ in range(5):
                start(troubled)
            with pytest.raises(Refused, match="gave 503: M-Pesa is failing"):
                start(troubled)

            assert abs(calm.now() - datetime.now(UTC)) < timedelta(minutes=1)
            assert (calm.simulator("mpesa", "GET", "charges"), calm.simulator("mpesa", "GET", "money")) == ([], [])
            assert (start(calm)["status"], calm.events()) == ("processing", [])

        with pytest.raises(Refused, match="gave 404"):
            troubled.now()
        calm.pay()
        calm.wait_for_event("payment.completed")


def test_the_payer_of_a_payment_is_found_at_every_provider_even_when_the_reply_was_lost(dev):
    with Tenant(dev["url"], providers=COLLECTING) as risiti:
        answered = [start(risiti, provider, order=provider) for provider in COLLECTING]
        risiti.plan(request="cut")
        lost = [start(risiti, provider) for provider in COLLECTING]
        risiti.plan(request="answer")

        for provider in COLLECTING:
            risiti.pay(order=provider)
        assert {it["data"]["id"] for it in risiti.events("payment.completed")} == {it["id"] for it in answered}
        for payment in lost:
            risiti.pay(payment["id"])
        assert len(risiti.events("payment.completed")) == 2 * len(COLLECTING)


def test_a_move_runs_every_retry_on_the_way_and_each_is_signed_with_the_real_time(risiti, endpoint):
    endpoint.status = 500
    risiti.plan(payer="pays", payer_seconds=20)
    start(risiti, order="A-1")

    risiti.advance(hours=1)  # The tries come at once, and after about 5 seconds, 5 minutes and 30 minutes more.

    assert endpoint.verified == ["order.paid"] * 4
    with pytest.raises(AssertionError, match=rf"not delivered to {endpoint.id}: HTTP 500 \(tries: 4; next try at"):
        risiti.wait_for_delivery("order.paid", timeout=0)
    endpoint.status = 200
    risiti.advance(hours=3)
    assert risiti.wait_for_delivery("order.paid", timeout=0)["deliveries"][0]["answer"] == "HTTP 200"
    assert risiti.api("POST", f"/v1/endpoints/{endpoint.id}/test", {"type": "order.paid"})["ok"]


def test_a_late_callback_comes_when_the_clock_reaches_it(risiti):
    risiti.plan(delay_seconds=240)  # Sooner than the first pull, which would find the money too.
    risiti.deposit("mpesa", 50_000, "AB102")

    risiti.advance(minutes=2)
    risiti.assert_no_event("receipt.recorded")
    risiti.advance(minutes=2)

    assert len(risiti.events("receipt.recorded", amount_minor=50_000)) == 1


def test_days_pass_with_each_event_at_its_own_time(risiti):
    form = {"name": "Short", "amount_minor": 1000, "currency": "KES", "period": "P3D", "reminders": ["PT5H"]}
    plan = risiti.api("POST", "/v1/plans", form)
    risiti.api("POST", "/v1/customers", {"account_number": "AB102", "name": "A customer"})
    risiti.api("POST", "/v1/subscriptions", {"customer": "AB102", "plan": plan["id"]})
    risiti.deposit("mpesa", 1000, "AB102")
    ends_at = datetime.fromisoformat(risiti.wait_for_event("subscription.extended")["data"]["paid_until"])

    risiti.advance_to(ends_at + timedelta(hours=1))

    def minutes_after_the_end(type):
        (event,) = risiti.events(type)
        return (datetime.fromisoformat(event["timestamp"]) - ends_at) // timedelta(minutes=1)

    assert [minutes_after_the_end(f"subscription.{it}") for it in ("reminder", "expired")] == [-300, 0]
    risiti.assert_no_event("review.opened")  # As it would if pulls had been skipped for days.


def test_a_failure_says_what_happened_instead(risiti):
    first, second = start(risiti, order="A-1"), start(risiti, order="A-2")
    risiti.decline(order="A-1", code="2001")
    assert risiti.wait_for_event("payment.failed")["data"]["failure"]["code"] == "2001"

    with pytest.raises(AssertionError) as failure:
        risiti.wait_for_event("order.paid", reference="A-1", timeout=0.05)

    assert re.sub(r"time is .*", "time", str(failure.value)).splitlines() == [
        'Waited 0.05 s for order.paid with reference="A-1".',
        "The tenant's time",
        "Its events:",
        f'  payment.failed id="{first["id"]}" order="A-1" status="failed" amount_minor=100000 currency="KES"',
        "    no endpoint takes it",
        f"The payment {second['id']} for the order A-2 is still processing.",
        "Payers who have yet to pay or decline at mpesa: 1.",
    ]
    risiti.assert_no_event("payment.failed", order="A-2")
    for unmet, says in {
        lambda: risiti.assert_no_event("payment.failed", order="A-1"): "Expected no event of payment.failed",
        lambda: risiti.wait_for_event("payment.failed", count=2, timeout=0): "Wanted 2, and got 1.",
        lambda: risiti.wait_for_delivery("payment.failed", timeout=0): "no endpoint takes it",
    }.items():
        with pytest.raises(AssertionError, match=says):
            unmet()


def test_a_mistake_in_a_test_is_refused_and_never_passes_for_no_event(dev, risiti):
    order = start(risiti, order="A-1")["order_id"]
    risiti.pay(order=order)
    start(risiti)

    for mistake, says in {
        lambda: risiti.assert_no_event("order.payed"): "is not an event type",
        lambda: risiti.assert_no_event("order.paid", refrence="A-1"): "Did you mean reference?",
        lambda: risiti.assert_no_event("order.reversed", refrence="A-1"): "Did you mean reference?",
        lambda: risiti.assert_no_event("order.paid", status="payed"): "where.status: must be pending",
        lambda: risiti.assert_no_event("order.paid", amount_minor="50000"): "must be a whole number.",
        lambda: risiti.assert_no_event("order.paid", metadata="cart"): "must be a JSON object.",
        lambda: risiti.assert_no_event("order.paid", id="A-1"): "is not an id.",
        lambda: risiti.assert_no_event("order.paid", reference=order): "Use id=",
        lambda: risiti.assert_no_event("payment.failed", failure={"cod": "1"}): "failure.cod: is not a field",
        lambda: risiti.assert_no_event("payment.failed", failure={"class": "no"}): "failure.class: must be",
        lambda: risiti.assert_no_event("payment.completed", reference="A-1"): "Use order=.",
        lambda: risiti.wait_for_event("payment.completed", reference="A-1", timeout=0): "Use order=.",
        lambda: risiti.events(amount_minor="50000"): "must be a whole number.",
        lambda: risiti.plan(dropp=1): "Did you mean drop?",
        lambda: risiti.plan("mtn", drop=1): "was not connected to mtn",
        lambda: risiti.plan(decline_code="0"): "0 means success",
        lambda: risiti.plan(payout_code="0"): "0 means success",
        lambda: risiti.decline(code="0"): "0 means success",
        lambda: risiti.decline(code="banana"): "is not an M-Pesa code",
        lambda: risiti.decline(code="4999"): "is not a code that ends an M-Pesa prompt",
        lambda: risiti.deposit("mpessa", 100): "Did you mean mpesa?",
        lambda: risiti.deposit("paystack", 100): "was not connected to paystack",
        lambda: risiti.deposit("mpesa", 150): "must be whole shillings",
        lambda: risiti.pay("A-1"): 'use order="A-1"',
        lambda: risiti.simulator(
            "mpesa", "POST", "plan", {"dropp": 1}
        ): "dropp: is not a known field. Did you mean drop?",
        lambda: risiti.simulator("mpesa", "POST", "plan", {"decline_code": "0"}): "0 means success",
        lambda: Tenant(dev["url"], provider="mpesa"): "Did you mean providers?",
        lambda: risiti.plan("mpsa", drop=1): "Did you mean mpesa?",
        lambda: risiti.pay(order="A-1"): "has already paid",
        lambda: risiti.pay(order="A-2"): "No payment has been started for the order A-2.",
        lambda: risiti.advance(seconds=-1): "422: seconds",
        lambda: risiti.advance(days=401): "422: seconds",
        lambda: risiti.advance_to("2001-01-01T00:00:00Z"): "must be in the 400 days after",
        lambda: Tenant(dev["url"], providers=["stripe"]): "is not a provider",
        lambda: Tenant(dev["url"], mode="live"): "must be test",
    }.items():
        with pytest.raises(Refused, match=re.escape(says)):
            mistake()


def test_a_filter_matches_part_of_an_object_and_either_name_of_an_order_or_a_customer(risiti):
    risiti.api("POST", "/v1/customers", {"account_number": "U7", "name": "A customer"})
    payment = start(risiti, order="A-1", customer="U7", metadata={"cart": {"id": 7, "items": 2}, "shop": "web"})
    risiti.decline(code="2001")

    def count(**where):
        return len(risiti.events("payment.failed", **where))

    assert count(metadata={"cart": {"id": 7}}, failure={"class": "decline"}, reference=None) == 1
    assert count(order=payment["order_id"], customer="U7", created_at=payment["created_at"]) == 1
    assert count(metadata={"cart": {"id": 8}}) == count(metadata={}) == count(failure=None) == count(customer="U8") == 0


def test_a_payers_call_returns_once_it_is_booked_though_the_shop_cannot_answer_yet(dev):
    with Tenant(dev["url"], providers=["mpesa", "paystack"]) as risiti, socket.create_server(("127.0.0.1", 0)) as mute:
        risiti.api("POST", "/v1/endpoints", {"url": f"http://127.0.0.1:{mute.getsockname()[1]}"})
        for act, status in ((risiti.pay, "completed"), (risiti.decline, "failed")):
            payment = start(risiti)
            act()
            assert risiti.api("GET", f"/v1/payments/{payment['id']}")["status"] == status
        with pytest.raises(Refused, match="currency: must be given as NGN"):
            risiti.deposit("paystack", 50_000)
        risiti.deposit("paystack", 50_000, currency="NGN")

        assert [each["currency"] for each in risiti.api("GET", "/v1/receipts")["data"]] == ["NGN", "KES"]
        assert risiti.wait_for_event("payment.completed")["deliveries"][0]["failures"] == 0  # Nothing has timed out.


def test_a_wrong_address_for_risiti_dev_is_explained():
    with socket.socket() as deaf:
        deaf.bind(("127.0.0.1", 0))
        address = f"127.0.0.1:{deaf.getsockname()[1]}"

        with pytest.raises(ValueError, match="looks like http://"):
            Tenant(address)
        with pytest.raises(ConnectionRefusedError, match="`risiti dev` is not running"):
            Tenant(f"http://{address}")


@pytest.mark.parametrize(
    "headers",
    [{"Origin": "https://example.com"}, {"Origin": "null"}, {"Host": "example.com"}, {"X_Forwarded_For": "192.0.2.1"}],
)
def test_a_web_page_or_a_tunnel_cannot_use_the_controls(dev, headers):
    controls = [f"{dev['url']}/dev/tenants", f"{dev['sandbox']}/mpesa/_/plan", f"{dev['network']}/router/dial"]

    assert [status_of("POST", url, **headers) for url in controls] == [403, 403, 403]


def test_the_simulators_own_pages_can_use_theirs(dev):
    assert status_of("POST", f"{dev['sandbox']}/mpesa/_/credentials", Origin=dev["sandbox"]) == 200


async def test_a_server_that_is_not_risiti_dev_has_no_controls(world):
    async with world.http.post(f"{world.url}/dev/tenants") as response:
        assert response.status == 404


async def test_a_move_is_not_doubted_and_only_so_many_tenants_are_kept(cluster, tmp_path, monkeypatch):
    monkeypatch.setattr(tenants, "MOST_AT_ONCE", 1)
    form, count = tenants.NewDevTenant(providers=[]), "SELECT count(*) FROM pg_database WHERE datname LIKE 'dev%'"
    async with tenants.Tenants.open(cluster, tmp_path) as every:
        first = await every.create(form)
        now = await clock.move(first, clock.Move(seconds=3 * 86400))
        assert not await leaps.is_in_doubt(first.installation.engine.db, now)

        with pytest.raises(Conflict, match="Delete each when its test ends"):
            await every.create(form)
        every.delete(first.id)
        second = await every.create(form)
        assert await second.installation.engine.db.fetchval(count) == 2  # Its own, and the template.


def test_the_guides_calls_from_a_shell(dev):
    program("curl", "curl"), program("jq", "jq")
    (commands,) = re.findall(r"```sh\n(tenant=.*?)```", (ROOT / "docs/guides/testing.md").read_text(), re.DOTALL)
    env = environment(url=dev["url"]) | {"no_proxy": "127.0.0.1"}

    shell = subprocess.run(["bash", "-euc", commands], env=env, stdout=subprocess.PIPE, text=True, check=True)

    assert '"type":"order.paid"' in shell.stdout
