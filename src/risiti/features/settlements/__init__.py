"""Settlements and top-ups: which payments each covered, and its other side at the bank."""
