"""Plans and subscriptions: credit becomes time.

Start at `updating.py`. Every change has the books lock its customers, loads each as a `Subscriber` (`loading.py`),
decides in pure Python, and is saved in the same transaction as its entries and events. The rules are in `choosing.py`
and `buying.py` for money that comes, `returning.py` and `slips.py` for money that goes, and `replanning.py`.
"""
