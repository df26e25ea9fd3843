from risiti.sandbox.flutterwave.simulator import Flutterwave

__all__ = ["Flutterwave"]
