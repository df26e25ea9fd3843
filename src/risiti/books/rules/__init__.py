"""What happens to money. These are pure functions on a `UnitOfWork`: no database, clock or network.

Start at `decide.py`.
"""
