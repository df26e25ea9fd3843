"""Airtel Money, through Airtel Africa's Open API."""

from risiti.rails.airtel.rail import Airtel

__all__ = ["Airtel"]
