"""Reports as an accountant reads them, and a business whose money moves whenever a test says."""

import csv
import io
import itertools
from datetime import datetime
from decimal import Decimal
from zoneinfo import ZoneInfo

from risiti.books.received import ReceivedNotice
from risiti.common.money import Money
from risiti.infra.audit import Actor
from risiti.rails.notice import Movement, Notice

SHEETS = ("trial-balance", "providers", "sales", "customer-balances", "settlements", "ledger")
YEAR = datetime.now().astimezone().year + 2  # The clock of a test only goes forward.


async def download(merchant, name, **params):
    reply = await merchant.request("GET", f"/v1/exports/{name}", params={key: str(it) for key, it in params.items()})
    assert reply.status == 200, reply.body
    return reply


async def sheet(merchant, name, **params):
    reply = await download(merchant, name, **params)
    assert reply.headers["Content-Type"] == "text/csv; charset=utf-8"
    return list(csv.DictReader(io.StringIO(reply.body.decode("utf-8-sig"), newline="")))


def figures(rows, key, *columns):
    """In whole units, by each row's `key`."""
    return {row[key]: tuple(Decimal(row[column] or 0) for column in columns) for row in rows}


def month(number):
    return {"since": f"{YEAR}-{number:02}-01", "until": f"{YEAR}-{number + 1:02}-01"}


class Business:
    """Its connection has no listing, so that months can pass without a pull."""

    def __init__(self, merchant, connection):
        self.merchant, self.world, self.connection = merchant, merchant.world, connection
        self.zone, self._numbers = ZoneInfo(merchant.tenant.time_zone), itertools.count(1)

    @classmethod
    async def open(cls, merchant):
        return cls(merchant, await merchant.connect("tuma", name="The till"))

    def at(self, month, day, hour=12, minute=0):
        return datetime(YEAR, month, day, hour, minute, tzinfo=self.zone)

    async def go_to(self, moment):
        await self.world.advance(seconds=(moment - self.world.clock.now()).total_seconds())

    def notice(self, minor, account=None, at=None, *, leg="in", currency="KES", **more):
        number = f"T{next(self._numbers)}"
        facts = {"number": number, "account_reference": account, "occurred_at": at or self.world.clock.now()} | more
        money = Movement(leg=leg, keys=(f"test:{number}",), amount=Money(minor, currency), **facts)
        return ReceivedNotice(
            notice=Notice("test", number.encode(), money),
            actor=Actor.engine(self.merchant.tenant.id),
            route="webhook",
            connection_id=self.connection.id,
        )

    async def book(self, *args, **options):
        """Returns the receipt."""
        (result,) = await self.world.engine.books.record([self.notice(*args, **options)])
        await self.world.until_idle()
        return await self.merchant.get(f"/v1/receipts/{result.receipt_id}")

    async def reverse(self, receipt, minor, at=None):
        money = {"leg": "reversal", "currency": receipt["currency"], "reverses": (f"test:{receipt['number']}",)}
        return await self.book(minor, at=at, **money)

    async def plan(self, name, minor, period="P30D"):
        form = {"name": name, "amount_minor": minor, "currency": "KES", "period": period}
        return await self.merchant.post("/v1/plans", form)

    async def close(self, number, **form):
        return await self.merchant.post(f"/v1/months/{YEAR}-{number:02}/close", form)

    async def files(self, number, *customers):
        """Every report of a month, byte for byte."""
        asked = [(name, {}) for name in SHEETS] + [("statement", {"customer": each}) for each in customers]
        return [(await download(self.merchant, name, **month(number), **more)).body for name, more in asked]
