"""Kopo Kopo: M-Pesa tills, with prompts, signed webhooks and a listing."""

from risiti.rails.kopokopo.rail import KopoKopo

__all__ = ["KopoKopo"]
