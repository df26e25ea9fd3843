"""Every POST happens once, even if it dies at the last moment: with its work done and its reply not yet stored."""

import asyncio
import re
from datetime import datetime, timedelta
from unittest.mock import ANY

import pytest

from risiti.api.app import create_api
from risiti.app import working
from risiti.infra.db import RequestTransaction
from risiti.infra.net.http import Client
from risiti.testing.sandbox.paystack.outgoing import OTP
from risiti.testing.sandbox.radius_tables import open_radius_tables
from risiti.testing.sandbox.router import open_router
from risiti.testing.sandbox.routeros import open_routeros
from tests.support import banks
from tests.support.helpers import eventually
from tests.support.merchant import Merchant
from tests.support.money_out import payout_form
from tests.support.own_money import credit

pytestmark = pytest.mark.settings(worker=False)

PLAN = {"name": "Home", "amount_minor": 100_000, "currency": "KES", "period": "P1M"}
# These call a provider between two commits, or are too long for one. Their steps are safe to run again.
IN_STEPS = {
    "/payments": {},
    "/payments/{id}/refresh": {"notices": 1},  # Each answer of M-Pesa's has an id of its own.
    "/payouts/{id}/refresh": {},
    # The retry's password is refused, as the first released the money. It then asks, and books that money.
    "/payouts/{id}/otp": {"receipts": 1, "receipt_keys": 1, "notices": 1, "entries": 3, "events": 2, "audit": 2}
    | {"tallies": 3, "undated_entries": 3, "jobs": ANY},
    "/refunds/{id}/refresh": {},
    "/refunds/{id}/otp": ANY,  # As for a payout, and the payment is reversed too.
    "/customers/import": {},
    **{f"/trials{each}": {} for each in ("", "/{id}/steps/{step}/run", "/{id}/steps/{step}/skip", "/{id}/end")},
    "/virtual-accounts": {},
    "/virtual-accounts/{id}/close": {},
    "/connections/{id}/bill-manager": {"audit": 1},
    "/connections/{id}/register": {"audit": 1},
    "/radius_databases/{id}/check": {},
    "/login_audits": {},
    "/login_repairs/preview": {},
    "/login_repairs": {},
    "/login_repairs/{id}/undo": {"audit": 1},
    "/statements": {"reports": 1},
    "/connections/{id}/reconcile": {"reports": 1},
}
BOOKKEEPING = ("risiti_idempotency_keys", "breakers", "operators", "provider_tokens", "throttles")


async def before_the_reply(db, statement):
    await db.execute(
        f"""CREATE FUNCTION strike() RETURNS trigger LANGUAGE plpgsql AS
                $$ BEGIN PERFORM {statement}; RETURN NEW; END $$;
            CREATE TRIGGER strike BEFORE UPDATE ON risiti_idempotency_keys FOR EACH ROW
            WHEN (NEW.reply IS NOT NULL) EXECUTE FUNCTION strike()"""
    )


async def recover(db):
    await db.execute("DROP FUNCTION strike CASCADE; UPDATE risiti_idempotency_keys SET lease_until = now()")


async def contents(db):
    tables = await db.fetch("SELECT tablename FROM pg_tables WHERE schemaname = 'public'")
    parts = (f"SELECT '{name}', it::text FROM {name} AS it" for (name,) in tables if name not in BOOKKEEPING)
    found = {}
    for table, row in await db.fetch(" UNION ALL ".join(parts)):
        found.setdefault(table, set()).add(row)
    return found


class Poster:
    def __init__(self, merchant):
        self.merchant, self.world, self.tried = merchant, merchant.world, set()

    async def __call__(self, route, id=None, body=None, step="", **options):
        self.tried.add(route)
        db, path, key = (
            self.world.db,
            "/v1" + re.sub(r"\{\w+\}", str(id), route.replace("{step}", step)),
            f"{route} {id}",
        )
        before = await contents(db)
        await before_the_reply(db, "pg_terminate_backend(pg_backend_pid())")
        lost = await self.merchant.request("POST", path, body, key=key, **options)
        await recover(db)
        between = await contents(db)

        retry = await self.merchant.request("POST", path, body, key=key, **options)
        after = await contents(db)
        repeat = await self.merchant.request("POST", path, body, key=key, **options)

        assert retry.status in (200, 201), (route, retry.body)
        assert (repeat.status, repeat.body, await contents(db)) == (retry.status, retry.body, after), route
        if route in IN_STEPS:
            grown = {table: len(rows) - len(between.get(table, ())) for table, rows in after.items()}
            assert {table: more for table, more in grown.items() if more} == IN_STEPS[route], route
            assert between.get("reports") == before.get("reports"), route
        else:
            assert between == before, route
            assert lost.status == 503 or after == before, (route, "it said that work was done which was not")
        return retry.json

    async def run_jobs(self):
        async with working(self.world.engine) as self.world.worker:
            await self.world.until_idle()
        self.world.worker = None


@pytest.fixture
def no_call_inside_a_transaction(monkeypatch):
    requests, begin, call = [], RequestTransaction._begin, Client.request

    async def watched_begin(self):
        requests.append(self)
        await begin(self)

    async def watched_call(*args, **options):
        assert not any(each.is_open for each in requests)
        return await call(*args, **options)

    monkeypatch.setattr(RequestTransaction, "_begin", watched_begin)
    monkeypatch.setattr(Client, "request", watched_call)


@pytest.mark.usefixtures("no_call_inside_a_transaction")
async def test_every_post_that_dies_before_its_reply_happens_once(world, merchant, cluster, mpesa, paystack):
    post = Poster(merchant)
    for simulator in world.sandbox.simulators.values():
        simulator.plan.drop = 1

    await set_up(post, world, cluster, mpesa)
    await take_money(post, world, mpesa)
    await send_money(post, merchant, paystack)
    holder = {"connection": paystack.id, "customer": "A1", "email": "a@example.com"}
    await post("/virtual-accounts/{id}/close", (await post("/virtual-accounts", body=holder))["id"])
    await settle(post, merchant, paystack)
    trial = await post("/trials", body={"connection": paystack.id, "email": "a@example.com"})
    world.clock.advance(timedelta(seconds=2))
    await post("/trials/{id}/steps/{step}/skip", trial["id"], step="check")
    await post("/trials/{id}/steps/{step}/run", trial["id"], step="payment")
    await post("/trials/{id}/end", trial["id"])

    paths = create_api().openapi()["paths"]
    assert post.tried == {path[3:] for path, methods in paths.items() if "post" in methods and path.startswith("/v1/")}


async def set_up(post, world, cluster, mpesa):
    credentials = mpesa.simulator.new_credentials()
    await post("/connections", body={"provider": "mpesa", "credentials": credentials, "base_url": mpesa.simulator.url})
    await post("/connections/{id}/check", mpesa.id)
    await post.merchant.post(f"/v1/connections/{mpesa.id}/register")
    till = await post.merchant.connect("kopokopo")
    await post("/connections/{id}/register", till.id)
    await post("/connections/{id}/bill-manager", mpesa.id, {"email": "a@example.com", "phone": "0700000009"})
    key = await post("/keys/{id}/rotate", (await post("/keys", body={}))["id"])
    await post("/keys/{id}/revoke", key["id"])
    endpoint = await post("/endpoints", body={"url": world.shop.url})
    await post("/endpoints/{id}/rotate", endpoint["id"])
    await post("/endpoints/{id}/test", endpoint["id"], {})
    channel = await post("/channels", body=world.sandbox.sms["africastalking"].channel())
    await post("/channels/{id}/test", channel["id"], {"to": "0711000102"})
    await post("/message-templates/{name}/preview", "receipt", {})
    columns = {"id": "Reference", "date": "Paid At", "amount": "Amount"}
    await post("/mappings", body={"name": "Bank", "currency": "KES", "columns": columns})

    await post("/customers", body={"account_number": "A1", "name": "Amina", "phone": "0700000001"})
    await post("/customers/import", data=b"Account Number,Name,Balance\nB2,Baraka,500\n")
    plan = await post("/plans", body=PLAN)
    subscription = await post("/subscriptions", body={"customer": "A1", "plan": plan["id"], "login": "amina"})
    await post("/subscriptions/{id}/extend", subscription["id"], {"period": "P1D", "reason": "An outage"})
    await post("/subscriptions/{id}/set-end", subscription["id"], {"until": "2095-01-01T00:00:00Z", "reason": "A typo"})
    await post("/adjustments", body={"customer": "A1", "amount_minor": 500, "currency": "KES", "reason": "A typo"})
    await post("/subscriptions/cutoffs/confirm", body={})
    await post("/subscriptions/cutoffs/pause", body={})
    await post("/subscriptions/quiet/end")
    gift = {"selection": {}, "action": {"kind": "give_days", "days": 1, "reason": "An outage"}}
    await post("/bulk_actions/{id}/confirm", (await post("/bulk_actions", body=gift))["id"])
    routeros = await world.stack.enter_async_context(open_routeros())
    await post("/mikrotik_routers/certificate", body={"address": "127.0.0.1", "port": routeros.port})
    mikrotik = await post("/mikrotik_routers", body=routeros.form)
    await post("/mikrotik_routers/{id}/check", mikrotik["id"])
    await post.merchant.patch(f"/v1/mikrotik_routers/{mikrotik['id']}", {"enabled": False})
    tables = await world.stack.enter_async_context(open_radius_tables(cluster, world.clock))
    await post("/radius_databases/{id}/check", (await post("/radius_databases", body=tables.form))["id"])
    router = await world.stack.enter_async_context(open_router(tables, "192.0.2.1"))
    await post("/routers/{id}/check", (await post("/routers", body=router.form))["id"])
    await post("/subscriptions/{id}/password", subscription["id"], {"password": "a-password"})
    await tables.pool.execute("INSERT INTO radcheck VALUES (DEFAULT, 'guest', 'Auth-Type', ':=', 'Accept')")
    await post("/login_audits")
    preview = await post("/login_repairs/preview", body={"logins": ["guest"]})
    repair = await post("/login_repairs", body={"logins": ["guest"], "digest": preview["digest"]})
    await post("/login_repairs/{id}/undo", repair["id"])


async def take_money(post, world, mpesa):
    merchant = post.merchant
    order = await post(
        "/orders", body={"reference": "INV1", "amount_minor": 50_000, "currency": "KES", "customer": "A1"}
    )
    await merchant.patch("/v1/pay-page", {"enabled": True, "connections": [mpesa.id]})
    await post("/orders/{id}/link", order["id"])
    bill = await post(
        "/bills", body={"connection": mpesa.id, "order": "INV1", "title": "Water", "due_date": "2040-01-01"}
    )
    await post.run_jobs()
    await post("/bills/{id}/cancel", bill["id"])
    await post("/orders/{id}/cancel", order["id"])

    payment = await post("/payments", body=mpesa.form())
    assert len(mpesa.charges) == 1
    await post("/payments/{id}/refresh", payment["id"])
    await post("/payments/{id}/cancel", payment["id"])
    cash = await post("/receipts", body={"amount_minor": 5000, "currency": "KES", "customer": "A1"})
    await post("/receipts/{id}/assign", cash["id"], {"customer": "B2"})
    await post("/receipts/{id}/correct", cash["id"], {"amount_minor": 6000, "reason": "A slip"})
    handed_back = await post("/receipts/{id}/reverse", cash["id"], {"reason": "Handed back"})
    await merchant.post(f"/v1/receipts/{handed_back['id']}/void", {"reason": "It was not"})
    await post("/orders/{id}/pay-from-credit", (await merchant.order("INV9", 1000, customer="B2"))["id"])
    await post("/receipts/{id}/void", cash["id"], {"note": "A slip"})
    await mpesa.confirm("UAA1000001", 70, "NOBODY")
    await post("/reviews/{id}/resolve", (await merchant.open_reviews())[0]["id"], {"customer": "B2"})
    await mpesa.hook({"TransID": "UAA1000002"})
    await post("/notices/{id}/rerun", (await merchant.open_reviews())[0]["notice"])
    await post("/events/{id}/replay", (await merchant.all("events"))[-1]["id"])
    await post("/jobs/replay")
    await post("/jobs/{id}/replay", (await merchant.all("jobs", status="waiting"))[0]["id"])

    await post("/lookups", body={"connection": mpesa.id, "code": "UAA1000003"})
    await mpesa.simulator.deposit(mpesa.account, 30_000, "B2")
    await post("/statements", params={"connection": mpesa.id}, data=mpesa.simulator.statement(mpesa.account))
    await post("/connections/{id}/reconcile", mpesa.id, {})
    figure = {"amount_minor": 5000, "currency": "KES"}
    await post("/connections/{id}/balance/refresh", mpesa.id)
    await post("/connections/{id}/balance/readings", mpesa.id, figure)
    await post("/connections/{id}/balance/opening", mpesa.id, figure | {"amount_minor": 500, "reason": "A slip"})
    await post("/connections/{id}/balance/adjustments", mpesa.id, figure | {"kind": "other", "reason": "Interest"})
    await merchant.get("/v1/months/2020-01")  # So that closing finds nothing left to date.
    await post("/months/{month}/close", "2020-01", {"reason": "Before our time"})


async def send_money(post, merchant, paystack):
    to = dict(paystack.simulator.destination)
    await post("/account-names", body={"connection": paystack.id, "currency": "NGN", "destination": to})
    await post("/limits", body={"currency": "NGN", "daily_minor": 10**8})
    await post("/payouts/{id}/cancel", (await post("/payouts", body=payout_form(paystack)))["id"])
    paystack.simulator.plan.payout = "otp"
    payout = await merchant.post("/v1/payouts", payout_form(paystack))
    await post.run_jobs()
    await post("/payouts/{id}/refresh", payout["id"])
    await post("/payouts/{id}/resend-otp", payout["id"])
    await post("/payouts/{id}/otp", payout["id"], {"otp": OTP})
    payment = await paystack.pay()
    paystack.simulator.approve(paystack.charges[-1])
    await merchant.post(f"/v1/payments/{payment['id']}/refresh")
    (receipt,) = await merchant.all("receipts", payment=payment["id"])
    part = {"receipt": receipt["id"], "amount_minor": receipt["amount_minor"] // 2, "destination": to}
    await post("/refunds/{id}/cancel", (await post("/refunds", body=part))["id"])
    refund = await merchant.post("/v1/refunds", part)
    await post.run_jobs()
    await post("/refunds/{id}/refresh", refund["id"])
    await post("/refunds/{id}/resend-otp", refund["id"])
    await post("/refunds/{id}/otp", refund["id"], {"otp": OTP})


async def test_a_process_killed_while_subscribing_sells_no_month_twice(world, merchant):
    customer, plan = await merchant.customer("A1"), await merchant.post("/v1/plans", PLAN)
    await merchant.post("/v1/receipts", {"amount_minor": 200_000, "currency": "KES", "customer": "A1"})
    form, process = {"customer": "A1", "plan": plan["id"]}, await world.process("serve", "--port", 0, "--no-worker")
    await before_the_reply(world.db, "pg_sleep(60)")
    request = world.http.post(
        f"{process.url}/v1/subscriptions",
        json=form,
        headers={"Authorization": f"Bearer {merchant.api_key}", "Idempotency-Key": "once"},
    )
    lost = asyncio.ensure_future(request)
    backend = await eventually(
        lambda: world.db.fetchval(
            "SELECT pid FROM pg_stat_activity WHERE wait_event = 'PgSleep' AND datname = current_database()"
        )
    )

    await process.kill()
    await world.db.execute("SELECT pg_terminate_backend($1)", backend)
    await asyncio.gather(lost, return_exceptions=True)
    await recover(world.db)
    made = await merchant.post("/v1/subscriptions", form, key="once")

    assert await merchant.all("subscriptions") == [made]
    assert datetime.fromisoformat(made["paid_until"]) > world.clock.now() + timedelta(days=58)
    assert await merchant.credit(customer) == 0


async def test_a_key_that_rotated_itself_gets_its_successor_again_until_that_is_used(merchant):
    (old,) = await merchant.all("keys")
    path = f"/v1/keys/{old['id']}/rotate"

    first = await merchant.post(path, key="rotation-1")

    assert await merchant.post(path, key="rotation-1") == first
    assert (await merchant.request("POST", path, key="a-guess")).status == 409
    assert (await merchant.request("POST", path, key=None)).status == 401
    assert (await merchant.request("GET", "/v1/keys")).status == 401
    successor = Merchant(merchant.world, merchant.tenant, first["api_key"], merchant.url)
    assert len(await successor.all("keys")) == 2
    assert (await merchant.request("POST", path, key="rotation-1")).status == 401


async def test_a_key_that_another_rotated_never_gets_its_successor(merchant):
    leaked = await merchant.post("/v1/keys", {"manage": True})
    path = f"/v1/keys/{leaked['id']}/rotate"

    await merchant.post(path, key="rotation-1")

    thief = Merchant(merchant.world, merchant.tenant, leaked["api_key"], merchant.url)
    assert (await thief.request("POST", path, key="rotation-1")).status == 401


async def settle(post, merchant, paystack):
    await credit(await banks.connect(merchant, "coop"), "CB1", 480, "EFT")
    id = (await post("/settlements", body={"connection": paystack.id, "amount_minor": 50_000, "currency": "KES"}))["id"]
    (candidate,) = await merchant.all(f"settlements/{id}/candidates")
    await post("/settlements/{id}/match", id, {"posting": candidate["id"]})
    for verb in ("accept", "reopen", "confirm", "unmatch"):
        await post(f"/settlements/{{id}}/{verb}", id, {"reason": "A charge"})
    await post("/settlements/confirm-all")
    await post("/settlements/{id}/void", id, {"reason": "A slip"})
    until = merchant.world.clock.now().isoformat()
    await post("/settlements/mark-settled", body={"connection": paystack.id, "until": until, "reason": "By hand"})
