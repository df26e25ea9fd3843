"""What a rule may ask for is really loaded. Otherwise it would find nothing, and raise nothing."""

import inspect
import re
from dataclasses import fields

from risiti.books.model import Receipt, Review
from risiti.books.received import ReceivedNotice
from risiti.books.rules import loaded_rows, lookalikes
from risiti.books.rules.load_plan import LoadPlan
from risiti.books.store import load
from risiti.common.money import Money
from risiti.features.reviews import reviews
from risiti.infra.audit import Actor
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


async def test_comparing_a_receipt_loads_no_others_that_their_references_tell_apart(
    world, merchant, mpesa, monkeypatch
):
    """A busy paybill takes one price thousands of times in the minutes around it."""
    for number in range(3):
        await mpesa.confirm(f"UAA100000{number}", 1000, f"AB10{number}")
    money = Movement(keys=("kcb:1",), amount=Money(100_000, "KES"), network="mpesa", account_reference="AB101")
    actor, notice = Actor.engine(merchant.tenant.id), Notice("test", b"", money)
    bank = await merchant.connect("bank")
    (result,) = await world.engine.books.record(
        [ReceivedNotice(notice=notice, actor=actor, route="webhook", connection_id=bank.id)]
    )
    loaded = []
    monkeypatch.setattr(
        lookalikes, "review_pairs", lambda unit, receipt: loaded.extend(lookalikes._near(unit, receipt))
    )

    await reviews.compare(world.engine.books, merchant.tenant.id, result.receipt_id)

    assert [each.account_reference for each in loaded if each.id != result.receipt_id] == ["AB101"]
