from risiti.testing.sandbox.airtel.simulator import Airtel

__all__ = ["Airtel"]
