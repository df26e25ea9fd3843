"""pawaPay's Merchant API v2: prompts, payouts and refunds on mobile money in twenty countries."""

from risiti.rails.pawapay.rail import PawaPay

__all__ = ["PawaPay"]
