from risiti.testing.sandbox.monnify.simulator import Monnify

__all__ = ["Monnify"]
