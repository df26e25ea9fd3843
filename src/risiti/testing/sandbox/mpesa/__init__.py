from risiti.testing.sandbox.mpesa.simulator import Mpesa

__all__ = ["Mpesa"]
