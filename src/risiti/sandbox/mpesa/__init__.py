from risiti.sandbox.mpesa.simulator import Mpesa

__all__ = ["Mpesa"]
