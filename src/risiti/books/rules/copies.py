"""One account can be connected twice, and then both connections report its money.

The provider's own id shows that to be one movement. A report that has only the merchant's reference proves nothing,
since another account can use that reference too, so a person decides.
"""

from risiti.books.model import Receipt
from risiti.books.rules import matching
from risiti.books.rules.unit_of_work import UnitOfWork
from risiti.rails.keys import local_references
from risiti.rails.notice import Movement


def on_another_connection(unit: UnitOfWork, money: Movement) -> Receipt | None:
    """A receipt of this amount under the same reference, which no id tells apart from this money."""
    references = local_references(money.keys)
    for receipt in unit.receipts_numbered(money.number) if references and money.number else ():
        theirs = local_references(claimed.key for claimed in unit.keys_of(receipt))
        if references & theirs and matching.may_be(unit, receipt, money):
            return receipt
    return None
