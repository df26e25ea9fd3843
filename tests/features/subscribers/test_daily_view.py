"""The owner's daily view, and one action on a selection."""

import asyncio
import csv
import io
from datetime import timedelta

import pytest

from risiti.app import working
from risiti.features.subscribers import previews
from tests.features.subscriptions.isp import DAY, end_of
from tests.support.console import signed_in
from tests.support.helpers import eventually, every_row

GIFT = {"kind": "give_days", "days": 3, "reason": "An outage"}


@pytest.fixture
async def town(world, merchant, isp):
    """Subscriptions by login. Amina has two lines, and Chege has no phone."""
    home, office = await isp.plan(), await isp.plan(2000, name="Office", grace="P3D")
    made = {}
    for login, name, plan, days, tags in (
        ("home", "Amina", home, 20, ["Tower 1"]),
        ("shop", "Amina", home, 2, ["tower 1", "town"]),
        ("lapsed", "=Baraka", home, -9, ["Tower 1"]),
        ("grace", "Chege", office, -1, ["Tower 1"]),
        ("far", "Dalia", home, 20, ["Tower 2"]),
        ("left", "Esi", home, 20, ["Tower 1"]),
    ):
        if login != "shop":
            customer = await merchant.customer(
                login, name=name, phone=None if name == "Chege" else f"070000000{len(made)}"
            )
        form = {"customer": customer["id"], "plan": plan["id"], "login": login, "tags": tags}
        made[login] = await merchant.post(
            "/v1/subscriptions", form | {"paid_until": (world.clock.now() + days * DAY).isoformat()}
        )
    await isp.change(made["left"], enabled=False)
    await world.until_idle()
    return made


async def preview(merchant, action, **selection):
    return await merchant.post("/v1/bulk_actions", {"selection": selection, "action": action})


async def confirm(merchant, action):
    await merchant.post(f"/v1/bulk_actions/{action['id']}/confirm")
    await merchant.world.until_idle()
    return await merchant.fresh("bulk_actions", action)


async def days_gained(merchant, town):
    now = {each["login"]: end_of(each) for each in await merchant.all("subscriptions")}
    return {
        login: round((now[login] - end_of(before)) / DAY)
        for login, before in town.items()
        if now[login] != end_of(before)
    }


async def test_subscribers_are_counted_listed_and_exported_by_state_plan_and_tag(world, merchant, town):
    await world.db.execute("UPDATE subscriptions SET restoring_since = now() WHERE login = 'far'")
    states = {
        "active": ["home", "shop", "far"],
        "ending": ["shop"],
        "grace": ["grace"],
        "expired": ["lapsed"],
        "not_restored": ["far"],
        "suspended": [],
        "cancelled": ["left"],
    }

    for state, logins in states.items():
        assert [each["login"] for each in await merchant.all("subscribers", state=state)] == logins
    assert (await merchant.get("/v1/subscribers/counts"))["states"] == {state: len(it) for state, it in states.items()}
    counts = await merchant.get("/v1/subscribers/counts", tag="TOWER 1", state="active")
    assert (counts["selected"], counts["everyone"], counts["plans"]) == (2, 4, {town["home"]["plan"]: 2})
    assert counts["tags"] == {"tower 1": 2, "tower 2": 1, "town": 1}
    assert (await merchant.request("GET", "/v1/subscribers?plan=Home")).status == 404

    file = await merchant.request(
        "GET", "/v1/exports/subscribers", params={"tag": "tower 1", "plan": town["home"]["plan"]}
    )
    rows = [
        (row["name"], row["state"], row["price"], row["tags"])
        for row in csv.DictReader(io.StringIO(file.body.decode("utf-8-sig")))
    ]
    assert rows == [
        ("'=Baraka", "expired", "1000.00", "tower 1"),
        ("Amina", "ending", "1000.00", "tower 1, town"),
        ("Amina", "active", "1000.00", "tower 1"),
    ]
    viewer = await signed_in(merchant, "viewer")
    page = await viewer.get("/console/subscribers", state="active")
    assert page.text.index("shop") < page.text.index("far") and "lapsed" not in page.text
    assert (await viewer.get("/console/subscribers/export", format="xlsx")).body[:2] == b"PK"


async def test_days_go_once_to_exactly_those_who_were_previewed(world, merchant, isp, town, monkeypatch):
    monkeypatch.setattr(previews, "_BATCH", 2)
    before = await every_row(merchant)
    action = await preview(merchant, GIFT, tag="tower 1")
    assert {row.split()[0] for row in await every_row(merchant) ^ before} == {"bulk_actions", "bulk_action_lines"}
    assert [action["totals"][name] for name in ("subscribers", "reactivated", "value_minor")] == [4, 1, {"KES": 50_000}]

    await isp.change(town["far"], tags=["tower 1"])
    await isp.change(town["home"], tags=[])
    await isp.change(town["grace"], enabled=False)
    await isp.pay(1000, "home")
    path = f"/v1/bulk_actions/{action['id']}/confirm"
    await asyncio.gather(merchant.post(path), merchant.post(path))
    await world.until_idle()
    await world.db.execute("UPDATE jobs SET status = 'waiting', finished_at = NULL WHERE kind = 'bulk_action.apply'")
    done = await confirm(merchant, action)

    assert (done["status"], done["done"], done["skipped"]) == ("done", 3, 1)
    assert await days_gained(merchant, town) == {"home": 3, "shop": 33, "lapsed": 12}
    assert (await preview(merchant, GIFT | {"reason": "Again"}, tag="tower 1"))["same_confirmed_at"] == done[
        "confirmed_at"
    ]


async def test_a_preview_marks_those_who_get_days_and_stay_suspended(merchant, isp, town):
    await isp.change(town["far"], suspended=True)

    action = await preview(merchant, GIFT, tag="tower 2")

    page = await (await signed_in(merchant)).get(f"/console/subscribers/actions/{action['id']}")
    assert action["totals"]["suspended"] == 1 and page.html.count("Suspended") == 2


@pytest.mark.settings(worker=False)
async def test_a_worker_that_dies_midway_gives_nobody_days_twice(world, merchant, town):
    await world.db.execute(
        """CREATE SEQUENCE tries; CREATE FUNCTION strike() RETURNS trigger LANGUAGE plpgsql AS $$ BEGIN
               IF nextval('tries') = 2 THEN PERFORM pg_terminate_backend(pg_backend_pid()); END IF; RETURN NEW; END $$;
           CREATE TRIGGER strike BEFORE UPDATE ON jobs FOR EACH ROW
           WHEN (NEW.kind = 'bulk_action.apply' AND NEW.status = 'done') EXECUTE FUNCTION strike()"""
    )
    action = await confirm(merchant, await preview(merchant, GIFT, state="active"))

    async def is_done():
        world.clock.advance(timedelta(minutes=1))
        worker.wake()
        return (await merchant.fresh("bulk_actions", action))["status"] == "done"

    async with working(world.engine) as worker:
        await eventually(is_done)

    assert await world.db.fetchval("SELECT last_value FROM tries") == 3  # Two customers, and one second try.
    await world.db.execute("DROP FUNCTION strike CASCADE; DROP SEQUENCE tries")
    assert await days_gained(merchant, town) == {"home": 3, "shop": 3, "far": 3}


async def test_a_change_of_plan_does_what_it_showed_and_a_stale_preview_does_nothing(world, merchant, isp, town):
    office = town["grace"]["plan"]
    change = {"kind": "change_plan", "plan": office, "reason": "An upgrade"}
    repriced, old = [await preview(merchant, it, tag="tower 1") for it in (change, GIFT)]
    await merchant.patch(f"/v1/plans/{office}", {"amount_minor": 400_000})
    assert (
        (await merchant.request("POST", f"/v1/bulk_actions/{repriced['id']}/confirm"))
        .json["type"]
        .endswith("preview-stale")
    )
    await world.advance(minutes=61)
    assert (
        (await merchant.request("POST", f"/v1/bulk_actions/{old['id']}/confirm")).json["type"].endswith("preview-stale")
    )

    action = await preview(merchant, change, subscriptions=[town[login]["id"] for login in ("far", "grace")])
    shown = await merchant.all(f"bulk_actions/{action['id']}/lines", status="waiting")
    await confirm(merchant, action)

    assert [action["totals"][name] for name in ("subscribers", "skipped", "end_earlier")] == [1, 1, 1]
    far = await isp.fresh(town["far"])
    assert [(each["after"]["plan"], each["after"]["paid_until"]) for each in shown] == [(office, far["paid_until"])]
    assert await days_gained(merchant, town) == {"far": -15}


async def test_an_sms_is_costed_and_reaches_each_customer_once_from_the_console(world, merchant, town):
    owner, new = await signed_in(merchant), "/console/subscribers/actions/new?kind=send_sms&tag=tower+1"
    text = "Dear {name}, the tower is back. " + "Sorry. " * 20
    assert "no SMS gateway" in (await owner.submit(new, "/new", text=text)).text
    sms = world.sandbox.sms["africastalking"]
    await merchant.post("/v1/channels", sms.channel())
    assert "no blank {due}" in (await owner.submit(new, "/new", text="Pay {due}")).text

    page = await owner.submit(new, "/new", text=text)
    assert "Messages: 2. SMS that your gateway charges for: 4." in page.text and "has no phone number" in page.text
    other_tab = await owner.get(page.path)
    await asyncio.gather(*(owner.send(each.form("/confirm")) for each in (page, page, other_tab)))
    await world.until_idle()

    assert sorted(each.text[:17] for each in sms.sent) == ["TEST Dear =Baraka", "TEST Dear Amina, "]
    assert "Queued to be sent to 2 subscribers" in (await owner.get(page.path)).text


async def test_ticked_subscribers_are_tagged_in_the_console(world, merchant, town):
    owner = await signed_in(merchant)
    ticked = "&".join(f"ticked={town[login]['id']}" for login in ("shop", "far"))
    page = await owner.submit(
        f"/console/subscribers/actions/new?kind=change_tags&{ticked}", "/new", add="VIP", remove="Town"
    )
    await owner.send(page.form("/confirm"))
    await world.until_idle()

    tagged = {each["login"]: each["tags"] for each in await merchant.all("subscribers", tag="vip")}
    assert tagged == {"shop": ["tower 1", "vip"], "far": ["tower 2", "vip"]}
