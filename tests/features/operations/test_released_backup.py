"""A backup that the released version wrote restores whole, and what that version paid after it is not paid again."""

from risiti.features.operations import backups
from risiti.infra.settings import Settings
from tests.features.operations.restoring import reconcile, release, trust_keys
from tests.support.money_out import payout_form, wait_out


async def test_a_backup_of_the_released_version_opens_whole(empty_database, released, tmp_path):
    merchant, file = await released.merchant("--payouts"), tmp_path / "backup.zip"
    customer, mpesa = await merchant.customer("AB102"), await merchant.connect()
    paystack = await merchant.connect("paystack")
    await mpesa.confirm("UAA1000001", 1000, "AB102")
    waiting = await mpesa.pay(customer="AB102")
    before = {name: [each["id"] for each in await merchant.all(name)] for name in ("receipts", "events", "connections")}
    status, _, errors = await released.command("backup", file)
    assert status == 0, errors
    payout = await merchant.post("/v1/payouts", payout_form(paystack), key="wages-7")
    await merchant.becomes("payouts", payout, "completed")

    await backups.restore(Settings.scratch(**released.settings | {"database_url": empty_database}), file)
    world = await released.upgrade(database_url=empty_database)

    assert {name: [each["id"] for each in await merchant.all(name)] for name in before} == before
    await mpesa.confirm("UAA1000001", 1000, "AB102")
    await mpesa.call_back(waiting, "UAA1000002")
    assert await merchant.credit(customer) == 200_000

    # That version gave Paystack a random reference, so only the pulled receipt shows the retry for what it is.
    await trust_keys(merchant)
    await reconcile(paystack)
    await release(merchant, force=True)
    retry = await merchant.post("/v1/payouts", payout_form(paystack), key="wages-7")
    await wait_out(world, rounds=2)
    assert [(each["kind"], each["payout"]) for each in await merchant.open_reviews()] == [
        ("payout_repeat", retry["id"])
    ]
    assert len(paystack.money) == 1
