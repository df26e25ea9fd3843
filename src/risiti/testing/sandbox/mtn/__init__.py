from risiti.testing.sandbox.mtn.simulator import Mtn

__all__ = ["Mtn"]
