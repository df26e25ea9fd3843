from risiti.testing.sandbox.tuma.simulator import Tuma

__all__ = ["Tuma"]
