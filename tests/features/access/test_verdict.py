"""Our reading of a login's rows, against real FreeRADIUS on both databases."""

import hashlib
import os
import random
from datetime import UTC, datetime, timedelta

import pytest

from risiti.features.access import backends
from risiti.features.access.actual import WHY, Wanted, inverse
from risiti.features.access.model import Entitlement
from tests.features.access.isp import SPEED, Isp
from tests.support.freeradius import running_freeradius, stock

SEEDS = range(int(os.environ.get("RADIUS_SEEDS", "1")))
PASSWORD = "their own"
GROUPS = ["plan_1", "Plan_2", "10M+", "10M=2B", "gold", "silver", "disabled", "empty", "trial", "staff"]


def random_checks(pick, now, *, of_group):
    def date(days):
        moment = now + timedelta(days=days)
        words = ("%d %b %Y", "%d %b %Y %H:%M:%S", "%B %d %Y %H:%M", "%b %d %Y %H:%M:%S UTC")
        return pick.choice([str(int(moment.timestamp())), *map(moment.strftime, words)])

    passwords = [
        *[("Cleartext-Password", ":=", PASSWORD)] * 12,
        ("cleartext-password", pick.choice(["+=", "==", "="]), PASSWORD),
        ("MD5-Password", ":=", hashlib.md5(PASSWORD.encode()).hexdigest()),
        ("User-Password", pick.choice([":=", "=="]), PASSWORD),
        ("Cleartext-Password", ":=", f"{pick.getrandbits(128):032x}"),
    ]
    others = [
        *[("Expiration", pick.choice([":=", ":=", ":=", "==", "+=", "="]), date(days)) for days in (-9, 9, 30, 60)],
        ("Expiration", ":=", pick.choice(["soon", "2031-01-31", date(5), date(6)])),
        ("Auth-Type", pick.choice([":=", ":=", "=", "=="]), pick.choice(["Reject", "Accept", "accept", "Local"])),
        ("Max-All-Session", pick.choice([":=", ":=", "=="]), pick.choice(["100", "1000", "99999"])),
        ("Simultaneous-Use", pick.choice([":=", ":=", "="]), pick.choice(["1", "2"])),
        ("NAS-Port", "==", "7"),
        ("Mikrotik-Rate-Limit", ":=", "9M/9M"),
    ]
    rows = pick.sample(passwords, pick.choice([0] * 6 + [1] if of_group else [0, 2] + [1] * 8))
    rows += pick.sample(others, pick.choice([0, 0, 1, 1] if of_group else [0, 1, 1, 2, 3]))
    return pick.sample(rows, len(rows))


def random_replies(pick):
    def op():
        return pick.choice([":=", ":=", ":=", "=", "=", "+=", "+=", "=="])

    rows = [("Mikrotik-Rate-Limit", op(), f"{pick.randrange(1, 999)}k/1M") for _ in range(3)]
    rows += [("Fall-Through", pick.choice(["=", ":="]), pick.choice(["Yes", "yes", "No"])), ("Framed-Pool", op(), "a")]
    return pick.sample(rows, pick.randrange(5))


@pytest.mark.parametrize("seed", SEEDS)
@pytest.mark.parametrize("kind", ["postgresql", "mysql"])
async def test_freeradius_agrees_with_audit_and_repair_on_random_rows(
    world, merchant, cluster, mariadb, tmp_path, kind, seed
):
    isp = await Isp.open(merchant, mariadb if kind == "mysql" else cluster, stock("schema.sql", kind))
    pick, now, db, typed = random.Random(seed), datetime.now(UTC), isp.tables.pool, []
    rows = {table: [] for table in ("radcheck", "radreply", "radgroupcheck", "radgroupreply", "radusergroup")}
    sessions = []
    for number in range(250):
        name = pick.choice(["user{}"] * 12 + ["User{}", "a+{}", "a=2B{}"]).format(number)
        typed.append(name.replace("=2B", "+"))

        def stored(name=name):
            return pick.choice([name] * 20 + [name.upper(), f"{name} ", name.replace("e", "é")])

        rows["radcheck"] += [(stored(), *row) for row in random_checks(pick, now, of_group=False)]
        rows["radreply"] += [(stored(), *row) for row in random_replies(pick)]
        for priority in pick.sample(range(-1, 5), pick.randrange(4)):
            rows["radusergroup"].append((stored(), f"{pick.choice(GROUPS)}{number // 25}", priority))
        sessions += [(name, f"{number}-{each}", pick.choice([0, 600])) for each in range(pick.choice([0, 0, 1, 2]))]
    for group in (f"{name}{number}" for name in GROUPS for number in range(10)):
        group = pick.choice([group] * 9 + [group.upper()])
        rows["radgroupcheck"] += [(group, *row) for row in random_checks(pick, now, of_group=True)]
        rows["radgroupreply"] += [(group, *row) for row in random_replies(pick)]
    for table, found in rows.items():
        owner = "groupname" if table.startswith("radgroup") else "username"
        columns = "groupname, priority" if table == "radusergroup" else "attribute, op, value"
        await db.execute(f"INSERT INTO {table} ({owner}, {columns}) VALUES {', '.join(map(repr, found))}")
    stale = ", ".join(repr((*each, each[1], "192.0.2.1", "2020-01-01 00:00:00")) for each in sessions)
    columns = "username, acctsessionid, acctsessiontime, acctuniqueid, nasipaddress, acctstarttime"
    await db.execute(f"INSERT INTO radacct ({columns}) VALUES {stale}")

    backend = await backends.of_tenant(world.engine, merchant.tenant.id)
    survey = await backend.survey(typed)
    ours = {login: survey.logins[login] for login in typed}
    # On PostgreSQL a login may be taken for a user in another letter case, who then dials under that spelling.
    dialled = {login: it.name if it.name.lower() == login.lower() else login for login, it in ours.items()}
    freeradius = await world.stack.enter_async_context(running_freeradius(tmp_path, isp.tables))
    replies = await freeradius.log_in_all(dict.fromkeys(dialled.values(), PASSWORD))

    def rows_of(login):
        mine = [row for table in ("radcheck", "radreply", "radusergroup") for row in rows[table] if row[0] == login]
        groups = {row[1] for row in mine}
        return mine + [row for table in ("radgroupcheck", "radgroupreply") for row in rows[table] if row[0] in groups]

    differing = [
        f"{it} but {reply}: {rows_of(login)}"
        for login, it in ours.items()
        if ((reply := replies[dialled[login]]) is None and it.accepted)
        or (reply is not None and (it.accepted, it.rate_limit) != (True, reply.get("Mikrotik-Rate-Limit")))
    ]
    assert not differing, "\n".join(differing)
    assert 40 < sum(it.accepted for it in ours.values()) < 210
    assert seed or {it.obstacle for it in ours.values()} == {None, *WHY}

    async def stored_rows():
        return [[dict(row) for row in await db.fetch(f"SELECT * FROM {table} ORDER BY id")] for table in rows]

    paid = Entitlement(True, paid=True, until=now + timedelta(days=3), rate_limit=SPEED)
    wanted = {login: pick.choice([paid, paid, Entitlement(False)]) for login in typed[:100]}
    first = await stored_rows()
    changes = await backend.plan_repair({login: Wanted(each, None, PASSWORD) for login, each in wanted.items()})
    await backend.apply(changes)
    replies = await freeradius.log_in_all(dict.fromkeys((dialled[login] for login in wanted), PASSWORD))
    wrong = [
        f"{reply}: {rows_of(login)}, after {[it.summary for it in changes if it.login == login]}"
        for login, each in wanted.items()
        for reply in [replies[dialled[login]]]
        if (None if reply is None else reply.get("Mikrotik-Rate-Limit", "")) != each.rate_limit
    ]
    assert not wrong, "\n".join(wrong)
    await backend.apply(inverse(changes))
    assert await stored_rows() == first
