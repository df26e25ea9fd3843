import json

from yarl import URL

from tests.console.test_sign_in import sign_in
from tests.support.authenticator import set_up_app
from tests.support.console import PASSWORD, Visitor


async def test_an_owner_who_was_signed_in_to_a_live_business_must_set_up_an_app_and_wait(released):
    await released.merchant("--live")
    _, printed, _ = await released.command("console", "link", "--email", "owner@example.com", "--json")
    owner = await Visitor.arrive(released)
    await owner.submit(URL(json.loads(printed)["url"]).path, "Save", password=PASSWORD)

    owner.world = await released.upgrade()

    assert (await owner.get("/console")).path.startswith("/console/two-step/set-up")
    await set_up_app(owner)
    assert "app is new" in (await owner.submit("/console/setup/keys", "/setup/keys", name="Shop")).text
    assert (await sign_in(owner.world, "owner@example.com"))[1].path.startswith("/console/code")
