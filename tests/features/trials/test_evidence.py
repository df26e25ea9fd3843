"""A step passes only on evidence, and its message says what happened and what to do."""

from dataclasses import replace
from datetime import timedelta

from risiti.features.connections import serving
from risiti.features.trials import reporting
from risiti.features.trials.model import TrialView
from risiti.infra.net.http import Client
from tests.support.trials import Walker


async def test_a_prompts_own_callback_does_not_show_that_a_paybill_is_heard(world, merchant):
    async def is_untried():
        return "connection.no_notice" in [each["kind"] for each in (await merchant.get("/v1/attention"))["data"]]

    paybill = await merchant.connect("mpesa", webhooks=False)
    walker = await Walker.start(paybill)
    check = await walker.do("check")
    assert (check["status"], f"risiti connection register {paybill.id}" in check["message"]) == ("failed", True)

    payment = await walker.do("payment")
    assert (payment["status"], "only the prompt's own callback came" in payment["message"]) == ("failed", True)
    assert await is_untried()

    await merchant.post(f"/v1/connections/{paybill.id}/register")
    await paybill.simulator.deposit(paybill.account, 500, "anything")
    await world.until_idle()
    assert (await walker.run("check", attempt=2))["status"] == "passed"
    assert (walker.statuses["payment"], await is_untried()) == ("passed", False)


async def test_a_deposit_must_be_exact_and_counts_under_an_earlier_reference(world, merchant):
    paybill = await merchant.connect("mpesa", credentials={"passkey": None})
    walker = await Walker.start(paybill, phone=None, refund=None, payout=None)
    assert "confirmed" not in walker.view["summary"]
    assert walker.verdicts.keys().isdisjoint({"phone_hash", "sweep_names_till", "callback_phone", "one_code"})
    await walker.skip("check")

    async def code_of(attempt):
        return (await merchant.get(f"/v1/payments/{(await walker.run('payment', attempt=attempt))['subject']}"))["code"]

    async def pay(minor, code):
        await paybill.simulator.deposit(paybill.account, minor, code)
        await world.until_idle()
        await walker.look()
        return walker.step("payment")

    step = await pay(2000, await code_of(1))
    (review,) = await merchant.open_reviews()
    assert (step["status"], "KES 20.00 came" in step["message"], "open review" in step["message"]) == (
        "failed",
        True,
        True,
    )

    assert walker.view["money"][0]["reviews"] == [review["id"]]

    second = await code_of(2)
    await world.advance(minutes=61)
    await walker.look()
    assert "The connection is registered for" in walker.step("payment")["message"]
    await code_of(3)
    assert second in walker.step("payment")["message"].partition("is new, and replaces")[2]
    assert (await pay(1000, second))["status"] == "passed"
    assert [each["message"][:9] for each in (await walker.end())["money"]] == ["KES 20.00", "KES 10.00"]


async def test_an_unanswered_prompt_and_one_paid_by_mistake_can_be_retried_and_stay_in_the_report(world, mpesa):
    walker = await Walker.start(mpesa)
    await walker.do("check")
    mpesa.simulator.plan.request = "outage"
    step = await walker.run("payment")
    assert (step["status"], "No clear answer came" in step["message"]) == ("failed", True), step
    mpesa.simulator.plan.request = "answer"
    assert (await walker.do("payment", attempt=2))["status"] == "passed"

    mistake = (await walker.run("decline"))["subject"]
    mpesa.simulator.approve(mpesa.charges[-1])
    await world.until_idle()
    assert (await walker.do("decline", attempt=2))["status"] == "passed"

    report = TrialView.model_validate(await walker.end())
    assert (report.money[-1].subject, "not meant to be paid" in report.money[-1].message) == (mistake, True)
    earlier = (await walker.merchant.get(f"{walker.path}/file"))["earlier_exchanges"]
    assert {(each["step"], each["kind"]) for each in earlier} >= {("payment", "call"), ("decline", "callback")}
    assert [each.title for each in reporting.sections(report)] == [
        *("Confirmed by the simulator", "Not seen in this trial", "No trial can show these")
    ]
    assert report.file_name().endswith("-simulator.json")


async def test_the_check_finds_a_missing_server_or_worker_and_another_public_url(world, paystack, monkeypatch):
    walker, request = await Walker.start(paystack), Client.request

    async def behind_a_proxy_with_no_server(client, method, url, **options):
        reply = await request(client, method, url, **options)
        return replace(reply, status=502, body=b"Bad Gateway") if "/hooks/" in url else reply

    with monkeypatch.context() as patch:
        patch.setattr(Client, "request", behind_a_proxy_with_no_server)
        patch.setattr("risiti.outbox.failures._MISSED_AFTER", timedelta.min)
        said = (await walker.run("check"))["message"]
        assert ("No server of this installation answers" in said, "No worker is running" in said) == (True, True)
    with monkeypatch.context() as patch:
        patch.setattr(serving, "answer", lambda _: {"public_url": "https://other.example"})
        assert "The server has https://other.example" in (await walker.run("check", attempt=2))["message"]

    assert (await walker.run("check", attempt=3))["status"] == "passed"
    assert await world.db.fetchval("SELECT count(*) FROM notices") == 0
