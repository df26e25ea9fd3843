"""Ways to break what the ISP relies on, and the restore. They are used as those in `breakages.py` are."""

from dataclasses import replace

from risiti.books.rules import disputes
from risiti.common.money import Money
from risiti.features.access.radius import attributes
from risiti.features.messages import receipt_messages
from risiti.features.operations import holds
from risiti.features.reconciliation import rewinding
from risiti.features.subscriptions import returning
from risiti.rails.mpesa.bill_manager import BillManager


def time_is_kept_when_its_money_goes_back():
    returning.cover_shortfall = lambda *_, **__: None


def no_login_is_shut():
    attributes._LONG_AGO = "4102444800"


def texts_give_a_wrong_sum():
    thanks_for = receipt_messages.thanks_for

    async def for_one_shilling(*args):
        draft = await thanks_for(*args)
        return replace(draft, values=draft.values | {"amount": Money(100, "KES")})

    receipt_messages.thanks_for = for_one_shilling


def bills_are_acknowledged_twice():
    acknowledge = BillManager.acknowledge

    async def twice(*args):
        await acknowledge(*args)
        await acknowledge(*args)

    BillManager.acknowledge = twice


def no_dispute_is_won():
    disputes._won = lambda *_: None


def a_wrong_clock_leaves_its_gaps():
    rewinding._close_false_gaps = _nothing


def a_restore_holds_nothing():
    holds.place = _nothing


async def _nothing(*_):
    pass
