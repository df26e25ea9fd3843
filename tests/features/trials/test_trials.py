"""A trial moves its money once, says why a step failed, and counts only as far as its evidence goes."""

import asyncio
import json
import os
import signal
import sys
from base64 import b64encode
from dataclasses import replace
from types import SimpleNamespace

import pytest

from risiti.cli import trial as command
from risiti.cli.shared import as_operator_of_connection
from risiti.errors import Conflict
from risiti.infra.net.http import Client
from risiti.tenants import recording
from tests.support.authenticator import set_up_app
from tests.support.console import signed_in
from tests.support.jargon import jargon_in
from tests.support.merchant import Merchant
from tests.support.processes import environment, python
from tests.support.trials import Departing, Walker, as_if_registered, ordinary

QUICK = "check", "payment"


@pytest.fixture
async def live(world, monkeypatch):
    """A live Paystack connection. Its calls are turned to the simulator before they leave."""
    request, simulator = Client.request, world.sandbox.simulators["paystack"]

    async def turned(client, method, url, **options):
        return await request(client, method, url.replace("https://api.paystack.co", simulator.url), **options)

    monkeypatch.setattr(Client, "request", turned)
    return await (await world.merchant(live=True)).connect("paystack", credentials={"secret_key": "sk_live_0123456789"})


@pytest.fixture
def public(monkeypatch):
    monkeypatch.setattr("risiti.features.trials.steps._may_be_public", lambda _: True)


async def refusal(walker, path, merchant=None, **form):
    reply = await (merchant or walker.merchant).request("POST", f"{walker.path}/{path}", form or None)
    return reply.status, reply.json["detail"]


async def test_its_money_is_a_sale_that_buys_no_time_and_moves_once_however_often_it_is_asked_for(
    world, merchant, mpesa
):
    customer = await merchant.customer("AB102", phone=mpesa.simulator.payer_phone)
    walker = await Walker.start(mpesa)
    assert (await Walker.start(mpesa)).path == walker.path
    assert (await refusal(walker, "steps/payment/run"))[0] == 409  # The check comes first.
    await walker.do("check")

    await asyncio.gather(*(walker.run("payment") for _ in range(3)))
    await walker.act("payment")
    await world.until_idle()
    assert (await walker.run("payment"))["status"] == "passed"
    assert (await refusal(walker, "steps/payment/run", attempt=2))[0] == 422
    entries = await world.db.fetch("SELECT credit, amount_minor FROM entries")
    assert ([tuple(each) for each in entries], await merchant.credit(customer)) == ([("sales", 1000)], 0)

    for step in ("decline", "query", "refund"):
        await walker.skip(step)
    await asyncio.gather(*(walker.run("payout") for _ in range(3)))
    await world.until_idle()
    await walker.run("payout")
    assert (len(mpesa.charges), len(mpesa.simulator.payouts)) == (1, 1)
    await walker.skip("pull")
    assert (await walker.end())["status"] == "passed"
    assert (await refusal(walker, "steps/decline/run"))[0] == 409


async def test_each_failure_gives_its_cause_and_a_second_attempt_can_mend_it(world, merchant):
    connection = await merchant.connect("paystack", webhooks=False)
    walker = await Walker.start(connection)
    assert "webhook URL" in (await walker.do("check"))["message"]

    unheard = await walker.do("payment")
    await world.advance(minutes=3)
    await walker.look()
    assert unheard["status"] == "failed", unheard
    assert "only because Risiti asked. No callback about it has reached this server" in unheard["message"]

    connection.simulator.set_webhook_url(connection.credentials, connection.webhook_url)
    with pytest.MonkeyPatch.context() as patch:
        Departing(connection, patch).callbacks(lambda sent: sent.headers.update({"x-paystack-signature": "0"}))
        assert "was refused. The signature is wrong." in (await walker.do("payment", attempt=2))["message"]

    assert (await walker.do("payment", attempt=3))["status"] == "passed"
    assert len(connection.charges) == 3


async def test_wrong_keys_fail_the_trial_and_the_connection_says_so(merchant):
    connection = await merchant.connect("paystack", credentials={"secret_key": "sk_test_wrong"})
    walker = await Walker.start(connection)

    assert (await walker.do("check"))["message"].startswith("Paystack refused the secret key. If the")
    assert "Paystack refused the secret key" in (await walker.do("payment"))["message"]
    assert (walker.statuses["query"], (await walker.end())["status"]) == ("skipped", "failed")
    assert (await connection.view())["trial_status"] == "failed"


async def test_a_callback_that_is_acknowledged_and_not_believed_fails_the_payment(mpesa, monkeypatch):
    Departing(mpesa, monkeypatch).callback_bodies(lambda body: body.update(BusinessShortCode="11111"))
    walker = await Walker.start(mpesa)
    await walker.skip("check")

    assert "waits in review" in (await walker.do("payment"))["message"]


async def test_a_provider_cannot_call_back_a_private_address(live):
    check = await (await Walker.start(live)).do("check")

    assert (check["status"], "Set RISITI_PUBLIC_URL" in check["message"]) == ("failed", True)


async def test_an_empty_list_fails_the_pull_except_in_a_sandbox(world, live, monkeypatch):
    sandbox = await (await world.merchant()).connect("paystack", base_url=None)
    Departing(live, monkeypatch).replies("/transaction", lambda body: body.update(data=[]) if "meta" in body else None)

    for connection, status in ((live, "failed"), (sandbox, "skipped")):
        walker = await Walker.start(connection)
        await walker.walk(("payment", "pull"), confirmed=True)
        assert (walker.statuses["pull"], "list" in walker.step("pull")["message"]) == (status, True)


@pytest.mark.usefixtures("public")
async def test_a_live_trial_states_each_sum_and_money_out_keeps_its_permission_and_limits(live):
    merchant, walker = live.merchant, await Walker.start(live)
    key = await merchant.post("/v1/keys", {"manage": True})
    manager = Merchant(merchant.world, merchant.tenant, key["api_key"], merchant.url)
    await merchant.post("/v1/limits", {"currency": "NGN", "daily_minor": 5000})
    await walker.do("check")

    status, said = await refusal(walker, "steps/payment/run")
    assert (status, "NGN 100.00 of real money" in said, live.charges) == (409, True, [])
    await walker.do("payment", confirmed=True)
    for step in ("decline", "query"):
        await walker.skip(step)
    assert (await refusal(walker, "steps/refund/run", manager, confirmed=True))[0] == 403
    assert (await manager.request("POST", "/v1/trials", ordinary(live))).status == 403
    assert (await refusal(walker, "steps/refund/run"))[0] == 409
    status, said = await refusal(walker, "steps/refund/run", confirmed=True)
    assert (status, "limit" in said, live.simulator.payouts) == (409, True, [])


@pytest.mark.usefixtures("public")
async def test_a_pass_rests_on_the_latest_evidence(world, live):
    async def status():
        return (await live.view())["trial_status"]

    async def trial():
        return await (await Walker.start(live)).walk(QUICK, confirmed=True)

    assert await status() == "not_yet_tried"
    assert (await trial())["against"] == "live"
    assert await status() == "passed"

    forgotten = await Walker.start(live)
    await world.advance(hours=24)
    await forgotten.look()
    await live.merchant.patch(f"/v1/connections/{live.id}", {"name": "Shop", "credentials": live.credentials})
    assert (forgotten.view["status"], await status()) == ("stopped", "passed")

    live.simulator.plan.request = "outage"
    assert ((await trial())["status"], await status()) == ("failed", "failed")

    live.simulator.plan.request = "answer"
    overtaken = await Walker.start(live)
    for step in overtaken.statuses:
        await (overtaken.do(step, confirmed=True) if step in QUICK else overtaken.skip(step))
    await live.merchant.patch(f"/v1/connections/{live.id}", {"credentials": {"secret_key": "sk_live_another"}})
    assert ((await overtaken.end())["status"], await status()) == ("stopped", "not_yet_tried")


async def test_other_customers_traffic_is_booked_and_neither_fills_the_recording_nor_enters_the_file(
    world, merchant, mpesa, monkeypatch
):
    async def recorded():
        return await world.db.fetchval("SELECT coalesce(array_agg(exchange::text), '{}') FROM trial_exchanges")

    monkeypatch.setattr(recording, "MOST_EXCHANGES", 4)
    customer = await merchant.customer("AB102")
    await mpesa.confirm("UAA1000000", 77, "AB102")
    assert await recorded() == []
    walker = await Walker.start(mpesa)
    await walker.do("check")
    await walker.run("payment")

    for number in range(1, 8):
        await mpesa.confirm(f"UAA100000{number}", 77, "AB102")
    await walker.act("payment")
    await world.until_idle()

    stored = await recorded()
    assert sum("UAA1" in each for each in stored) == 4
    hidden = [mpesa.credentials[name] for name in ("consumer_secret", "passkey")]
    hidden += [url.split("/")[5] for url in (mpesa.webhook_url, mpesa.charges[0].request["CallBackURL"])]
    hidden.append(b64encode((mpesa.account + mpesa.credentials["passkey"]).encode())[:24].decode())
    assert [each for each in hidden if each in str(stored)] == []
    assert (await walker.end())["status"] == "stopped"
    await mpesa.confirm("UAA1000009", 77, "AB102")
    file = await merchant.get(f"{walker.path}/file")
    assert (walker.statuses["payment"], await recorded(), await merchant.credit(customer)) == ("passed", [], 9 * 7700)
    topics = [each["url"].split("/")[1] for each in file["exchanges"] if each["kind"] == "callback"]
    assert sorted(topics) == ["confirm", "stk"]


async def test_a_paybill_that_cannot_prompt_is_tried_by_a_deposit_and_one_that_never_comes_ends(world, merchant):
    paybill = await merchant.connect("mpesa", credentials={"passkey": None})
    walker = await Walker.start(paybill, phone=None, refund=None, payout=None)
    assert (await walker.walk())["status"] == "passed"
    assert list(walker.statuses) == ["check", "payment", "pull"]

    walker = await Walker.start(await merchant.connect("bank"))
    await walker.do("check")
    await merchant.post(f"/v1/payments/{(await walker.run('payment'))['subject']}/refresh")
    await world.advance(minutes=61)
    await walker.look()
    assert walker.step("payment")["message"].startswith("Nothing was heard of the payment.")


@pytest.mark.parametrize(
    ("provider", "change", "field"),
    [
        ("mpesa", {"phone": None}, "phone"),
        ("mpesa", {"email": "a@example.com"}, "email"),
        ("mpesa", {"amount_minor": 150}, "amount_minor"),
        ("tuma", {"refund": True}, "refund"),
    ],
)
async def test_a_plan_that_could_not_be_followed_is_refused(merchant, provider, change, field):
    reply = await merchant.request("POST", "/v1/trials", ordinary(await merchant.connect(provider)) | change)

    assert (reply.status, reply.json["errors"][0]["field"]) == (422, field)


@pytest.mark.usefixtures("public")
async def test_the_console_asks_before_real_money_and_sends_none_without_a_code(world, live):
    owner, connection = await signed_in(live.merchant), f"/console/setup/connections/{live.id}"
    phone = await set_up_app(owner)
    assert "Not yet tried" in (await owner.get(connection)).text
    path = (
        await owner.submit(f"{connection}/trial", "/trial", email="a@example.com", currency="NGN", refund="on")
    ).path
    await world.advance(minutes=11)  # The last code is no longer recent.
    await owner.submit(path, "Run the check")

    asked = await owner.submit(path, "Run the payment")
    assert ("NGN 100.00 of real money" in asked.text, live.charges) == (True, [])
    assert "Open the checkout" in (await owner.agree(asked)).text
    live.simulator.approve(live.charges[0])
    await world.until_idle()
    for _ in ("decline", "query"):
        page = await owner.submit(path, "Skip it")

    by_the_other_path = replace(page.form("Run the refund"), action=f"{path}/run")
    assert (await owner.send(by_the_other_path)).status == 422
    assert "Yes, stop it" in (await owner.submit(path, "Stop the trial")).text
    page = await owner.submit(path, "Run the refund")
    assert ("Enter your code" in page.text, await live.merchant.all("refunds")) == (True, [])
    await owner.agree(await owner.send(page.form("/send"), code=phone.code()))
    await world.until_idle()
    await owner.submit(path, "Run the pull")
    page = await owner.submit(path, "Finish the trial")
    assert ("The trial passed against Paystack." in page.text, jargon_in(page.html)) == (True, [])
    assert json.loads((await owner.get(f"{path}/export")).body)["steps"]["refund"] == "passed"
    assert "Passed" in (await owner.get("/console/setup/connections")).text


async def test_the_console_leads_back_to_the_trial_after_a_one_time_password(world, merchant, paystack):
    paystack.simulator.plan.payout = "otp"
    walker, owner = await Walker.start(paystack, refund=None), await signed_in(merchant)
    for step in ("check", "payment", "decline", "query"):
        await walker.skip(step)
    payout = (await walker.run("payout"))["subject"]
    await world.until_idle()

    page = await owner.submit(f"/console/payouts/{payout}", "/otp", otp="123456")

    assert page.path == f"/console/setup/trials/{walker.view['id']}"


@pytest.mark.usefixtures("public")
async def test_the_command_asks_about_each_sum_a_retry_and_a_password_and_says_how_to_go_on(
    world, live, monkeypatch, capsys
):
    plan, loop, charged = live.simulator.plan, asyncio.get_running_loop(), []
    plan.payer, plan.payout = "pays", "otp"
    # Each answer, with how the provider behaves from then on.
    typed = [("y", "outage"), ("y", "answer"), ("y", "answer"), ("n", "answer"), ("y", "answer"), ("123456", "answer")]

    def readline():
        charged.append(len(live.charges))
        answer, plan.request = typed.pop(0)
        return f"{answer}\n"

    monkeypatch.setattr(sys, "stdin", SimpleNamespace(isatty=lambda: True, readline=readline))
    monkeypatch.setattr(command, "_POLL_SECONDS", 0.05)
    runner = SimpleNamespace(run=lambda work: asyncio.run_coroutine_threadsafe(work, loop).result())
    guide = command._Guide(runner, world.engine, await as_operator_of_connection(world.engine, live.id), True)
    walker = await Walker.start(live, refund=None)
    view = await asyncio.to_thread(guide.open_trial, live.id, {}, may_start=True)
    with pytest.raises(Conflict, match=r"with no options to carry on.*--stop"):
        await asyncio.to_thread(guide.open_trial, live.id, {"refund": True}, may_start=True)

    await asyncio.to_thread(guide.walk, view, ["query", "pull"])

    await walker.look()
    assert (typed, charged) == ([], [0, 0, 0, 1, 1, 1])
    assert [walker.statuses[each] for each in ("payment", "decline", "payout")] == ["passed", "skipped", "passed"]
    assert "NGN 100.00 of real money" in capsys.readouterr().err
    await live.merchant.patch(f"/v1/connections/{live.id}", {"credentials": {"secret_key": "sk_live_another"}})
    with pytest.raises(command._Ended):
        await asyncio.to_thread(guide.walk, view, [])


async def test_the_command_carries_on_after_ctrl_c_and_saves_the_file(world, merchant, mpesa, tmp_path):
    await as_if_registered(mpesa)
    first = await python(
        "-m",
        "risiti",
        "connection",
        "trial",
        mpesa.id,
        "--phone",
        "0700000001",
        env=environment(**world.settings),
        catch_errors=True,
    )
    async for line in first.stderr:
        if b"Approve the prompt for KES 10.00" in line:
            os.kill(first.pid, signal.SIGINT)
            break
    assert (b"still open" in (await first.communicate())[1], first.returncode) == (True, 130)

    mpesa.simulator.approve(mpesa.charges[0])
    await world.until_idle()
    saved = tmp_path / "trial.json"
    status, out, err = await world.command(
        "connection", "trial", mpesa.id, "--skip", "decline", "--save", saved, "--json"
    )

    report = json.loads(out)
    assert (status, report["status"], len(mpesa.charges)) == (0, "passed", 1), err
    assert "not yet tried" in report["summary"]
    assert "SIMULATOR" in json.loads(saved.read_text())["note"]
