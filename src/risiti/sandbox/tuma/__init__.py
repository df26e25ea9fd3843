from risiti.sandbox.tuma.simulator import Tuma

__all__ = ["Tuma"]
