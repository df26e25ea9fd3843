"""Suspension, rate limits, health and export."""

import base64
import json
import zipfile

import pytest
from yarl import URL

from risiti.app import working
from risiti.features.operations import catalogue, export, health
from risiti.infra.audit import Actor
from risiti.tenants import tenants
from risiti.tenants.tenants import RateLimit, Suspension
from tests.support.console import signed_in
from tests.support.money_out import pay_out, wait_out


async def _suspend(merchant, suspended=True):
    world, actor = merchant.world, Actor(merchant.tenant.id, "operator")
    await tenants.set_suspended(world.db, actor, Suspension(suspended=suspended), world.clock.now())


@pytest.mark.settings(worker=False)
async def test_a_suspended_tenant_is_still_paid_and_sends_nothing(world, merchant, mpesa):
    customer, payout, other = await merchant.customer("AB102"), await pay_out(mpesa), await world.merchant()
    status, _, errors = await world.command("tenant", "suspend", "--tenant", merchant.tenant.id, "--reason", "Unpaid")
    assert status == 0, errors

    async with working(world.engine) as world.worker:
        refused = await merchant.request("GET", "/v1/customers")
        assert (refused.status, refused.json["type"]) == (403, "urn:risiti:tenant-suspended")
        assert await other.all("customers") == []
        await mpesa.confirm("UAA1000001", 300, "AB102")
        await mpesa.confirm("UAA1000002", 50, "NOBODY")
        await wait_out(world, rounds=2)
        assert mpesa.money == []
        ours, theirs = await health.of_tenants(world.db, world.clock.now())
        assert (ours.state, ours.open_reviews, bool(ours.last_receipt_at)) == ("suspended", 1, True)
        assert (theirs.state, theirs.open_reviews, theirs.last_receipt_at) == ("active", 0, None)

        await _suspend(merchant, False)
        await wait_out(world, rounds=2)
        await merchant.becomes("payouts", payout, "completed")
    assert await merchant.credit(customer) == 30_000


async def test_a_suspension_closes_the_console(world, merchant):
    visitor = await signed_in(merchant)
    assert (await visitor.get("/console")).path == "/console"

    await _suspend(merchant)

    assert (await visitor.get("/console")).path.startswith("/console/sign-in")


async def test_a_rate_limit_is_shared_by_nodes_and_spares_notices(world, merchant, mpesa, another_node):
    other, actor = await world.merchant(), Actor(merchant.tenant.id, "operator")
    async with another_node() as there:
        await tenants.limit_rate(world.db, actor, RateLimit(requests_per_minute=3), world.clock.now())
        replies = [await each.request("GET", "/v1/customers") for each in (merchant, there, merchant, there)]

    assert [reply.status for reply in replies] == [200, 200, 200, 429]
    assert 1 <= int(replies[-1].headers["Retry-After"]) <= 60
    await mpesa.confirm("UAA1000001", 300, "AB102")
    assert await other.all("customers") == []
    await world.advance(seconds=60)
    assert len(await merchant.all("receipts")) == 1


async def test_an_export_has_every_row_of_one_tenant_and_no_secret(world, merchant, mpesa, paystack, tmp_path):
    other, file = await world.merchant(), tmp_path / "export.zip"
    await other.customer("THEIRS")
    await merchant.customer("AB102", name="Wanjikũ")
    endpoint = await merchant.post("/v1/endpoints", {"url": world.shop.url})
    await signed_in(merchant)
    await mpesa.confirm("UAA1000001", 300, "AB102")
    await merchant.becomes("payouts", await pay_out(mpesa), "completed")
    await mpesa.call_back(await mpesa.pay(metadata={"note": "two\nlines"}), "UAA1000002")
    await world.until_idle()

    await export.export(world.engine, Actor(merchant.tenant.id, "operator"), file)

    with zipfile.ZipFile(file) as archive:
        rows = {name[:-6]: list(map(json.loads, archive.read(name).splitlines())) for name in archive.namelist()}
    tables = await catalogue.tables(world.db)
    shared = {
        "clock",
        "service",
        "lost_secrets",
        "installation",
        "migrations",
        "provider_tokens",
        "request_counts",
        "risiti_idempotency_keys",
        "throttles",
    }
    assert tables.keys() - rows.keys() == shared
    for table in rows.keys() - {"tenants", "audit"}:
        count = await world.db.fetchval(f"SELECT count(*) FROM {table} WHERE tenant_id = $1", merchant.tenant.id)
        assert len(rows[table]) == count, table
    assert [row["name"] for row in rows["customers"]] == ["Wanjikũ"]
    assert rows["payments"][0]["metadata"] == {"note": "two\nlines"}

    bodies = "".join(base64.b64decode(row["body_base64"]).decode() for row in rows["notices"])
    assert "UAA1000001" in bodies
    secrets = [merchant.api_key, endpoint["secret"], URL(mpesa.webhook_url).parts[3], "$argon2", "\\\\x"]
    secrets += [mpesa.credentials["passkey"], mpesa.credentials["security_credential"], *paystack.credentials.values()]
    assert [each for each in (*secrets, other.tenant.id) if each in json.dumps(rows) + bodies] == []
    assert file.stat().st_mode & 0o777 == 0o600
