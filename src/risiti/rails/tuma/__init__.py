"""Tuma: an M-Pesa prompt whose money lands in the merchant's own bank account, till or paybill."""

from risiti.rails.tuma.rail import Tuma

__all__ = ["Tuma"]
