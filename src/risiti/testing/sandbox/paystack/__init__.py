from risiti.testing.sandbox.paystack.simulator import Paystack

__all__ = ["Paystack"]
