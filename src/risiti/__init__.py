"""Risiti: money that moved is booked once, and what should follow from it happens."""

__version__ = "0.1.0"
