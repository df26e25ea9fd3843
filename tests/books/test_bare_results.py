"""A result that says "paid" with no amount, about a payment or a payout that a restore has lost."""

import pytest

from risiti.books.model import Receipt, Review
from risiti.books.received import ReceivedNotice
from risiti.common.money import Money
from risiti.rails.notice import Movement, Notice, Paid
from tests.support.memory import ACTOR, MemoryBooks

KEYS = ("airtel-ke:MP1", "airtel:1")
BARE = Paid(keys=KEYS, number="MP1")


def concerns_after(*reports):
    books = MemoryBooks("airtel")
    for place, says in enumerate(reports):
        notice = Notice("test", str(place).encode(), says)
        books.record(ReceivedNotice(notice=notice, actor=ACTOR, route="query", connection_id="airtel"))
    return [each.status for each in books.all(Review) if each.kind == "concern"], len(books.all(Receipt))


def test_a_person_is_asked_once_to_find_the_money():
    assert concerns_after(BARE, BARE) == (["open"], 0)


@pytest.mark.parametrize("leg", ["in", "out", "reversal"])
def test_nobody_is_left_with_the_question_once_the_money_is_booked(leg):
    money = Movement(leg=leg, keys=KEYS, amount=Money(100, "KES"), reverses=("airtel:0",) if leg == "reversal" else ())

    assert concerns_after(BARE, money) == (["resolved"], 1)
    assert concerns_after(money, BARE) == ([], 1)
