"""What a rule may ask for is really loaded. Otherwise it would find nothing, and raise nothing."""

import inspect
import re
from dataclasses import fields

from risiti.books.model import Receipt, Review
from risiti.books.received import ReceivedNotice
from risiti.books.rules import loaded_rows
from risiti.books.rules.load_plan import LoadPlan
from risiti.books.store import load
from risiti.common.money import Money
from risiti.rails.notice import Movement, Notice
from tests.support.memory import ACTOR, MemoryBooks


def test_the_loader_reads_every_field_of_the_plan():
    assert set(re.findall(r"\bplan\.(\w+)", inspect.getsource(load))) >= {field.name for field in fields(LoadPlan)}


def test_every_label_that_is_asked_for_is_given_to_some_rows():
    asked = set(re.findall(r'self\._under\(.*, "([a-z ]+)"', inspect.getsource(loaded_rows.LoadedRows)))
    given = set(re.findall(r'"([a-z ]+)"', inspect.getsource(loaded_rows.labels_of)))
    assert "account" in asked and asked <= given


def test_a_second_concern_about_a_receipt_is_added_to_the_open_one_once():
    books, money = MemoryBooks("gateway"), Movement(keys=("paystack:1",), amount=Money(100, "NGN"))
    notice = Notice("test", b"", money)
    (result,) = books.record(ReceivedNotice(notice=notice, actor=ACTOR, route="webhook", connection_id="gateway"))
    with books.open(LoadPlan()) as unit:
        for key in ("One", "Two", "Two"):
            unit.review_receipt(unit.get(Receipt, result.receipt_id), "concern", f"{key}.", key)

    assert [each.summary for each in books.all(Review) if each.kind == "concern"] == ["One. Two."]
