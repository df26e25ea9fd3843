from risiti.testing.sandbox.kopokopo.simulator import KopoKopo

__all__ = ["KopoKopo"]
