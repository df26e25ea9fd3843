"""Idempotency keys."""

from risiti.idempotency.keys import Keyed, fingerprint, parse_key

__all__ = ["Keyed", "fingerprint", "parse_key"]
