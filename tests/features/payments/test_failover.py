"""A payment that names several connections."""

import asyncio
import signal
import socket
import sys
from dataclasses import replace
from datetime import timedelta

import aiohttp
import pytest
from yarl import URL

from risiti.app import working
from risiti.console.timeline import lines_of
from risiti.errors import Unavailable
from risiti.features.payments import payments
from risiti.features.payments.failover import lets_it_move
from risiti.rails.calls import ProviderError, turned_away
from tests.support import bodies
from tests.support.console import Visitor
from tests.support.processes import environment
from tests.support.replay import attempt, replaying


@pytest.fixture
def closed_url():
    """A port of our own at which nothing listens."""
    with socket.socket() as held:
        held.bind(("127.0.0.1", 0))
        yield f"http://127.0.0.1:{held.getsockname()[1]}"


def through(*connections, **more):
    form = connections[-1].form(connections=[each.id for each in connections], **more)
    return {name: value for name, value in form.items() if name != "connection" and value is not None}


def obstacles(answer):
    return [each["obstacle"] and each["obstacle"]["code"] for each in answer["tries"]]


async def open_breaker(world, connection):
    connected = await world.engine.connections.by_id(connection.id)
    for _ in range(world.engine.settings.breaker_failures):
        await world.engine.breakers.observe(connected, "call", turned_away("down", None).failure)


async def test_it_goes_to_the_first_that_can_take_it_and_the_timeline_says_why(world, merchant, closed_url):
    naira = await merchant.connect("monnify", name="Naira")
    off = await merchant.connect("tuma", name="Old till")
    tripped = await merchant.connect("kopokopo", name="Shop till")
    down = await merchant.connect("mpesa", name="Far paybill", base_url=closed_url)
    wrong = await merchant.connect("mpesa", name="New paybill", credentials={"passkey": "wrong"})
    taker, spare = await merchant.connect("kopokopo", name="Spare till"), await merchant.connect("mpesa")
    await merchant.patch(f"/v1/connections/{off.id}", {"enabled": False})
    await open_breaker(world, tripped)
    form = through(naira, off, tripped, down, wrong, taker, spare, order="A-1", reference="first")

    payment = await merchant.post("/v1/payments", form, key="once")

    assert (payment["connection"], payment["status"], payment["failure"]) == (taker.id, "processing", None)
    reasons = ["invalid-request", "connection-disabled", "breaker-open", "not_sent", "500.001.1001", None, None]
    assert obstacles(payment) == reasons
    for key in ("once", "new"):
        assert await merchant.post("/v1/payments", form, key=key) == payment
    assert [len(each.charges) for each in (off, tripped, wrong, taker, spare)] == [0, 0, 0, 1, 0]
    unasked = "The payer was not asked to pay there."
    assert [(line.title, line.detail) for line in await lines_of(world.db, merchant.tenant.id, payment["id"])][2:] == [
        ("Naira could not take it", "Monnify takes NGN only."),
        ("Old till could not take it", "It is turned off."),
        ("Shop till could not take it", "It has kept failing, so new payments are paused there."),
        ("Far paybill could not take it", f"The provider could not be reached, or was not working. {unasked}"),
        ("Payment request sent to the provider", "Through New paybill."),
        ("New paybill could not take it", f"The provider refused the connection's set-up or the request. {unasked}"),
        ("Payment request sent to the provider", "Through Spare till."),
    ]
    taker.simulator.approve(taker.charges[0])
    await merchant.becomes("payments", payment, "completed")
    assert [each for each in await merchant.event_types() if each.startswith("payment.")] == ["payment.completed"]


async def test_a_prompt_goes_to_the_connection_on_the_numbers_own_network(merchant):
    mtn = await merchant.connect("mtn", credentials={"target_environment": "mtnzambia"})
    airtel, pawapay = await merchant.connect("airtel"), await merchant.connect("pawapay")
    on_mtn, on_airtel, on_zamtel = "0961234567", "0971234567", "0951234567"

    for named, phone, more, taker in [
        ((mtn, airtel), on_airtel, {}, airtel),
        ((airtel, mtn), on_mtn, {}, mtn),
        ((mtn, airtel, pawapay), on_zamtel, {}, pawapay),
        ((mtn, pawapay), on_mtn, {}, mtn),
        # These may have changed networks.
        ((mtn, airtel), on_zamtel, {}, mtn),
        ((mtn,), on_airtel, {}, mtn),
        ((airtel, mtn), on_airtel, {"network": "mtn"}, mtn),
    ]:
        payment = await merchant.post("/v1/payments", through(*named, currency="ZMW", phone=phone, **more))
        assert payment["connection"] == taker.id, (phone, more)


async def test_it_never_moves_after_a_decline_or_when_the_provider_may_have_acted(world, merchant):
    for name, spare_name in (("mpesa", "tuma"), ("kopokopo", "tuma"), ("tuma", "mpesa"), ("paystack", "monnify")):
        first, spare = await merchant.connect(name), await merchant.connect(spare_name)
        unknown = "abandoned" if name == "paystack" else "processing"
        await first.pay()  # It has a token from now on, so an outage meets the request itself.
        for request, status in (("outage", unknown), ("cut", unknown), ("deny", "failed")):
            first.simulator.plan.request = request
            payment = await merchant.post("/v1/payments", through(first, spare))
            assert (payment["connection"], payment["status"], obstacles(payment)) == (first.id, status, [None, None])
        first.simulator.plan.request = "answer"
        if name != "paystack":
            payment = await merchant.post("/v1/payments", through(first, spare))
            first.simulator.decline(first.charges[-1])
            await merchant.becomes("payments", payment, "failed")
        assert spare.charges == []


async def test_when_none_can_take_it_the_answer_says_why_for_each(world, merchant, mpesa, closed_url):
    naira, paystack = await merchant.connect("monnify"), await merchant.connect("paystack")
    down = await merchant.connect("tuma", base_url=closed_url)

    async def refusal(form):
        reply = await merchant.request("POST", "/v1/payments", form, key="stays free")
        return reply.status, obstacles(reply.json) if "tries" in reply.json else reply.json["detail"]

    await open_breaker(world, mpesa)
    assert await refusal(through(naira, mpesa)) == (503, ["invalid-request", "breaker-open"])
    await merchant.patch(f"/v1/connections/{paystack.id}", {"enabled": False})
    assert await refusal(through(paystack, mpesa, phone=None)) == (409, ["connection-disabled", "invalid-request"])
    assert await refusal(through(naira, mpesa, currency="USD")) == (422, ["invalid-request"] * 2)
    assert await refusal(through(down, down)) == (422, "connections: may name each connection only once.")
    assert (await refusal(through(down) | {"connection": down.id}))[0] == 422
    assert await refusal(through(down) | {"connections": None}) == (422, "connection: is needed.")
    assert (await refusal(through(down) | {"connections": [down.id, "con_typo"]}))[0] == 404

    payment = await merchant.post("/v1/payments", through(down, mpesa, order="A-1"), key="stays free")

    assert (payment["status"], payment["failure"]["class"]) == ("failed", "provider")
    assert obstacles(payment) == ["not_sent", "breaker-open"]
    assert (await merchant.get(f"/v1/orders/{payment['order_id']}"))["status"] == "pending"


async def test_an_earlier_prompt_cannot_end_the_current_one_and_its_money_is_booked(world, merchant):
    first, second = await merchant.connect("mpesa", credentials={"passkey": "wrong"}), await merchant.connect("mpesa")
    payment = await merchant.post("/v1/payments", through(first, second, order="A-1"))
    url = (await world.engine.connections.by_id(first.id)).urls.callback("stk", payment["id"])

    await first.hook(bodies.stk_callback("ws_CO_first", None, 1000, 1032), url)
    assert await merchant.fresh("payments", payment) == payment
    await first.hook(bodies.stk_callback("ws_CO_first", "UCE1AAA001", 1000, 0), url)

    done = await merchant.fresh("payments", payment)
    assert (done["status"], done["provider_reference"]) == ("completed", second.charges[0].id)
    assert await merchant.open_reviews() == []
    await second.call_back(payment, "UCE1AAA002")
    assert [each["connection"] for each in await merchant.all("receipts")] == [first.id, second.id]
    assert (await merchant.event_types()).count("order.paid") == 1


async def test_an_earlier_checkout_is_known_by_its_own_reference(world, merchant, closed_url):
    first, second = await merchant.connect("paystack", base_url=closed_url), await merchant.connect("monnify")
    payment = await merchant.post("/v1/payments", through(first, second))
    assert payment["checkout_url"] == second.simulator.checkout_url(second.charges[0])
    earlier = await world.db.fetchval("SELECT tries -> 0 ->> 'provider_reference' FROM payments")
    charge = {"id": 1, "reference": earlier, "amount": payment["amount_minor"], "currency": "NGN"}

    await first.hook({"event": "charge.success", "data": charge | {"status": "failed"}})
    assert await merchant.fresh("payments", payment) == payment
    await first.hook({"event": "charge.success", "data": charge | {"status": "success"}})

    assert (await merchant.fresh("payments", payment))["status"] == "completed"
    assert [each["connection"] for each in await merchant.all("receipts")] == [first.id]


async def test_a_checkout_can_give_way_to_a_prompt_and_a_prompt_to_a_checkout(merchant, mpesa, closed_url):
    page = await merchant.connect("paystack")
    no_page, no_prompt = [await merchant.connect(name, base_url=closed_url) for name in ("paystack", "mpesa")]

    prompted = await merchant.post("/v1/payments", through(no_page, mpesa))
    hosted = await merchant.post("/v1/payments", through(no_prompt, page, currency="KES", phone="0712345678"))

    assert (prompted["checkout_url"], prompted["code"]) == (None, mpesa.charges[0].request["AccountReference"])
    assert hosted["checkout_url"] == page.simulator.checkout_url(page.charges[0])
    for connection, payment in ((mpesa, prompted), (page, hosted)):
        connection.simulator.approve(connection.charges[0])
        await merchant.becomes("payments", payment, "completed")


async def test_the_pay_page_moves_only_to_the_same_kind_of_payment(world, merchant, closed_url):
    no_prompt, no_page = [await merchant.connect(name, base_url=closed_url) for name in ("mpesa", "paystack")]
    page, prompt = await merchant.connect("flutterwave"), await merchant.connect("kopokopo")
    await merchant.customer("AC-1", name="Baobab Bakery")
    ways = [each.id for each in (no_prompt, page, prompt, no_page)]
    path = URL((await merchant.patch("/v1/pay-page", {"enabled": True, "connections": ways}))["url"]).path

    for way, typed in ((no_prompt, {"phone": "0700 000 001"}), (no_page, {"email": "payer@example.com"})):
        payer = await Visitor.arrive(world)
        form = (await payer.get(f"{path}?by={way.id}")).forms[0]
        await payer.send(form, {"account": "AC-1", "amount": "1500", **typed})

    tried = [[each["connection"] for each in payment["tries"]] for payment in await merchant.all("payments")]
    assert tried == [[no_prompt.id, prompt.id], [no_page.id, page.id]]
    assert (len(prompt.charges), len(page.charges)) == (1, 1)
    assert "Baobab" not in repr([*prompt.charges, *page.charges])


async def test_only_a_providers_own_no_lets_a_payment_move(world):
    own_noes = {
        "mpesa": (400, {"errorCode": "400.002.02", "errorMessage": "Bad Request - Invalid BusinessShortCode"}),
        "kopokopo": (400, {"error_code": 400, "error_message": "Till number is invalid"}),
        "paystack": (403, {"status": False, "message": "Currency not supported by merchant"}),
        "flutterwave": (400, {"status": "error", "message": "Merchant is not enabled"}),
        "monnify": (400, {"requestSuccessful": False, "responseCode": "99", "responseMessage": "Not allowed"}),
        "tuma": (429, b""),
    }
    about_the_payer_or_unsure = {
        "mpesa": (500, {"errorCode": "500.001.1001", "errorMessage": "Unable to lock subscriber"}),
        "kopokopo": (429, {"error_code": 429, "error_message": "There is a pending request for the phone number"}),
        "tuma": (200, {"success": False, "message": "Failed to initiate payment"}),
    }
    for name, own_no in own_noes.items():
        from_a_proxy = [(status, b"<html>Error</html>") for status in (200, 400, 403, 404, 408, 500, 502, 503, 504)]
        replies = [own_no, (500, {"message": "Error"}), *from_a_proxy, about_the_payer_or_unsure.get(name, (502, b""))]
        moves = []
        async with replaying(name, **world.sandbox.simulators[name].new_credentials()) as replay:
            for replay.replies["*"] in replies:
                with pytest.raises(ProviderError) as raised:
                    await replay.rail.collect(replace(attempt("pay-1"), phone="+254700000001", code="BCDFGHJKM"))
                moves.append(lets_it_move(raised.value, was_sent=True))
        assert moves == [True] + [False] * (len(replies) - 1), name


@pytest.mark.settings(worker=False)
async def test_a_move_that_nobody_carried_on_in_time_prompts_nobody(world, merchant, mpesa, closed_url, monkeypatch):
    async def dies(*_):
        raise Unavailable("The server is going down.")

    form = through(await merchant.connect("kopokopo", base_url=closed_url), mpesa)
    with monkeypatch.context() as patch:
        patch.setattr(payments, "about_to_send", dies)
        assert (await merchant.request("POST", "/v1/payments", form, key="once")).status == 503
    world.clock.advance(timedelta(minutes=4))

    async with working(world.engine) as world.worker:
        await world.until_idle()
    world.worker = None

    payment = await merchant.post("/v1/payments", form, key="once")
    assert (payment["connection"], payment["status"], payment["outcome_unknown"]) == (mpesa.id, "abandoned", False)
    assert mpesa.charges == []


# The real `risiti serve`. Each payment halts at the step that its reference names, and the last to halt kills it.
DOOMED_SERVER = """
import asyncio, collections, os, signal, sys
from risiti.cli import main
from risiti.features.payments import payments

expected, halted, calls, seen = int(sys.argv[1]), [], collections.Counter(), {}

async def halt_if(reference, here):
    if reference.startswith(here):
        halted.append(reference)
        if len(halted) == expected:
            os.kill(os.getpid(), signal.SIGKILL)
        await asyncio.Event().wait()

def doom(name):
    step = getattr(payments, name)

    async def fatal(books, actor, subject, *args, **options):
        known = seen[subject] if isinstance(subject, str) else subject
        seen[getattr(known, "id", None)] = known
        calls[name, known.reference] += 1
        here = f"{name} {calls[name, known.reference]}"
        await halt_if(known.reference, f"before {here}")
        result = await step(books, actor, subject, *args, **options)
        await halt_if(known.reference, f"after {here}")
        return result

    setattr(payments, name, fatal)

for name in ("get_or_create", "about_to_send", "not_taken", "sent"):
    doom(name)
sys.argv[1:] = ["serve", "--port", "0", "--no-worker"]
main()
"""
# How many prompts each kill leaves in the end. None is sent once a request may have left.
PROMPTS = {
    "after get_or_create 1": 1,
    "after about_to_send 1": 0,
    "before not_taken 1": 0,
    "after not_taken 1": 1,
    "before about_to_send 2": 1,
    "after about_to_send 2": 0,
    "before sent 1": 1,
    "after sent 1": 1,
}


@pytest.mark.settings(worker=False, breaker_failures=1000)
async def test_a_kill_at_any_step_leaves_one_prompt_at_most(world, merchant):
    refuses = await merchant.connect("mpesa", credentials={"passkey": "wrong"})
    answers, loses_replies, spare = [await merchant.connect(name) for name in ("kopokopo", "tuma", "mpesa")]
    loses_replies.simulator.plan.request = "cut"
    cases = [
        (step, second, resumed_by)
        for step in PROMPTS
        for second in ((answers,) if " sent " in step else (answers, loses_replies))
        for resumed_by in ("replay", "job")
    ]
    forms = [
        through(refuses, second, spare, reference=f"{step} {n}", amount_minor=100 * (n + 1))
        for n, (step, second, _) in enumerate(cases)
    ]
    doomed = await asyncio.create_subprocess_exec(
        *(sys.executable, "-c", DOOMED_SERVER, str(len(cases))),
        env=environment(**world.settings),
        stdout=asyncio.subprocess.PIPE,
    )
    try:
        caller = merchant.via((await doomed.stdout.readline()).split()[-1].decode())
        requests = [caller.request("POST", "/v1/payments", form, key=f"key-{n}") for n, form in enumerate(forms)]
        replies = await asyncio.wait_for(asyncio.gather(*requests, return_exceptions=True), 60)
        assert all(isinstance(each, aiohttp.ClientError) for each in replies)
        assert await doomed.wait() == -signal.SIGKILL
    finally:
        if doomed.returncode is None:
            doomed.kill()
    await world.db.execute("UPDATE risiti_idempotency_keys SET lease_until = now()")  # The dead leases run out.

    async def replay(chosen):
        for n, (form, (_, _, resumed_by)) in enumerate(zip(forms, cases, strict=True)):
            if resumed_by in chosen:
                await merchant.post("/v1/payments", form, key=f"key-{n}")

    def prompts():
        charged = [charge.amount_minor for each in (refuses, answers, loses_replies, spare) for charge in each.charges]
        return [charged.count(form["amount_minor"]) for form in forms]

    await replay(["replay"])
    world.clock.advance(timedelta(seconds=30))
    async with working(world.engine) as world.worker:
        await world.until_idle()
    world.worker = None
    assert prompts() == [PROMPTS[step] for step, _, _ in cases]
    await replay(["replay", "job"])
    assert prompts() == [PROMPTS[step] for step, _, _ in cases]
    assert (len(await merchant.all("payments")), spare.charges) == (len(cases), [])
