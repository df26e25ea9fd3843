"""A mistake in a rule raises, where it would otherwise book the wrong money in silence."""

from datetime import timedelta

import pytest

from risiti.books.model import Customer, Payment, Receipt, Review
from risiti.books.received import ReceivedNotice
from risiti.books.rules import accounts, decide, planning
from risiti.books.rules.load_plan import LoadPlan, Search
from risiti.books.rules.loaded_rows import NotLoaded
from risiti.books.rules.unit_of_work import ONCE
from risiti.common.money import Money
from risiti.features.subscriptions.model import Subscription
from risiti.rails.notice import Movement, Notice
from tests.support.memory import ACTOR, START, MemoryBooks

PRICE = Money(100_000, "KES")
LOOK_UPS = {
    "a row": lambda unit: unit.find(Receipt, "rct_1"),
    "a key": lambda unit: unit.receipt_under("in", "mpesa:UAA1000001"),
    "a number": lambda unit: unit.receipts_numbered("UAA1000001"),
    "lookalikes": lambda unit: unit.receipts_around(PRICE, "with code", Search(START, START)),
    "an account": lambda unit: unit.customer_with_account("AB102"),
    "a payer": lambda unit: unit.customer_remembered_for("phone:1"),
    "an order": lambda unit: unit.orders_with_reference("INV1"),
    "a prompt": lambda unit: unit.prompt_with_code("R1"),
    "an attempt": lambda unit: unit.attempts_known_as(Payment, "ws_CO_1"),
    "payouts": lambda unit: unit.payouts_of_amount(PRICE),
    "reviews": lambda unit: unit.reviews_about("rct_1"),
    "debts": lambda unit: unit.open_debts("cus_1"),
    "a connection": lambda unit: unit.terms_of("con_1"),
}


@pytest.mark.parametrize("what", LOOK_UPS)
def test_a_look_up_outside_the_load_plan_raises(what):
    with pytest.raises(NotLoaded), MemoryBooks().open(LoadPlan()) as unit:
        LOOK_UPS[what](unit)


def test_a_row_that_was_asked_for_and_does_not_exist_is_absent():
    with MemoryBooks().open(LoadPlan(ids={"cus_1"})) as unit:
        assert unit.find(Customer, "cus_1") is None


@pytest.mark.parametrize(
    "narrower",
    [
        {"start": START + timedelta(seconds=1)},
        {"references": frozenset({"A1"})},
        {"phone_keys": frozenset({"phone:1"})},
    ],
)
def test_a_plan_that_looks_too_narrowly_for_lookalikes_books_nothing(narrower):
    books = MemoryBooks("paybill")
    money = Movement(keys=("mpesa:UAA1000001",), amount=PRICE, network="mpesa", occurred_at=START)
    received = ReceivedNotice(notice=Notice("test", b"", money), actor=ACTOR, route="webhook", connection_id="paybill")
    plan = planning.for_notices([received], START)
    for planned in plan.searches.values():
        planned.update({kind: search._replace(**narrower) for kind, search in planned.items()})

    with pytest.raises(NotLoaded), books.open(plan) as unit:
        decide.apply(unit, received)
    assert books.entries == []


def test_a_row_that_nothing_would_save_is_refused():
    with pytest.raises(TypeError, match="Subscription"), MemoryBooks().open(LoadPlan()) as unit:
        unit.add(Subscription, "sub", customer_id="cus_1", plan_id="pln_1", login=None)


def test_an_account_that_is_not_in_the_chart_is_refused():
    with pytest.raises(TypeError), MemoryBooks().open(LoadPlan()) as unit:
        unit.post("suspence", accounts.SALES, PRICE, "a typo", None)
    with pytest.raises(ValueError, match="custmer"):
        accounts.Account.parse("custmer:cus_1")


@pytest.mark.parametrize(("first_key", "second_key", "reviews"), [(ONCE, ONCE, 1), ("5", "6", 2), (None, None, 2)])
def test_an_answered_review_is_known_by_its_key_and_not_by_its_wording(first_key, second_key, reviews):
    books = MemoryBooks()
    with books.open(LoadPlan(locks={"a subject"})) as unit:
        unit.resolve(unit.open_review("concern", "a subject", "Look at this.", None, first_key), "dismiss")
    with books.open(LoadPlan(locks={"a subject"})) as unit:
        unit.open_review("concern", "a subject", "Please check this.", None, second_key)

    assert len(books.all(Review)) == reviews
