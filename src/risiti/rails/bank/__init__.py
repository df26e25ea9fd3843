"""Bank paybills: a bank reports each posting on an account, and a mapping says how to read it."""

from risiti.rails.bank.keys import bank_key, find_mpesa_code, is_bank_id, other_channel
from risiti.rails.bank.rail import Bank
from risiti.rails.bank.values import leading_words

__all__ = ["Bank", "bank_key", "find_mpesa_code", "is_bank_id", "leading_words", "other_channel"]
