"""A backup cannot know what was revoked after it, so nothing in it can send money or open the console."""

import json

from risiti.features.operations import holds
from risiti.tenants import sessions
from tests.support.authenticator import set_up_app
from tests.support.console import invite, session_token, signed_in
from tests.support.money_out import payout_form


async def test_a_key_from_the_backup_takes_payments_and_sends_nothing_until_it_is_trusted(
    world, merchant, mpesa, back_up, restore, another_node, empty_database
):
    (key,) = await merchant.all("keys")
    await back_up()
    await merchant.post(f"/v1/keys/{key['id']}/revoke")

    await restore()
    async with another_node(database_url=empty_database) as restored:
        status, _, errors = await restored.world.command("hold", "release", "--force")
        assert status == 0, errors
        for path, form in [("payouts", payout_form(mpesa)), ("keys", {}), (f"keys/{key['id']}/rotate", {})]:
            refused = await restored.request("POST", f"/v1/{path}", form)
            assert (refused.status, refused.json["type"]) == (403, "urn:risiti:key-doubted")
        assert (await restored.post("/v1/payments", mpesa.form()))["status"] == "processing"

        _, out, _ = await restored.world.command("key", "trust", key["id"], "--json")
        assert json.loads(out)["doubted"] is False
        await restored.becomes("payouts", await restored.post("/v1/payouts", payout_form(mpesa)), "completed")


async def test_no_password_session_or_link_from_the_backup_opens_the_console(
    world, merchant, back_up, restore, another_node, empty_database
):
    token = await session_token(merchant, email="owner@example.com")
    await invite(merchant, "clerk", "clerk@example.com")
    await set_up_app(await signed_in(merchant, "viewer"))
    await back_up()

    await restore()
    async with another_node(database_url=empty_database) as restored:
        db = restored.world.db
        assert await sessions.resume(db, token, None, world.clock.now()) is None
        assert await db.fetchval("SELECT count(password_hash) + count(link_digest) FROM staff") == 0
        assert await db.fetchval("SELECT count(*) FROM second_factors") == 0
        (hold,) = await holds.every(restored.world.engine)
        assert (hold.locked_out_owners, len(hold.doubted_keys)) == (["owner@example.com"], 1)

        token = await session_token(restored, email="owner@example.com")
        assert (await sessions.resume(db, token, None, world.clock.now())).caller.owner
