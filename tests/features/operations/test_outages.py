"""Payments whose notices came while nothing could book them are found without waiting for the next one."""

from datetime import timedelta

import pytest

from risiti.features.operations import outages
from tests.support.helpers import eventually


async def paid_unheard(merchant):
    mpesa, customer = await merchant.connect("mpesa"), await merchant.customer("AB102")
    mpesa.simulator.plan.drop = 1
    await mpesa.simulator.deposit(mpesa.account, 100_000, "AB102")
    return customer


@pytest.mark.parametrize(("seconds", "found_minor"), [(0, 0), (30, 100_000)])
async def test_every_tenant_is_pulled_after_an_outage_and_only_then(world, seconds, found_minor):
    merchants = [await world.merchant(), await world.merchant()]
    customers = [await paid_unheard(each) for each in merchants]
    await outages.beat(world.engine)
    await world.db.execute("UPDATE service SET served_at = served_at - $1::interval", timedelta(seconds=seconds))

    await outages.beat(world.engine)
    await outages.beat(world.engine)
    await world.advance(seconds=61)

    for merchant, customer in zip(merchants, customers, strict=True):
        assert await merchant.credit(customer) == found_minor
        assert len(await merchant.all("reports")) == bool(found_minor)


async def test_a_server_that_starts_after_a_stop_has_that_time_pulled(world, merchant):
    customer = await paid_unheard(merchant)
    await world.db.execute("INSERT INTO service (served_at) VALUES (now() - interval '5 minutes')")

    await world.process("serve", "--port", 0, "--no-worker")
    await eventually(lambda: world.db.fetchval("SELECT count(*) FROM gap_pulls"))
    await world.advance(seconds=61)

    assert await merchant.credit(customer) == 100_000
