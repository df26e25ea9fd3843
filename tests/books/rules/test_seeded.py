"""Seeded days of business on several rails, with every notice shuffled, repeated or lost. There is no database."""

import random
from collections import Counter
from dataclasses import dataclass, replace
from datetime import timedelta

import pytest

from risiti.books.model import Receipt, Review
from risiti.books.received import ReceivedNotice
from risiti.books.rules import customer_rules, order_states, payment_states, payout_states
from risiti.books.rules.load_plan import LoadPlan
from risiti.common import phones
from risiti.common.money import Money
from risiti.idempotency import Keyed
from risiti.rails.notice import Movement, Notice
from tests.support.memory import ACTOR, START, MemoryBooks

SEEDS_IN_A_TEST = 250
PRICES = (100_000, 100_000, 100_000, 50_000)
FEE = 1_500


@dataclass
class Story:
    """What really happened to one sum of money, and every notice that tells of it."""

    notices: list
    changes: dict
    """To the balances of accounts."""


def told(connection, money, route="webhook", attempt=None):
    notice = Notice("test", repr(money).encode(), money)
    return ReceivedNotice(notice=notice, actor=ACTOR, route=route, connection_id=connection, attempt_id=attempt)


def on_mpesa(n, customer, price, at):
    phone = {"payer_phone": customer.phone, "payer_key": phones.payer_key(customer.phone)}
    where = {"network": "mpesa", "shortcode": "600100", "account_reference": customer.account_number}
    return Movement(keys=(f"mpesa:UA{n}",), amount=Money(price, "KES"), occurred_at=at, **phone, **where)


def start_payment(books, n, connection, customer, amount, code=None):
    only = {"connection": connection, "prompts": bool(code), "phone": customer.phone}
    draft = payment_states.Draft(
        keyed=Keyed(str(n), ""),
        tries=(only | dict.fromkeys(("provider_reference", "email", "obstacle")),),
        amount=amount,
        customer_id=customer.id,
        order_reference=f"order-{n}",
        replace=False,
        metadata={},
        **dict.fromkeys(("reference", "return_url")),
    )
    with books.open(order_states.plan_for(draft.order_reference)) as unit:
        payment = payment_states.start(unit, draft, code)
        unit.set_status(payment, "processing")
    return payment


def paybill(books, n, customer, price, at):
    money = on_mpesa(n, customer, price, at)
    row = replace(money, fee_minor=FEE, payer_key=None, payer_phone=None)
    notices = [told("paybill", money), told("paybill", money, "listing"), told("paybill", row, "file")]
    return Story(notices, {f"customer:{customer.id}": price, "provider:paybill": FEE - price, "fees": -FEE})


def reversed_paybill(books, n, customer, price, at):
    money = on_mpesa(n, customer, price, at)
    back = replace(money, leg="reversal", keys=(f"mpesa:UB{n}",), reverses=money.keys)
    return Story([told("paybill", money), told("paybill", back), told("paybill", back, "file")], {})


def prompt(books, n, customer, price, at):
    payment = start_payment(books, n, "paybill", customer, Money(price, "KES"), code=f"R{n}")
    confirmation = replace(on_mpesa(n, customer, price, at), account_reference=payment.code)
    callback = replace(confirmation, keys=(*confirmation.keys, f"stk:{n}"), account_reference=None)
    query = replace(confirmation, keys=(f"stk:{n}",), occurred_at=START, occurred_until=START + timedelta(minutes=3))
    notices = [
        told("paybill", confirmation),
        told("paybill", callback, attempt=payment.id),
        told("paybill", query, "query", payment.id),
    ]
    return Story(notices, {f"order:{payment.order_id}": price, "provider:paybill": -price})


def bank(books, n, customer, price, at):
    """The bank's notice has no M-Pesa code, and its statement has both keys."""
    money = replace(on_mpesa(n, customer, price, at), keys=(f"kcb:FT{n}",), shortcode=None)
    row = replace(money, keys=(f"mpesa:UA{n}", *money.keys))
    notices = [told("bank", money), told("bank", row, "file")]
    return Story(notices, {f"customer:{customer.id}": price, "provider:bank": -price})


def checkout(books, n, customer, price, at):
    payment = start_payment(books, n, "gateway", customer, Money(price, "NGN"))
    money = Movement(keys=(f"paystack:{n}",), amount=payment.amount, occurred_at=at, fee_minor=FEE)
    notices = [told("gateway", money, route, payment.id) for route in ("webhook", "query", "listing")]
    return Story(notices, {f"order:{payment.order_id}": price, "provider:gateway": FEE - price, "fees": -FEE})


def partly_refunded(books, n, customer, price, at):
    keys, amount = (f"paystack:{n}",), Money(price, "NGN")
    money = Movement(keys=keys, amount=amount, occurred_at=at, account_reference=customer.account_number)
    back = Movement(leg="reversal", keys=(f"refund:{n}",), amount=Money(10_000, "NGN"), reverses=keys, occurred_at=at)
    notices = [told("gateway", each, route) for each in (money, back) for route in ("webhook", "listing")]
    return Story(notices, {f"customer:{customer.id}": price - 10_000, "provider:gateway": 10_000 - price})


def payout(books, n, customer, price, at):
    draft = payout_states.Draft(
        kind="payout",
        keyed=Keyed(str(n), ""),
        connection_id="gateway",
        amount=Money(price, "NGN"),
        destination={"bank_code": "058"},
        provider_reference=f"out-{n}",
        reference=None,
        reason=None,
        metadata={},
    )
    with books.open(LoadPlan()) as unit:
        sent = payout_states.start(unit, draft)
        payout_states.about_to_send(unit, sent, 0)
    money = Movement(leg="out", keys=(f"transfer:{n}",), amount=sent.amount, occurred_at=at)
    notices = [told("gateway", money, route, sent.id) for route in ("webhook", "query")]
    return Story(notices, {"payouts": -price, "provider:gateway": price})


RAILS = {
    "paybill": (paybill, reversed_paybill),
    "prompts": (prompt,),
    "bank": (bank,),
    "gateway": (checkout, partly_refunded, payout),
}
RAILS["all together"] = sum(RAILS.values(), ())


def a_day(rng, kinds):
    """Few customers and few prices within three minutes, so that much of the money looks alike."""
    books, accounts = MemoryBooks("paybill", "bank", "gateway"), ["AB1", "AB2", "AB3"]
    with books.open(customer_rules.plan_for(accounts)) as unit:
        customers = [
            customer_rules.add_customer(unit, account, name="A customer", phone=f"+25470000000{n}", email=None)
            for n, account in enumerate(accounts)
        ]
    stories = [
        rng.choice(kinds)(books, n, rng.choice(customers), rng.choice(PRICES), START + timedelta(seconds=30 * n))
        for n in range(rng.randint(1, 6))
    ]
    books.now += timedelta(minutes=5)
    return books, stories


def jumbled(rng, stories, copies):
    notices = [each for story in stories for each in story.notices for _ in range(rng.choice(copies))]
    return rng.sample(notices, len(notices))


def truth(stories):
    sums = Counter()
    for story in stories:
        sums.update(story.changes)
    return {account: minor for account, minor in sums.items() if minor}


def open_reviews(books):
    return [review for review in books.all(Review) if review.status == "open"]


@pytest.mark.parametrize("rail", RAILS)
def test_whatever_the_order_of_notices_the_books_end_as_the_money_moved(rail):
    for seed in range(SEEDS_IN_A_TEST):
        rng = random.Random(seed)
        books, stories = a_day(rng, RAILS[rail])

        for received in jumbled(rng, stories, copies=(1, 1, 2, 3)):
            books.record(received)

        assert books.balances() == truth(stories), seed
        assert [review.summary for review in open_reviews(books)] == [], seed
        orders_paid = Counter(event.subject_id for event in books.events if event.type == "order.paid")
        assert orders_paid == Counter(name[6:] for name in truth(stories) if name.startswith("order:")), seed


@pytest.mark.parametrize("rail", RAILS)
def test_with_notices_lost_no_money_is_booked_twice_and_none_that_was_reported_vanishes(rail):
    for seed in range(SEEDS_IN_A_TEST):
        rng = random.Random(seed)
        books, stories = a_day(rng, RAILS[rail])
        notices = jumbled(rng, stories, copies=(0, 0, 1, 2))

        books.record(*notices)

        paid_in = [each for each in notices if each.notice.says.leg == "in"]
        reported = sum(any(each in paid_in for each in story.notices) for story in stories)
        booked = sum(each.leg == "in" and not each.merged_into for each in books.all(Receipt))
        waiting = sum(each.kind == "lookalike" for each in open_reviews(books))
        assert booked <= reported <= booked + waiting, seed


@pytest.mark.parametrize("rail", RAILS)
def test_a_batch_books_what_its_notices_would_one_by_one_and_a_replay_books_nothing(rail):
    for seed in range(SEEDS_IN_A_TEST):
        (singly, stories), (together, _) = (a_day(random.Random(seed), RAILS[rail]) for _ in range(2))
        notices = jumbled(random.Random(seed), stories, copies=(1, 2))

        for received in notices:
            singly.record(received)
        together.record(*notices)
        assert together.entries == singly.entries, seed

        together.record(*notices)
        assert (together.entries, len(together.events)) == (singly.entries, len(singly.events)), seed
