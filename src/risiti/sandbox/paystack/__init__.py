from risiti.sandbox.paystack.simulator import Paystack

__all__ = ["Paystack"]
