import hashlib
from datetime import timedelta

from risiti.features.takeover import ending
from tests.features.takeover.earlier import DaloRadius, said, service
from tests.support.freeradius import running_freeradius

DISABLED = "daloRADIUS-Disabled-Users"


async def test_users_keep_the_speed_that_their_rows_gave_and_a_disabled_one_stays_out(
    world, merchant, mariadb, tmp_path
):
    dalo = await DaloRadius.open(merchant, mariadb)
    ahead, past = ({"Expiration": f"{dalo.now + timedelta(days=days):%d %b %Y}"} for days in (9, -9))
    dalo.add(
        "billing_plans", id=1, planName="Home", planCost="1,000", planCurrency="KES", planRecurringPeriod="Monthly"
    )
    dalo.add("billing_plans", id=2, planName="Abroad", planCost="9", planCurrency="USD", planRecurringPeriod="Weekly")
    dalo.pairs("radgroupreply", "home", {"Mikrotik-Rate-Limit": "5M/10M", "Framed-Pool": "homes"})
    dalo.pairs("radgroupreply", "shops", {"Mikrotik-Rate-Limit": "8M"})
    dalo.pairs("radgroupcheck", DISABLED, {"Auth-Type": "Reject"})
    owing = dalo.user("amina", "Home", ["home"], ahead)
    dalo.user("lapsed", "home", ["home"], past)
    dalo.user("hashed", "Home", ["home"], ahead | {"Cleartext-Password": None, "MD5-Password": _md5("pw-hashed")})
    dalo.user("special", "Home", [], ahead, {"Mikrotik-Rate-Limit": "7M/7M", "Framed-IP-Address": "10.9.0.7"})
    dalo.user("barred", "Home", [DISABLED, "home"], ahead)
    dalo.user("endless", None, ["shops"])
    dalo.user("dollars", "Abroad", ["home"], ahead)
    dalo.user("voucher", "Home", ["home"], batch_id=4)
    dalo.user("planless")
    dalo.add("invoice", id=1, user_id=owing)
    dalo.add("invoice_items", invoice_id=1, amount=1000, tax_amount=160)
    dalo.add("payment", invoice_id=1, amount=500)
    await dalo.save()
    mpesa, rows_before = await merchant.connect("mpesa"), await dalo.radius_rows()

    async with running_freeradius(tmp_path, dalo.tables) as radius:

        async def given():
            await world.until_idle()
            return service(await radius.log_in_all(dalo.passwords))

        before, report = await given(), await dalo.apply(prices=["shops=3000"])

        assert said(report.left_out).keys() == {"dollars", "voucher", "planless"}
        assert "hashed" in said(report.notes)["hashed"] and "no end date" in said(report.notes)["endless"]
        assert {plan.name: plan.subscribers for plan in report.plans} == {"Home": 4, "Home (7M/7M)": 1, "shops": 1}
        assert report.owed_minor == {"KES": 66_000}
        midnight = f"{dalo.now + timedelta(days=8):%F}T21:00"  # In Nairobi, as its last day begins.
        assert (await dalo.subscription("amina"))["paid_until"].startswith(midnight)
        assert await given() == before | {"endless": ("8M/8M", "", None, None)}
        assert (before["lapsed"], before["barred"]) == (None, None)

        await mpesa.confirm("UAD0000001", 1000, "lapsed")
        await merchant.patch(f"/v1/subscriptions/{(await dalo.subscription('barred'))['id']}", {"suspended": False})
        after = await given()
        assert after["lapsed"] == after["barred"] == ("5M/10M", "", "homes", None)

    await ending.undo(world.engine, dalo.caller)
    assert await dalo.radius_rows() == rows_before


def _md5(password):
    return hashlib.md5(password.encode()).hexdigest()
