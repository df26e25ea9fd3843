"""Plans and subscriptions: credit becomes time.

Start at `settle.py`. Every change locks and loads one customer's `Account` (`store.py`), decides in pure Python
(`account.py`, `buying.py`, `returning.py`), and is written in the same transaction as its entries and events.
"""
