"""A provider's reports of settlements, and a bank's postings, written out by the test."""

from zoneinfo import ZoneInfo

from risiti.books.received import ReceivedNotice
from risiti.common.money import Money
from risiti.infra.audit import Actor
from risiti.rails.notice import Movement, Notice
from risiti.rails.own_money import Covered, Settlement
from tests.support import banks

COLUMNS = {"date": "Date", "id": "Ref", "details": "Details", "paid_in": "Credit", "withdrawn": "Debit"}


async def tell(connection, *news, route="listing"):
    world, actor = connection.merchant.world, Actor(connection.merchant.tenant.id, "test")
    notices = [Notice("test", repr(each).encode(), each) for each in news]
    results = await world.engine.books.record(
        [ReceivedNotice(notice=each, actor=actor, route=route, connection_id=connection.id) for each in notices]
    )
    await world.until_idle()
    return results


def now(connection):
    return connection.merchant.world.clock.now()


def payment(connection, number, minor, fee_minor=0, **more):
    more = {"occurred_at": now(connection)} | more
    return Movement(keys=(f"gate:{number}",), amount=Money(minor, "KES"), number=number, fee_minor=fee_minor, **more)


def settlement(connection, number, minor, covers=None, **more):
    listed = covers and tuple(
        each if isinstance(each, Covered) else Covered((f"gate:{each}",), each) for each in covers
    )
    more = {"occurred_at": now(connection)} | more
    return Settlement(key=f"gate-settlement:{number}", amount=Money(minor, "KES"), number=number, covers=listed, **more)


def today(connection):
    return now(connection).astimezone(ZoneInfo("Africa/Nairobi")).date()


async def credit(bank, id, shillings, narration):
    """By Co-op's webhook."""
    posting = {"AcctNo": bank.account, "Amount": f"{shillings}.0", "EventType": "CREDIT", "Narration": narration}
    await banks.notify(bank, posting | {"PostingDate": f"{today(bank)}+03:00", "TransactionId": id})
    await bank.merchant.world.until_idle()


async def upload(bank, *rows, not_income=(), **query):
    """Each row is an id, shillings (negative for a debit) and a narration."""
    merchant, name = bank.merchant, f"Bank {len(not_income)}"
    if name not in [each["name"] for each in await merchant.all("mappings")]:
        form = {"name": name, "currency": "KES", "columns": COLUMNS, "not_income": list(not_income)}
        await merchant.post("/v1/mappings", form)
    lines = [f"{today(bank)},{id},{text},{max(it, 0) or ''},{max(-it, 0) or ''}" for id, it, text in rows]
    data = "\n".join([",".join(COLUMNS.values()), *lines]).encode()
    params = {"connection": bank.id, "mapping": name, **query}
    reply = await merchant.request("POST", "/v1/statements", key=None, data=data, params=params)
    assert reply.status == 200, reply.body
    await merchant.world.until_idle()
    return reply.json


async def ledger(merchant, **names):
    """Debits less credits, by account, with the given connections by name. Those at nought are left out."""
    sums, known = {}, {connection.id: name for name, connection in names.items()}
    for entry in await merchant.all("entries"):
        for account, minor in ((entry["debit"], entry["amount_minor"]), (entry["credit"], -entry["amount_minor"])):
            kind, _, id = account.partition(":")
            name = f"{kind}:{known[id]}" if id in known else kind
            sums[name] = sums.get(name, 0) + minor
    return {name: minor for name, minor in sums.items() if minor}


async def by_number(merchant):
    return {each["number"]: each for each in await merchant.all("settlements")}


async def attention(merchant):
    return [each for each in (await merchant.get("/v1/attention"))["data"] if each["kind"].startswith("settlement.")]
