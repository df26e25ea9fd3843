"""The books: customers, orders, payments, payouts, receipts, the ledger and reviews.

Start at `service.py`. Every change locks and loads a unit of work (`store/load.py`), decides in pure Python (`rules/`),
and is written back in the same transaction (`store/save.py`).
"""
