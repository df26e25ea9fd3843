"""Sums owed, under the merchant's reference."""
