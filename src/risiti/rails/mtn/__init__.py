"""MTN MoMo's Open API: prompts from the Collection product, and payouts and refunds from the Disbursement product."""

from risiti.rails.mtn.rail import Mtn

__all__ = ["Mtn"]
