"""Safaricom M-Pesa, through the Daraja API."""

from risiti.rails.mpesa.rail import Mpesa

__all__ = ["Mpesa"]
