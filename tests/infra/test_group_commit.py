"""What sharing a transaction must not cost: one's failure, backlog or lock is nobody else's."""

import asyncio

import asyncpg
import pytest

from risiti.common.batching import batched
from risiti.infra.db import Database, DatabaseDown, GroupCommit, Lookup, Notification, by, look_up


@pytest.fixture
async def db(database_url):
    async with Database.open(database_url) as db:
        yield db


async def write(tx, items):
    """Takes a lock named after each item, stores it, and gives the transaction's id."""
    for item in items:
        await tx.execute("SELECT pg_advisory_xact_lock(hashtext($1))", item)
        await tx.execute("INSERT INTO undated_entries VALUES ('t', $1)", item)
        if item.startswith("bad"):
            raise ValueError(item)
    return [await tx.fetchval("SELECT txid_current()")] * len(items)


async def stored(db):
    return {row["entry_id"] for row in await db.fetch("SELECT * FROM undated_entries")}


async def test_tenants_share_one_transaction(db):
    group = GroupCommit(db, write, 100)

    assert len(set(await asyncio.gather(*(group.submit(tenant, tenant) for tenant in "abcdef")))) == 1
    assert await stored(db) == set("abcdef")


async def test_a_tenant_behind_a_backlog_is_in_the_next_batch(db):
    batches = []

    async def note(tx, items):
        batches.append(items)
        return items

    group = GroupCommit(db, note, 4)
    await asyncio.gather(*(group.submit("busy", number) for number in range(40)), group.submit("quiet", "quiet"))

    assert any("quiet" in batch for batch in batches[:2]) and sum(map(len, batches)) == 41


async def test_an_item_that_fails_takes_no_other_with_it(db):
    group, items = GroupCommit(db, write, 100), ["b1", "b2", "bad", "b3", "other"]

    results = await asyncio.gather(*(group.submit(item[0], item) for item in items), return_exceptions=True)

    assert [type(each) for each in results] == [int, int, ValueError, int, int]
    assert await stored(db) == {"b1", "b2", "b3", "other"}


async def test_an_item_that_fails_alone_is_rescued_even_if_nobody_waits(db):
    rescued = []

    async def rescue(item, error):
        rescued.append((item, str(error)))

    group = GroupCommit(db, write, 100, rescue)
    group.submit("a", "bad").cancel()
    await group.drain()

    assert rescued == [("bad", "bad")]


async def test_a_tenant_that_waits_for_a_lock_holds_up_nobody_else(db):
    group = GroupCommit(db, write, 100)
    async with db.transaction() as tx:
        await tx.execute("SELECT pg_advisory_xact_lock(hashtext('locked')), pg_advisory_xact_lock(hashtext('too'))")
        blocked = [group.submit("a", "locked"), group.submit("b", "too")]
        await group.submit("c", "beside")
        blocked.append(group.submit("a", "behind"))
        await group.submit("c", "after")
        assert await stored(db) == {"beside", "after"}

    await asyncio.gather(*blocked)
    assert await stored(db) == {"beside", "after", "locked", "too", "behind"}


async def test_one_statement_looks_up_several_tenants_and_keeps_them_apart(db):
    await db.execute("INSERT INTO undated_entries VALUES ('a', 'one'), ('b', 'one'), ('b', 'two')")

    found = await look_up(
        db,
        by("undated_entries", "entry_id", [("a", "one"), ("a", "two"), ("b", "two")], "entry_id"),
        by("no_such_table", "id", []),
        Lookup("SELECT wanted.size * 2, json_build_array(wanted.size)", [("c", 4)], ("size bigint",)),
    )

    assert found == [[("a", "one"), ("b", "two")], [], [("c", 8, [4])]]


async def test_a_notification_follows_its_commit_and_a_rollback_sends_none(db, database_url):
    listener, heard = await asyncpg.connect(database_url), asyncio.Queue()
    await listener.add_listener("news", lambda *notification: heard.put_nowait(notification[-1]))
    with pytest.raises(ValueError):
        async with db.transaction() as tx:
            tx.notify(Notification("news", "undone"))
            await write(tx, ["bad"])
    async with db.transaction() as tx:
        tx.notify(Notification("news", "done"))
        db.notify(Notification("news", "meanwhile"))
        assert await heard.get() == "meanwhile"

    assert await heard.get() == "done" and heard.empty()
    await listener.close()


async def test_calls_in_one_turn_become_one_call_for_each_source():
    calls = []

    @batched
    async def times(factor, numbers):
        calls.append((factor, numbers))
        return [factor * number for number in numbers]

    assert await asyncio.gather(times(2, 1), times(3, 1), times(2, 5)) == [2, 3, 10]
    assert await times(2, 7) == 14
    assert calls == [(2, [1, 5]), (3, [1]), (2, [7])]


async def test_a_bad_item_fails_no_other_call_but_an_outage_fails_all_at_once():
    calls = []

    @batched
    async def divide(total, numbers):
        calls.append(numbers)
        if total is None:
            raise DatabaseDown
        return [total // number for number in numbers]

    first, bad, last = await asyncio.gather(*(divide(6, n) for n in (2, 0, 3)), return_exceptions=True)
    assert (first, type(bad), last) == (3, ZeroDivisionError, 2)
    calls.clear()
    failures = await asyncio.gather(divide(None, 1), divide(None, 2), return_exceptions=True)
    assert ([type(each) for each in failures], calls) == ([DatabaseDown] * 2, [[1, 2]])


async def test_a_shared_call_is_cancelled_only_with_its_last_caller():
    begun, go, ended = asyncio.Event(), asyncio.Event(), []

    @batched
    async def echo(_, items):
        begun.set()
        try:
            await go.wait()
        finally:
            ended.append(items)
        return items

    alone = asyncio.create_task(echo(None, "alone"))
    await begun.wait()
    alone.cancel()
    await asyncio.wait([alone])
    assert ended == [["alone"]]

    begun.clear()
    leaves, stays = (asyncio.create_task(echo(None, item)) for item in ("leaves", "stays"))
    await begun.wait()
    leaves.cancel()
    await asyncio.wait([leaves])
    go.set()
    assert await stays == "stays"
