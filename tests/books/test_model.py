"""A random day on a paybill and a till, checked against the money that really moved.

Notices come by every route: lost, repeated, shuffled and at once, while a clerk and the merchant act on the books.
"""

import asyncio
import os
import random
from collections import Counter
from dataclasses import dataclass, replace
from datetime import timedelta
from functools import partial
from itertools import combinations

import pytest

from risiti.books.received import ReceivedNotice
from risiti.books.rules import matching
from risiti.books.rules.unit_of_work import RERUN_JOB
from risiti.common.money import Money
from risiti.features.payouts import payouts
from risiti.features.reviews import reviews
from risiti.infra.audit import Actor
from risiti.rails.notice import Failure, Movement, Notice, Paid
from tests.support.money_out import pay_out

SEEDS = range(int(os.environ.get("MODEL_SEEDS", "3")))
AMOUNTS = (50_000, 100_000)  # Few, so that much of the money looks alike.
ACCOUNTS = ("AB101", "AB102", "AB103")
DECLINED = Failure("decline", "1032", "Declined.")


@dataclass(eq=False)
class Moved:
    """One real movement."""

    connection: object
    money: Movement
    inward: bool
    undone: bool = False

    @property
    def signed_minor(self):
        return self.money.amount.minor * (1 if self.inward else -1)


class Day:
    def __init__(self, world, merchant, connections, seed):
        self.world, self.merchant, self.connections, self.random = world, merchant, connections, random.Random(seed)
        self.actor = Actor.engine(merchant.tenant.id)
        self.truth, self.fees_minor = [], 0
        self.named = {}  # Each movement, under its keys and the id of its attempt.
        self.orders, self.unheard = [], []
        self.outcomes = {}  # For each attempt whose own result is not lost: the states that it may end in.

    def chance(self, odds):
        return self.random.random() < odds

    # What really happens

    def move(self, connection, minor, leg="in", **details):
        code = f"UAA{1_000_001 + len(self.truth)}"
        money = Movement(
            leg=leg,
            keys=(f"mpesa:{code}",),
            amount=Money(minor, "KES"),
            number=code,
            network="mpesa",
            shortcode=connection.account,
            occurred_at=self.world.clock.now(),
            **details,
        )
        moved = Moved(connection, money, leg == "in" or money.reverses_leg == "out")
        self.truth.append(moved)
        self.named[matching.parked_subject(money.key_leg, money.keys[0])] = moved
        self.tell(connection, "file", money)
        if leg != "reversal" and self.chance(0.3):
            self.fees_minor += 700
            self.tell(connection, "file", replace(money, leg="fee", amount=Money(700, "KES"), account_reference=None))
        return moved

    def tell(self, connection, route, says, attempt=None, odds=1):
        if not self.chance(odds):
            return False
        notice = Notice("model", repr(says).encode(), says, attempt and attempt.get("provider_reference"))
        attempt_id = attempt and attempt["id"]
        received = ReceivedNotice(
            notice=notice, actor=self.actor, route=route, connection_id=connection.id, attempt_id=attempt_id
        )
        self.unheard += [received] * self.random.choice((1, 1, 2, 3))
        return True

    def pay_in(self, connection, minor, typed):
        moved = self.move(
            connection, minor, account_reference=None if connection.credentials.get("till_number") else typed
        )
        self.tell(connection, "webhook", moved.money, odds=0.6)
        self.tell(connection, "listing", moved.money, odds=0.3)
        self.tell(connection, "query", replace(moved.money, account_reference=None), odds=0.2)  # A look-up.
        if self.chance(0.15):
            self.undo(moved)
        return moved

    def undo(self, moved):
        moved.undone, money = True, moved.money
        return self.move(moved.connection, money.amount.minor, "reversal", reverses=money.keys, reverses_leg=money.leg)

    async def push(self):
        connection, minor = self.random.choice(self.connections), self.random.choice(AMOUNTS)
        form = {"customer": self.random.choice((*ACCOUNTS, None))}
        if self.chance(0.7):
            form["order"] = f"ORDER{len(self.orders)}"
            self.orders.append(await self.merchant.order(form["order"], minor, customer=form["customer"]))
        for _ in range(2 if self.chance(0.3) else 1):
            self.answer(connection, await connection.pay(minor, replace=True, **form))

    def answer(self, connection, payment):
        fate = self.random.choice(("paid", "paid", "paid", "late", "short", "declined"))
        if fate in ("late", "declined"):
            self.tell(connection, "webhook", DECLINED, payment)
        if fate == "declined":
            self.outcomes["payments", payment["id"]] = {"failed", "cancelled"}
            return
        moved = self.pay_in(connection, payment["amount_minor"] // (2 if fate == "short" else 1), payment["code"])
        money, push_key = moved.money, f"stk:{payment['provider_reference']}"
        self.named[push_key] = self.named[payment["id"]] = moved
        callback = replace(money, keys=(*money.keys, push_key), account_reference=None)
        if self.tell(connection, "webhook", callback, payment, odds=0.5):
            self.outcomes["payments", payment["id"]] = {"held", "completed"}
        if fate != "short":  # A query can only repeat the amount that we asked for.
            self.tell(connection, "query", replace(money, keys=(push_key,), number=None), payment, odds=0.7)

    def walk_in(self):
        typed = self.random.choice((*ACCOUNTS, "NOBODY", *(order["reference"] for order in self.orders[:3])))
        self.pay_in(self.random.choice(self.connections), self.random.choice(AMOUNTS), typed)

    async def send_out(self):
        connection = self.random.choice(self.connections)
        payout = await pay_out(connection, self.random.choice(AMOUNTS))
        if await self.goes_through(connection, payout, odds=0.7):
            moved = self.move(connection, payout["amount_minor"], "out")
            if self.chance(0.25):
                self.undo(moved)
            self.report(moved, payout)
            self.named[payout["id"]] = moved

    async def goes_through(self, connection, payout, odds):
        row = await payouts.get(self.world.db, self.actor.tenant_id, payout["id"])
        if await payouts.about_to_send(self.world.engine.books, self.actor, row) and self.chance(odds):
            return True
        self.tell(connection, "webhook", DECLINED, payout)
        self.outcomes["payouts", payout["id"]] = {"failed"}
        return False

    def report(self, moved, payout):
        money = moved.money
        bare = Paid(keys=money.keys, number=money.number, network="mpesa", shortcode=money.shortcode)
        if self.tell(moved.connection, "webhook", self.random.choice((money, bare)), payout, odds=0.7):
            self.outcomes["payouts", payout["id"]] = {"reversed" if moved.undone else "completed"}

    # What people do meanwhile

    async def act(self, path, body=None):
        """The books may have moved on, so a refusal is fair. A crash is not."""
        reply = await self.merchant.request("POST", path, body)
        assert reply.status in (200, 201, 409, 422), (path, body, reply.body)
        return reply.json if reply.status < 300 else None

    def owner(self):
        if self.orders and self.chance(0.4):
            return {"order": self.random.choice(self.orders)["reference"]}
        return {"customer": self.random.choice(ACCOUNTS)}

    async def enter(self, moved, owner):
        """From the payer's SMS."""
        money = moved.money
        form = {"amount_minor": money.amount.minor, "currency": "KES", "occurred_at": money.occurred_at.isoformat()}
        await self.act("/v1/receipts", form | owner | {"mpesa_code": money.number, "connection": moved.connection.id})

    async def refund(self, receipt_id, moved):
        refund = await self.act("/v1/refunds", {"receipt": receipt_id})
        if refund and await self.goes_through(moved.connection, refund, odds=0.6):
            self.report(self.undo(moved), refund)
        else:
            moved.undone = False

    async def errands(self):
        booked, errands = await self.booked(), []
        for receipt_id, moved in booked.items():
            if moved.money.leg == "in" and self.chance(0.03):
                errands.append(partial(self.act, f"/v1/receipts/{receipt_id}/assign", self.owner()))
            if moved.money.leg == "in" and not moved.undone and self.chance(0.03):
                moved.undone = True
                errands.append(partial(self.refund, receipt_id, moved))
        for moved in self.truth:
            if moved.money.leg == "in" and self.chance(0.01):
                errands.append(partial(self.enter, moved, self.owner()))
        for order in self.orders:
            if self.chance(0.02):
                errands.append(partial(self.act, f"/v1/orders/{order['id']}/cancel"))
        for review in await self.open_reviews():
            resolve = partial(self.act, f"/v1/reviews/{review['id']}/resolve")
            if review["lookalike_id"]:
                if self.chance(0.4):
                    await self.answer_question(review)
                    booked = await self.booked()
            elif review["kind"] in ("unmatched", "payment_held", "owner_differs") and self.chance(0.2):
                errands.append(partial(resolve, {"action": "dismiss"} if self.chance(0.3) else self.owner()))
            elif review["kind"] == "lookalike" and self.chance(0.4):
                waiting = self.named[review["subject"]]
                if waiting in (booked.get(review["receipt_id"]), self.named.get(review["payout_id"])):
                    errands.append(partial(resolve, {"action": "same_money"}))
                else:
                    await resolve({"action": "not_the_same"})
                    booked = await self.booked()
        return errands

    async def answer_question(self, review):
        """Whether two booked receipts are one."""
        booked = await self.booked()
        if booked.get(review["receipt_id"]) is booked.get(review["lookalike_id"]):
            form = {"action": "same_money"}
        else:
            form = {"action": "not_the_same"} if review["kind"] == "lookalike" else self.owner()
        await self.act(f"/v1/reviews/{review['id']}/resolve", form)

    async def wave(self):
        self.random.shuffle(self.unheard)
        batches = [self.take(self.random.choice((1, 1, 2, 8))) for _ in range(5)]
        work = [partial(self.world.engine.books.record, batch) for batch in batches] + await self.errands()
        self.random.shuffle(work)
        await asyncio.gather(self.recheck_lookalike(), *(each() for each in work))

    def take(self, count):
        taken, self.unheard = self.unheard[:count], self.unheard[count:]
        return taken

    async def recheck_lookalike(self):
        """The one job that runs: a whole worker would also ask the simulator, which knows nothing of this day."""
        due = "DELETE FROM jobs WHERE kind = $1 RETURNING subject_id"
        while jobs := await self.world.db.fetch(due, RERUN_JOB):
            for job in jobs:
                await reviews.recheck_lookalike(self.world.engine.books, self.actor.tenant_id, job["subject_id"])

    # What the books say

    async def open_reviews(self):
        return await self.world.db.fetch("SELECT * FROM reviews WHERE status = 'open' ORDER BY id")

    async def booked(self):
        """The movement behind each receipt."""
        found = {}
        for row in await self.world.db.fetch("SELECT * FROM receipt_keys WHERE leg <> 'fee' ORDER BY receipt_id"):
            moved = self.named[matching.parked_subject(row["leg"], row["key"])]
            assert found.setdefault(row["receipt_id"], moved) is moved, f"two movements share {row['receipt_id']}"
        return found


@pytest.mark.settings(worker=False)
@pytest.mark.parametrize("seed", SEEDS)
async def test_the_books_and_what_waits_in_review_equal_the_true_money(world, merchant, mpesa, seed):
    day = Day(world, merchant, [mpesa, await merchant.connect(credentials={"till_number": "5550001"})], seed)
    world.clock.advance(timedelta(minutes=1))
    for account in ACCOUNTS:
        await merchant.customer(account)
    for _ in range(10):
        await day.push()
    for _ in range(4):
        day.walk_in()
        await day.send_out()

    while day.unheard:
        await day.wave()
    await day.recheck_lookalike()

    behind, waiting = await day.booked(), await day.open_reviews()
    booked = Counter(behind.values())
    parked = {
        day.named[each["subject"]] for each in waiting if each["kind"] == "lookalike" and not each["lookalike_id"]
    }
    # Money that names its owner is booked beside its twin in suspense. A person is then asked, and no owner gets both.
    asked = {each[name] for each in waiting if each["lookalike_id"] for name in ("receipt_id", "lookalike_id")}
    receipts = {row["id"]: row for row in await world.db.fetch("SELECT * FROM receipts")}
    for one, other in combinations(behind, 2):
        if behind[one] is behind[other] and not {one, other} & asked:
            assert receipts[one]["assigned_by"] or receipts[other]["assigned_by"], behind[one].money
            assert not any(
                receipts[one][owner] and receipts[one][owner] == receipts[other][owner]
                for owner in ("customer_id", "order_id")
            ), behind[one].money
    assert [moved.money for moved in day.truth if moved not in booked and moved not in parked] == []
    in_the_ledger = await world.db.fetchval(
        "SELECT sum(amount_minor * ((debit LIKE 'provider:%')::int - (credit LIKE 'provider:%')::int)) FROM entries"
    )
    assert in_the_ledger == sum(moved.signed_minor for moved in behind.values()) - day.fees_minor
    # "Booking it raised" is an `unreadable`, and nothing on this day differs or is paid twice.
    faults = ("unreadable", "amount_differs", "concern")
    assert [review["summary"] for review in waiting if review["kind"] in faults] == []
    # A payment whose money a clerk gave to someone else is a question, not a fault.
    asked = await world.db.fetch("SELECT receipt_id FROM reviews WHERE kind = 'owner_differs'")
    disputed = {behind[row["receipt_id"]] for row in asked if row["receipt_id"] in behind}
    for (resource, id), allowed in day.outcomes.items():
        assert (await merchant.get(f"/v1/{resource}/{id}"))["status"] in allowed or day.named.get(id) in disputed, id
