from risiti.testing.sandbox.flutterwave.simulator import Flutterwave

__all__ = ["Flutterwave"]
