from risiti.testing.sandbox.pawapay.simulator import PawaPay

__all__ = ["PawaPay"]
