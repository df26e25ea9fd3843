"""An operator who follows the guide releases a hold without force, and never on a statement that may be stale."""

import json
from datetime import timedelta

import pytest

from risiti.errors import Conflict
from risiti.features.operations import holds
from risiti.testing.sandbox.mpesa.gateway import NAIROBI
from tests.features.operations.restoring import pull, release, trust_keys
from tests.features.reconciliation.statements import BOOKS_FROM, paid, paybill, single, upload

COLUMNS = {"date": "Date", "id": "Reference", "paid_in": "Money In"}


async def go_back(merchant):
    """Loses a minute at about noon, so that no test meets midnight. Gives the time in Nairobi ten minutes later."""
    world = merchant.world
    now = world.clock.now().astimezone(NAIROBI)
    await world.advance(seconds=((now + timedelta(days=1)).replace(hour=12) - now).total_seconds())
    await holds.place_since(world.engine, world.clock.now() - timedelta(minutes=1))
    await trust_keys(merchant)
    await world.advance(minutes=10)
    return world.clock.now().astimezone(NAIROBI)


async def hold(world):
    (only,) = await holds.every(world.engine)
    return only


async def import_export(connection, day):
    await connection.merchant.post("/v1/mappings", {"name": "Export", "currency": "KES", "columns": COLUMNS})
    return await upload(connection, [list(COLUMNS.values()), [str(day), "FT1", "10.00"]], mapping="Export")


def quiet_statement(now, until, has_rows=True):
    """Its last payment came before the backup, and it has no Date of Report."""
    rows = single([paid("UAA1000001", "08:00:00", 10, "A1", day=str(now.date()))])
    period = ["Time Period:", "From", f"{now:%d-%m-%Y} 00:00:00", "To", f"{now:%d-%m-%Y} {until}"]
    return [period, *rows] if has_rows else [period, *rows[:2], rows[3]]


@pytest.mark.parametrize("days_ago", [0, 1])
async def test_a_banks_statement_with_only_dates_covers_its_last_day(world, merchant, days_ago):
    bank = await merchant.connect("bank", books_from=BOOKS_FROM)
    now = await go_back(merchant)

    await import_export(bank, now.date() - timedelta(days=days_ago))

    assert (await hold(world)).unreconciled == [bank.id] * days_ago


async def test_a_connection_with_nothing_to_pull_is_released_on_a_persons_word(world, merchant, paystack):
    tuma = await merchant.connect("tuma")
    await go_back(merchant)
    await pull(paystack)
    refused = await merchant.request("POST", f"/v1/connections/{tuma.id}/reconcile", {})
    assert "that account's statement" in refused.json["detail"]
    with pytest.raises(Conflict):
        await release(merchant)
    assert f"risiti hold vouch {tuma.id}" in (await world.command("hold", "list"))[1]

    assert (await world.command("hold", "vouch", paystack.id, "--note", "It looks right"))[0] != 0
    status, _, errors = await world.command("hold", "vouch", tuma.id, "--note", "Checked against the bank")

    assert status == 0, errors
    assert json.loads((await world.command("hold", "list", "--json"))[1])[0]["to_do"] == []
    await release(merchant)
    await go_back(merchant)
    assert tuma.id in (await hold(world)).unreconciled


@pytest.mark.parametrize("has_rows", [True, False])
async def test_a_quiet_statement_covers_its_stated_period(world, merchant, has_rows):
    mpesa = await paybill(merchant)
    now = await go_back(merchant)

    await upload(mpesa, quiet_statement(now, f"{now - timedelta(seconds=5):%H:%M:%S}", has_rows))

    assert (await hold(world)).to_do == []
    await release(merchant)


async def test_a_statement_to_midnight_counts_only_up_to_when_it_was_exported(world, merchant):
    mpesa = await paybill(merchant)
    now = await go_back(merchant)
    file = quiet_statement(now, "23:59:59")
    await world.advance(days=1)

    assert any("say when it was exported" in note for note in (await upload(mpesa, file))["notes"])
    await upload(mpesa, file, exported_at=(now - timedelta(hours=1)).isoformat())
    await upload(mpesa, file, exported_at=(now + timedelta(days=2)).isoformat(), expect=422)
    assert (await hold(world)).needs_statement == [mpesa.id]

    await upload(mpesa, file, exported_at=now.isoformat())
    assert (await hold(world)).needs_statement == []


async def test_an_export_whose_money_out_is_not_booked_clears_no_payouts(world, merchant):
    mpesa = await paybill(merchant)
    now = await go_back(merchant)
    columns = {"date": "Date", "mpesa_code": "Code", "paid_in": "Money In"}
    await merchant.post("/v1/mappings", {"name": "Export", "currency": "KES", "columns": columns})
    rows = [[f"{now:%Y-%m-%d} 08:00:00", "UAA1000001", 10], [f"{now:%Y-%m-%d %H:%M:%S}", "UAA1000002", 10]]

    await upload(mpesa, [list(columns.values()), *rows], mapping="Export")

    assert (await hold(world)).needs_statement == [mpesa.id]
