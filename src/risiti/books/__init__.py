"""The books: customers, orders, payments, receipts, the ledger and reviews.

Start at `door.py`. Every change locks and loads a `Folio` (`load.py`), decides in pure Python (`decide.py`,
`sameness.py`, `allocate.py`), and writes it back in the same transaction (`save.py`).
"""

from risiti.books.arrival import Arrival, Verdict
from risiti.books.door import Books

__all__ = ["Arrival", "Books", "Verdict"]
