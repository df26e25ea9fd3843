from risiti.testing.sandbox.bank.simulator import Bank

__all__ = ["Bank"]
