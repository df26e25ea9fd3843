"""Monnify: hosted checkouts, deposits into reserved accounts, bank transfers and refunds."""

from risiti.rails.monnify.rail import Monnify

__all__ = ["Monnify"]
