"""Bank paybills: a bank reports each posting on an account, and a mapping says how to read it."""

from risiti.rails.bank.keys import bank_key
from risiti.rails.bank.rail import Bank

__all__ = ["Bank", "bank_key"]
