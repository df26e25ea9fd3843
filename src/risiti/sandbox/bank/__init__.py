from risiti.sandbox.bank.simulator import Bank

__all__ = ["Bank"]
