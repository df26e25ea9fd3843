"""Flutterwave v3: hosted checkouts, virtual accounts, bank transfers, refunds and chargebacks."""

from risiti.rails.flutterwave.rail import Flutterwave

__all__ = ["Flutterwave"]
