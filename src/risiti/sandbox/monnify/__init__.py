from risiti.sandbox.monnify.simulator import Monnify

__all__ = ["Monnify"]
