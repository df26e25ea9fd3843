"""Paystack: hosted checkouts, virtual accounts, bank transfers, refunds and disputes."""

from risiti.rails.paystack.rail import Paystack

__all__ = ["Paystack"]
