"""Sending money, at most once: payouts and refunds."""
