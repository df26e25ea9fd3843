"""Paystack: hosted checkouts and deposits into virtual accounts."""

from risiti.rails.paystack.rail import Paystack

__all__ = ["Paystack"]
